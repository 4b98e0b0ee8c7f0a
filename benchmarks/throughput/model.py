"""The simulators that every contender runs."""

import time
from functools import cache

import numpy as np


def instant(params):
    return sum(params.values()) + params["x0"] * params["x1"]


def one_second(params):
    time.sleep(1)
    return instant(params)


def wide(params):
    """`width` outputs, none a multiple of another."""
    x = np.array([value for name, value in params.items() if name != "width"], dtype=float)
    loadings = np.sin(np.outer(np.arange(1, params["width"] + 1), np.arange(1, len(x) + 1)))
    return {"path": np.exp(loadings @ x / 4)}


@cache
def _patterns():
    return np.random.default_rng(0).random((2, 100, 200, 360))


def field(params):
    """58 MB that hardly compress, and that take next to no time to make."""
    level, slope = _patterns()
    return {"field": level + instant(params) * slope}


def seeded(params, seed):
    return instant(params) + seed % 1000 / 1000


def of_mask(mask, n_groups):
    return instant({f"x{i}": mask >> i & 1 for i in range(n_groups)})


def finishing_time(params):
    """Mostly quick, with a slow call now and then for finished ones to get stuck behind."""
    time.sleep(3 if all(params[f"x{i}"] == i % 2 for i in range(6)) else 0.01)
    return {"output": instant(params), "finished": repr(time.time())}
