"""Test functions for Shapley effects, each with effects that no sampling went into.

This file needs only NumPy and SciPy, so that the peers' environment can import it too.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Model:
    function: Callable  # of an array shaped (points, inputs)
    marginals: list
    game: Callable  # v(S) = Var E[f | X_S], for a list of inputs
    correlation: np.ndarray | None = None

    @property
    def inputs(self):
        return {f"x{i + 1}": marginal for i, marginal in enumerate(self.marginals)}

    def simulate(self, inputs):
        return self.function(np.column_stack(list(inputs.values())))

    def effects(self):
        """Shapley's formula, term by term."""
        n = len(self.marginals)
        values = np.zeros(n)
        for size in range(1, n + 1):
            for members in map(list, combinations(range(n), size)):
                worth = self.game(members)
                leaving = 1 / (n * math.comb(n - 1, size)) if size < n else 0
                values -= worth * leaving
                values[members] += worth * (leaving + 1 / (n * math.comb(n - 1, size - 1)))
        return values / values.sum()


def ishigami(a=7, b=0.1):
    def function(x):
        return np.sin(x[:, 0]) * (1 + b * x[:, 2] ** 4) + a * np.sin(x[:, 1]) ** 2

    first, second, joint = (1 + b * np.pi**4 / 5) ** 2 / 2, a**2 / 8, 8 * b**2 * np.pi**8 / 225
    return Model(
        function,
        [stats.uniform(-np.pi, 2 * np.pi)] * 3,
        lambda s: first * (0 in s) + second * (1 in s) + joint * (0 in s and 2 in s),
    )


def g_function(a):
    a = np.array(a, dtype=float)
    return Model(
        lambda x: ((np.abs(4 * x - 2) + a) / (1 + a)).prod(axis=1),
        [stats.uniform()] * len(a),
        lambda s: (1 + 1 / (3 * (1 + a[s]) ** 2)).prod() - 1,
    )


def linear_gaussian(slopes, correlation=None):
    slopes = np.array(slopes, dtype=float)
    covariance = np.eye(len(slopes)) if correlation is None else np.array(correlation)
    links = covariance @ slopes
    return Model(
        lambda x: x @ slopes,
        [stats.norm()] * len(slopes),
        lambda s: links[s] @ np.linalg.pinv(covariance[np.ix_(s, s)]) @ links[s],
        None if correlation is None else covariance,
    )


def separable(terms, marginals, nodes=2**16):
    """A sum of products of one-input functions: `terms` holds a {input: function} for each.

    Conditional expectations then factor into one-dimensional integrals, here by the midpoint rule.
    """

    def function(x):
        return sum(math.prod(f(x[:, i]) for i, f in term.items()) for term in terms)

    grids = [marginal.ppf((np.arange(nodes) + 0.5) / nodes) for marginal in marginals]
    factors = (
        np.array([term.get(i, np.ones_like)(grid) for term in terms])
        for i, grid in enumerate(grids)
    )
    moments = [(f @ f.T / nodes, np.outer(f.mean(axis=1), f.mean(axis=1))) for f in factors]

    def second_moment(members):
        return math.prod(pair[i not in members] for i, pair in enumerate(moments)).sum()

    return Model(function, marginals, lambda s: second_moment(s) - second_moment([]))


def wing_weight():
    """A light aircraft's wing (Forrester, Sobester and Keane, 2008): 10 inputs, smooth."""
    lows = [150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025]
    highs = [200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08]
    powers = {0: 0.758, 1: 0.0035, 2: 0.6, 4: 0.006, 5: 0.04, 6: -0.3, 7: 0.49, 8: 0.49}
    structure = {i: lambda x, power=power: x**power for i, power in powers.items()}
    structure[3] = lambda sweep: 0.036 * 100**-0.3 * np.cos(np.radians(sweep)) ** -0.9
    paint = {0: lambda area: area, 9: lambda weight: weight}
    marginals = [stats.uniform(low, high - low) for low, high in zip(lows, highs, strict=True)]
    return separable([structure, paint], marginals)


def thresholds(n=15):
    """Losses that start at thresholds and compound in threes: hard for polynomials."""
    marginals = [(stats.uniform(), stats.beta(2, 4), stats.triang(0.7))[i % 3] for i in range(n)]
    terms = [
        {
            i: lambda x, i=i: (x > 0.3 + 0.03 * i) * 4 / (2 + i),
            (i + 1) % n: lambda x: 1 + 3 * np.maximum(x - 0.4, 0),
            (i + 5) % n: lambda x: np.exp(x) / 2,
        }
        for i in range(n)
    ]
    return separable(terms, marginals)


_SLOPES = [1, -2, 3, 0.5, 1.5, 0]
MODELS = {
    "Ishigami": ishigami(),
    "g-function": g_function([0, 1, 4.5, 9, 99, 99, 99, 99]),
    "linear": linear_gaussian(_SLOPES),
    "linear, dependent": linear_gaussian(_SLOPES, 0.6 ** np.abs(np.c_[:6] - np.r_[:6])),
    "wing weight": wing_weight(),
    "thresholds": thresholds(),
}
BUDGETS = (1024, 8192)
PEER_RECORD = Path(__file__).with_name("effects_peers.json")


def error_of(estimates, truth):
    """The root mean square error of a Shapley effect, over inputs and seeds."""
    return float(np.sqrt(np.mean((np.array(estimates) - truth) ** 2)))
