"""Studies of a function of the row of switches, where the simulator need not be a file."""

import numpy as np

import shapmill


def names(n):
    return [f"x{i}" for i in range(n)]


def study(play, n, baseline=None, **keys):
    def simulate(params):
        return play(np.array([params[name] for name in names(n)]), params)

    start = dict.fromkeys(names(n), 0) | (baseline or {})
    return shapmill.Study(simulate, start, dict.fromkeys(names(n), 1), **keys)


def curved(x, _=None):
    """Rising in every switch, with interactions of every order."""
    return np.exp(x @ np.linspace(0.05, 0.3, x.shape[-1]))


def table(play, n):
    return play(np.arange(2**n)[:, None] >> np.arange(n) & 1)


def first(result):
    return result.decomposition.attributions[0]
