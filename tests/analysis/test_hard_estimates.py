"""Estimates over chosen orders, where the stored coalitions serve them badly."""

import numpy as np
import pytest

import shapmill
from support.smooth import curved, first, names, study, table


def coverage(found, truth):
    low, high = found.interval.T
    return ((low <= truth.value) & (truth.value <= high)).mean()


def test_a_threshold_on_a_slope_is_covered_under_rules():
    after, covered = {"x1": ["x0"], "x2": ["x1"], "x5": ["x4"], "x7": ["x4"]}, []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        a, b = rng.uniform(0.2, 1, 10), rng.normal(size=10)

        def play(x, _=None, a=a, b=b):
            return (x @ a > 0.55 * a.sum()) + 0.1 * x @ b

        truth = first(shapmill.decompose(table(play, 10), names(10), after=after))
        found = study(play, 10, after=after).run(workers=0, budget=80, seed=seed)
        covered.append(coverage(found.summary.attributions[0], truth))
    assert np.mean(covered) >= 0.85


@pytest.mark.parametrize("budget", [136, 198])
def test_feasible_orders_allow_for_failures_that_have_not_been_met(budget):
    def play(x, _=None):
        is_bad = (x[..., 2] == 1) & (x @ np.linspace(0.3, 1, 9) < 1.9)
        return np.where(is_bad, np.nan, curved(x))

    truth = first(shapmill.decompose(table(play, 9), names(9), feasible_orders=True))
    found = study(play, 9, feasible_orders=True).run(workers=0, budget=budget)
    assert coverage(found.summary.attributions[0], truth) == 1


def test_feasible_orders_leave_a_cell_that_never_has_a_number_blank():
    levels = np.column_stack([[0, 1, 2, 4], np.full(4, np.nan)])
    found = first(shapmill.decompose(levels, ["A", "B"], feasible_orders=True))
    np.testing.assert_equal(found.value, [[1.5, np.nan], [2.5, np.nan]])
    assert found.status == "exact"


@pytest.mark.parametrize(
    "options", [{"join": [["x0", "x1"]]}, *({"hold": {name: "baseline"}} for name in names(3))]
)
def test_the_least_budget_still_serves_other_groups(options, tmp_path):
    study(curved, 10).run(store := tmp_path / "s.zarr", workers=0, budget=24)
    truth = first(shapmill.decompose(table(curved, 10), names(10), **options))
    found = shapmill.report(store, **options).summary.attributions[0]
    assert found.value == pytest.approx(truth.value, rel=0.25) and coverage(found, truth) > 0.85


def test_under_feasible_orders_a_nest_is_not_exact_before_its_members_are(tmp_path):
    groups = {"P": {n: [n] for n in names(5)}, "x5": ["x5"], "x6": ["x6"]}

    def play(x, _):
        return np.nan if x[0] == x.sum() == 1 else curved(x)

    nested = study(play, 7, groups=groups, feasible_orders=True)
    found = nested.run(store := tmp_path / "s.zarr", workers=0, budget=60).summary.attributions[0]
    truth = first(nested.run(workers=0))
    assert found.interval[0, 0] < truth.value[0] < found.interval[0, 1]
    assert np.isnan(first(shapmill.report(store, estimate=False)).value).all()
