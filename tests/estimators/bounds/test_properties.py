import numpy as np
import pytest

from estimators.bounds.games import bounds_of, least, linear_programme, random_case, shapley_matrix
from shapmill.estimators.bounds import allowance, known

KINDS = ["steps", "single", "general", "shape"]
UNITS = [(1.0, 0.0), (1e-9, 0.0), (1e9, 0.0), (1.0, 1e9)]


def true_values(levels):
    return shapley_matrix(len(levels).bit_length() - 1) @ (levels - levels[0])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(12))
def test_bounds_equal_the_linear_programme_in_any_units(seed, kind):
    expected = linear_programme(*random_case(seed, kind))
    plain = bounds_of(*random_case(seed, kind))
    for scale, offset in UNITS:
        bounds = bounds_of(*random_case(seed, kind, scale, offset))
        assert bounds.sharp
        np.testing.assert_allclose(bounds.limits / scale, expected, atol=1e-5 if offset else 1e-8)
        if plain.min_norm is not None:
            np.testing.assert_allclose(bounds.min_norm / scale, plain.min_norm, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(12))
def test_the_minimum_norm_solution_is_optimal_and_adds_up(seed, kind):
    levels, is_known, assume = random_case(seed, kind)
    is_known[[0, -1]] = True
    bounds = bounds_of(levels, is_known, assume)
    values = bounds.min_norm
    assert values.sum() == pytest.approx(levels[-1] - levels[0], abs=1e-9)
    assert ((bounds.lower - 1e-12 <= values) & (values <= bounds.upper + 1e-12)).all()
    # A point is the nearest in a convex set if no feasible point lies further down its gradient.
    gradient = values - values.mean()
    if np.isfinite(bounds.limits).all() and np.abs(gradient).max() > 1e-6:
        lowest = least(gradient @ shapley_matrix(len(values)), levels, is_known, assume)
        assert lowest == pytest.approx(gradient @ values, abs=1e-4)


@pytest.mark.parametrize(("scale", "offset"), UNITS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(100, 103))
def test_bounds_hold_the_truth_never_widen_and_collapse(seed, kind, scale, offset):
    levels, _, assume = random_case(seed, kind, scale, offset)
    truth, error = true_values(levels), 1e-5 if offset else 1e-8 * scale
    is_known, lower, upper = np.zeros(len(levels), dtype=bool), -np.inf, np.inf
    for arrivals in np.array_split(np.random.default_rng(seed).permutation(len(levels)), 5):
        is_known[arrivals] = True
        bounds = bounds_of(levels, is_known, assume)
        assert ((lower - error <= bounds.lower) & (bounds.lower <= truth + error)).all()
        assert ((truth - error <= bounds.upper) & (bounds.upper <= upper + error)).all()
        if is_known[[0, -1]].all():
            assert bounds.min_norm.sum() == pytest.approx(truth.sum(), abs=error)
        lower, upper = bounds.lower, bounds.upper
    assert (lower == upper).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(200, 220))
def test_infeasible_exactly_when_the_linear_programme_is(seed, kind):
    verdicts = set()
    for scale in (1e-9, 1e9, 1.0):
        levels, is_known, assume = random_case(seed, kind, scale)
        levels += scale * 0.3 * np.random.default_rng(seed).normal(size=len(levels))
        verdicts.add(bounds_of(levels, is_known, assume, min_norm=False).infeasible)
    assert verdicts == {bool(np.isnan(least(0 * levels, levels, is_known, assume)))}


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_outer_bounds_contain_the_sharp_ones(kind, listed, monkeypatch):
    cases = [random_case(seed, kind) for seed in range(300, 325)]
    sharp = [bounds_of(*case, min_norm=False) for case in cases]
    monkeypatch.setattr(allowance, "MOST_MISSING", 0)
    monkeypatch.setattr(allowance, "MOST_MISSING_UNDER_SHAPE", 0)
    monkeypatch.setattr(known.Coalitions, "listable", listed)
    for case, inner in zip(cases, sharp, strict=True):
        outer = bounds_of(*case, min_norm=False)
        assert ((outer.lower <= inner.lower + 1e-8) & (inner.upper - 1e-8 <= outer.upper)).all()
        assert outer.sharp == (not any("outer bounds" in note for note in outer.notes))
        if outer.sharp:
            np.testing.assert_allclose(outer.limits, inner.limits, atol=1e-8)
