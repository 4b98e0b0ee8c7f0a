"""The exact values against the formulas and axioms of Kwon, Lee and Pouliot (2024)."""

from math import comb, factorial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from support.shapley import shapley_values

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@st.composite
def tables(draw, least_groups=1, columns=()):
    n_groups = draw(st.integers(least_groups, 6))
    elements = st.floats(-100, 100)
    return draw(arrays(float, (2**n_groups, *columns), elements=elements, fill=st.nothing()))


def count_groups(levels):
    return len(levels).bit_length() - 1


def close_to(expected):
    return pytest.approx(expected, rel=0, abs=1e-9)


@seeded
@given(tables())
def test_formula_1_removes_a_group(levels):
    n = count_groups(levels)

    def value(bit):
        return sum(
            factorial(mask.bit_count() - 1)
            * factorial(n - mask.bit_count())
            * (levels[mask] - levels[mask - bit])
            for mask in range(2**n)
            if mask & bit
        ) / factorial(n)

    assert shapley_values(levels) == close_to([value(1 << group) for group in range(n)])


@seeded
@given(tables())
def test_formula_2_adds_a_group(levels):
    n = count_groups(levels)

    def value(bit):
        return sum(
            factorial(mask.bit_count())
            * factorial(n - mask.bit_count() - 1)
            * (levels[mask + bit] - levels[mask])
            for mask in range(2**n)
            if not mask & bit
        ) / factorial(n)

    assert shapley_values(levels) == close_to([value(1 << group) for group in range(n)])


@seeded
@given(tables(least_groups=2))
def test_formula_3_is_constrained_least_squares(levels):
    n = count_groups(levels)
    changes = levels - levels[0]
    design = np.arange(1, 2**n - 1)[:, None] >> np.arange(n) & 1
    kernel = np.diag([1 / comb(n - 2, size - 1) for size in design.sum(axis=1)])
    inverse = np.linalg.inv(design.T @ kernel @ design)
    b = design.T @ kernel @ changes[1:-1]
    solution = inverse @ (b - ((inverse @ b).sum() - changes[-1]) / inverse.sum())
    assert shapley_values(levels) == close_to(solution)


@seeded
@given(tables())
def test_efficiency(levels):
    assert shapley_values(levels).sum() == close_to(levels[-1] - levels[0])


@seeded
@given(tables(columns=(2,)), st.floats(-10, 10))
def test_linearity(levels, factor):
    first, second = levels.T
    expected = shapley_values(first) + factor * shapley_values(second)
    assert shapley_values(first + factor * second) == close_to(expected)


@seeded
@given(tables(), st.data())
def test_a_dummy_gets_exactly_zero(levels, data):
    dummy = data.draw(st.integers(0, count_groups(levels) - 1))
    assert shapley_values(levels[np.arange(len(levels)) & ~(1 << dummy)])[dummy] == 0


@seeded
@given(tables(least_groups=2), st.data())
def test_symmetry(levels, data):
    a, b, *_ = data.draw(st.permutations(range(count_groups(levels))))
    masks = np.arange(len(levels))
    only_a = (masks >> a & 1) > (masks >> b & 1)
    values = shapley_values(levels[np.where(only_a, masks ^ (1 << a | 1 << b), masks)])
    assert values[a] == close_to(values[b])


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e9), (1e-9, 0), (1e9, 0)])
def test_twelve_additive_weights_come_back_at_any_scale_and_offset(scale, offset):
    weights = scale * np.arange(1.0, 13)
    levels = offset + (np.arange(2**12)[:, None] >> np.arange(12) & 1) @ weights
    assert shapley_values(levels) == pytest.approx(weights, rel=1e-12, abs=0)


def test_a_group_is_not_the_sum_of_its_ungrouped_members():
    six_b_c_d = np.where(np.arange(16) >= 0b1110, 6.0, 0.0)
    assert shapley_values(six_b_c_d) == close_to([0, 2, 2, 2])
    assert shapley_values(six_b_c_d[[0b0000, 0b0111, 0b1000, 0b1111]]) == close_to([3, 3])


def test_an_undefined_level_spoils_only_its_own_output():
    values = shapley_values(np.array([[0, 0], [1, np.nan], [2, 2], [5, 5]]))
    assert values[:, 0] == close_to([2, 3])
    assert np.isnan(values[:, 1]).all()
