"""A random simulator with three-way interactions, which logs its calls."""

import json
import signal
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from pathlib import Path

import numpy as np

import shapmill as sm

NOISE = 0.05  # the standard deviation of each slope from seed to seed
_COLUMNS = {"y": 0, "w": 1, "path": slice(2, 4)}


@lru_cache
def _terms(n, seed, is_rising):
    """Each term's parameters, and its coefficient in each column."""
    rng = np.random.default_rng(seed)
    terms = [(i,) for i in range(n)]
    for size in (2, 3):
        every = list(combinations(range(n), size))
        terms += [every[at] for at in rng.permutation(len(every))[: n - 1]]
    coefficients = rng.uniform(0.5, 1.5, (len(terms), 4))
    if not is_rising:
        coefficients *= rng.choice([-0.5, 1], coefficients.shape)
    return np.array([[i in term for i in range(n)] for term in terms]), coefficients


@dataclass(frozen=True)
class Model:
    """A point is a tuple of the parameters `names`. The parameter `scale` multiplies every output.

    It raises at the points `failing`, and `y` alone is NaN at the points `undefined`.
    Ctrl-C comes once, in the call that takes the log to `interrupts_at` bytes.
    """

    names: tuple[str, ...]
    seed: int
    log: Path
    outputs: tuple[str, ...] = ("y",)
    is_rising: bool = True
    failing: tuple[tuple[float, ...], ...] = ()
    undefined: tuple[tuple[float, ...], ...] = ()
    interrupts_at: int = 0

    def levels(self, point, scale=1.0, seed=None):
        """What it would give if nothing failed. With no seed, that is the mean over all seeds."""
        members, coefficients = _terms(len(point), self.seed, self.is_rising)
        columns = np.where(members, point, 1.0).prod(axis=1) @ coefficients
        columns = 30 + columns + 0.01 * columns**2  # so that no low-order model fits exactly
        if seed is not None:
            columns += point @ np.random.default_rng(seed).normal(0, NOISE, (len(point), 4))
        return {name: scale * columns[_COLUMNS[name]] for name in self.outputs}

    def noisy(self, params, seed):
        point, scale = tuple(float(params[name]) for name in self.names), params.get("scale", 1.0)
        with self.log.open("a") as log:
            start = log.tell()  # reading the log would make it an input of the simulator
            end = start + log.write(json.dumps([point, scale, seed]) + "\n")
        if start < self.interrupts_at <= end:
            signal.raise_signal(signal.SIGINT)
        if point in self.failing:
            raise ValueError("no equilibrium")
        return self.levels(point, scale, seed) | ({"y": np.nan} if point in self.undefined else {})

    def quiet(self, params):
        return self.noisy(params, None)

    def calls(self):
        """(point, scale, seed) for each call so far."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [(tuple(point), scale, seed) for point, scale, seed in map(json.loads, lines)]


def study_of(model, **keys):
    names = model.names
    return sm.Study(model.quiet, dict.fromkeys(names, 0.0), dict.fromkeys(names, 1.0), **keys)
