"""Models whose effects are known, and the definitions that give them."""

from itertools import permutations

import numpy as np
from scipy import stats

import shapmill

ISHIGAMI_INPUTS = dict.fromkeys(["x1", "x2", "x3"], stats.uniform(-np.pi, 2 * np.pi))
ISHIGAMI_EFFECTS = [0.4357, 0.4424, 0.1218]


def ishigami(x):
    return np.sin(x["x1"]) * (1 + 0.1 * x["x3"] ** 4) + 7 * np.sin(x["x2"]) ** 2


def named(marginals):
    return {f"x{i}": marginal for i, marginal in enumerate(marginals)}


def linear(slopes, correlation):
    """The simulator, its inputs and v(S) = c' inv(C_SS) c, with c = (C b)_S."""
    slopes, correlation = np.array(slopes), np.array(correlation)
    links = correlation @ slopes
    return (
        lambda x: sum(slope * x[f"x{i}"] for i, slope in enumerate(slopes)),
        named([stats.norm()] * len(slopes)),
        lambda s: links[s] @ np.linalg.pinv(correlation[np.ix_(s, s)]) @ links[s] if s else 0,
    )


def g_function(a):
    return (
        lambda x: np.prod(
            [(abs(4 * x[f"x{i}"] - 2) + k) / (1 + k) for i, k in enumerate(a)], axis=0
        ),
        named([stats.uniform()] * len(a)),
        lambda s: np.prod([1 + 1 / (3 * (1 + a[i]) ** 2) for i in s]) - 1,
    )


def mean_contributions(game, n, together=()):
    """Over all orders that keep each list in `together` unbroken: Shapley or Owen values."""
    orders = [
        order
        for order in map(list, permutations(range(n)))
        if all(np.ptp([order.index(i) for i in group]) == len(group) - 1 for group in together)
    ]
    steps = [
        [game(sorted(o[: o.index(i) + 1])) - game(sorted(o[: o.index(i)])) for i in range(n)]
        for o in orders
    ]
    return np.mean(steps, axis=0)


def run(f, inputs, budget=4096, store=None, seed=0, tolerance=None, **options):
    effects = shapmill.Effects(f, inputs, **{"vectorized": True} | options)
    return effects.run(store, budget=budget, workers=0, seed=seed, tolerance=tolerance)


def figures(result, key="share", output="output"):
    groups = result.to_dict()["outputs"][output]["groups"].values()
    return [(each | each.get("measures", {}))[key] for each in groups]
