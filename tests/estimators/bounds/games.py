"""Random games that obey known assumptions, and the linear programme written out densely."""

import itertools
import math

import numpy as np
from scipy.optimize import linprog

from shapmill.core.masks import words_from_ints
from shapmill.core.outputs import Layout, Output
from shapmill.estimators.bounds.known import Coalitions
from shapmill.estimators.bounds.parsing import parse_assume
from shapmill.estimators.bounds.table import bound_table
from shapmill.estimators.bounds.valuation import Valuation
from shapmill.problems.comparisons import comparisons
from shapmill.problems.spec import Spec

LAYOUT = Layout((Output("y"),))


def names(n):
    return [f"x{i}" for i in range(n)]


def members(n):
    return np.arange(1 << n)[:, None] >> np.arange(n) & 1


def bounds_of(levels, known, assume, **options):
    n = len(levels).bit_length() - 1
    return bounds_at(np.flatnonzero(known).tolist(), levels[known], n, assume, **options)


def bounds_at(masks, levels, n, assume, **options):
    values = np.array(levels, dtype=float).reshape(-1, 1)
    assumed = parse_assume(assume, names(n))
    return table_bounds(words_from_ints(masks, n), values, LAYOUT, assumed, **options)["y"]


def table_bounds(masks, values, layout, assumed, **options):
    """On the Shapley values of each column."""
    [game] = comparisons(Spec.of_names(assumed.groups))
    valuation = Valuation(Coalitions(masks, assumed.groups), game, game)
    return bound_table(lambda _: valuation, values.T.__getitem__, layout, assumed, **options)


def shapley_matrix(n):
    """The average over orderings, as a matrix."""
    matrix = np.zeros((n, 1 << n))
    for order in itertools.permutations(range(n)):
        mask = 0
        for group in order:
            matrix[group, mask] -= 1
            mask |= 1 << group
            matrix[group, mask] += 1
    return matrix / math.factorial(n)


def random_case(seed, kind, scale=1.0, offset=0.0):
    """Levels, which of them are known, and assumptions of the given kind that they obey."""
    random = np.random.default_rng(seed)
    n = int(random.integers(1, 6))
    on = members(n)
    levels = on @ random.normal(size=n) + random.normal(size=1 << n)
    assume = {}
    if kind == "shape":
        sign = random.choice([-1, 1])
        levels = on @ random.normal(size=n) + sign * (on @ random.random(n)) ** 2
        assume["shape"] = "supermodular" if sign > 0 else "submodular"
    margins = np.array([0, 0.5, np.inf]) * scale
    levels = levels * scale
    assume["steps"] = {}
    for group, name in enumerate(names(n)):
        steps = levels[on[:, group] == 1] - levels[on[:, group] == 0]
        low, high = random.choice(margins, 2)
        assume["steps"][name] = [steps.min() - low, steps.max() + high]
    low, high = random.choice(margins, 2)
    assume["range"] = [levels.min() + offset - low, levels.max() + offset + high]
    if kind in ("single", "general"):
        matrix = np.eye(1 << n)[random.integers(1 << n, size=4)] * random.normal(size=(4, 1))
        if kind == "general":
            matrix += random.normal(size=matrix.shape) * (random.random(matrix.shape) < 0.3)
        assume["A"] = matrix
        assume["b"] = matrix @ (levels - levels[0]) + random.choice(margins[:2], 4)
    known = random.random(1 << n) < random.random()
    known[[0, -1]] |= random.random(2) < 0.9
    return levels + offset, known, assume


def inequalities(n, assume):
    unit, rows = np.eye(1 << n), []
    for mask in range(1 << n):
        rows += [(unit[mask], assume["range"][1]), (-unit[mask], -assume["range"][0])]
        absent = [1 << group for group in range(n) if not mask >> group & 1]
        for bit in absent:
            least, most = assume["steps"][f"x{bit.bit_length() - 1}"]
            step = unit[mask + bit] - unit[mask]
            rows += [(step, most), (-step, -least)]
        for i, j in itertools.combinations(absent if "shape" in assume else [], 2):
            loss = unit[mask + i] + unit[mask + j] - unit[mask] - unit[mask + i + j]
            rows.append((loss if assume["shape"] == "supermodular" else -loss, 0))
    for row, limit in zip(assume.get("A", []), assume.get("b", []), strict=True):
        rows.append((row - row.sum() * unit[0], limit))
    rows = [(np.zeros(1 << n), 0), *((row, limit) for row, limit in rows if limit < np.inf)]
    return np.array([row for row, _ in rows]), np.array([limit for _, limit in rows])


def least(objective, levels, known, assume):
    """The least of objective . f over feasible games, or NaN if there are none."""
    fixed = [(v, v) if k else (None, None) for v, k in zip(levels, known, strict=True)]
    system = inequalities(len(levels).bit_length() - 1, assume)
    result = linprog(objective, *system, bounds=fixed, options={"presolve": False})
    return {0: result.fun, 2: np.nan, 3: -np.inf}[result.status]


def linear_programme(levels, known, assume):
    matrix = shapley_matrix(len(levels).bit_length() - 1)
    return np.array(
        [[s * least(s * row, levels, known, assume) for s in (1, -1)] for row in matrix]
    )
