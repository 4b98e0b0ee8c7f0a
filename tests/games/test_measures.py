"""Steps, their range and interactions against their definitions."""

from itertools import accumulate, permutations
from math import factorial

import numpy as np
import pytest

import shapmill
from shapmill.core.arrays import VALUES_IN_CACHE


def measures(levels):
    names = [f"g{group}" for group in range(len(levels).bit_length() - 1)]
    found = shapmill.decompose(levels, names, estimate=False).decomposition.attributions[0]
    return {**found.measures, "interactions": found.interactions}


def members(n_groups):
    return np.arange(2**n_groups)[:, None] >> np.arange(n_groups) & 1


@pytest.mark.parametrize("n_groups", range(1, 7))
def test_steps_match_those_of_every_ordering(n_groups):
    levels = np.random.default_rng(n_groups).normal(size=(2**n_groups, 3))
    orderings = np.array(list(permutations(range(n_groups))))
    paths = [list(accumulate(1 << ordering, initial=0)) for ordering in orderings]
    by_position = np.diff(levels[paths], axis=1)
    by_group = np.take_along_axis(by_position, orderings.argsort()[..., None], axis=1)
    expected = {
        "ceteris_paribus": [by_position[orderings[:, 0] == i][0, 0] for i in range(n_groups)],
        "leave_one_out": [by_position[orderings[:, -1] == i][0, -1] for i in range(n_groups)],
        "ordering_min": by_group.min(axis=0),
        "ordering_max": by_group.max(axis=0),
    }
    found = measures(levels)
    np.testing.assert_equal(
        {k: found[k] for k in expected}, {k: np.array(v) for k, v in expected.items()}
    )


@pytest.mark.parametrize("n", range(2, 8))
def test_interactions_match_their_definition(n):
    levels = np.random.default_rng(n).normal(size=(2**n, 2))
    expected = np.full((n, n, 2), np.nan)
    for i, j in permutations(range(n), 2):
        a, b = 1 << i, 1 << j
        expected[i, j] = sum(
            factorial(s.bit_count())
            * factorial(n - s.bit_count() - 2)
            * (levels[s + a + b] - levels[s + a] - levels[s + b] + levels[s])
            for s in range(2**n)
            if not s & (a + b)
        ) / factorial(n - 1)
    np.testing.assert_allclose(measures(levels)["interactions"], expected, atol=1e-12)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e9), (2**-30, 0)])
def test_a_three_way_term_is_shared_by_its_pairs_and_the_rest_get_exactly_zero(scale, offset):
    x = members(17)
    levels = offset + scale * (x @ np.arange(17.0) + 6 * x[:, 1] * x[:, 9] * x[:, 16])
    expected = np.zeros((17, 17))
    expected[np.ix_([1, 9, 16], [1, 9, 16])] = 3 * scale
    np.fill_diagonal(expected, np.nan)
    found = measures(levels[:, None])
    np.testing.assert_allclose(found["interactions"][..., 0], expected, rtol=1e-10)
    assert (found["ordering_min"][9], found["ordering_max"][9]) == (9 * scale, 15 * scale)


def test_columns_stay_apart_across_blocks():
    factors = np.arange(1.0, VALUES_IN_CACHE // 64 * 2 + 8)
    game = np.random.default_rng(0).normal(size=(64, 1))
    one, many = measures(game), measures(game * factors)
    for name, array in many.items():
        np.testing.assert_allclose(array, one[name] * factors, rtol=1e-9)


def test_an_undefined_level_spoils_only_what_depends_on_it():
    levels = np.column_stack([members(3).sum(axis=1) ** 2.0] * 2)
    levels[0b011, 1] = np.nan
    found = measures(levels)
    np.testing.assert_equal(found["ceteris_paribus"], np.ones((3, 2)))
    np.testing.assert_equal(found["leave_one_out"], [[5, 5], [5, 5], [5, np.nan]])
    np.testing.assert_equal(found["ordering_max"], [[5, np.nan]] * 3)
    np.testing.assert_allclose(found["interactions"][[0, 0, 1], [1, 2, 2]], [[2, np.nan]] * 3)
