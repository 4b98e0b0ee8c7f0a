import numpy as np
import pytest

from estimators.gaussian_process.games import designed, estimate_one, everyone, smooth
from shapmill.analysis.analysis import Analysis
from shapmill.analysis.reducer import reduce_study
from shapmill.core.masks import ints_from_members
from shapmill.core.outputs import Layout, Output
from shapmill.core.table import Table
from shapmill.core.tasks import Rows, Tasks
from shapmill.estimators.gaussian_process.diagnostics import (
    interchangeable_groups,
    null_groups,
)
from shapmill.games.regions import unseen_regions
from shapmill.problems.spec import Spec
from support.shapley import shapley_values


def structured(members):
    """0, 1 and 2 are alike; 3 and 4 only have equal values; 5 cancels out; 8 and 9 are null."""
    x = members.T.astype(float)
    equal = x[3] * x[6] + x[4] * x[7]
    return np.exp(x[:3].sum(axis=0) / 3) + equal + x[5] * (2 * x[6] - 1) + x[7] / 3


def test_null_and_interchangeable_groups_of_a_full_table():
    table = everyone(10)
    evidence = table, structured(table), shapley_values(structured(table)), np.zeros(10)
    assert null_groups(*evidence) == [8, 9]
    assert interchangeable_groups(*evidence) == [(0, 1, 2)]


def test_null_and_interchangeable_groups_of_a_sample():
    members = designed(structured, 10, 160)
    evidence = members, structured(members), *estimate_one(members, structured(members))
    assert null_groups(*evidence) == [8, 9]
    assert interchangeable_groups(*evidence) == [(0, 1, 2)]


def test_wide_intervals_make_no_group_look_null_or_alike():
    table = everyone(10)
    evidence = table, structured(table), shapley_values(structured(table)), np.ones(10)
    assert null_groups(*evidence) == interchangeable_groups(*evidence) == []


@pytest.mark.parametrize(
    ("fails", "phrases"),
    [
        (lambda x: x[:, 2] & ~x[:, 5], ["with c and without f"]),
        (lambda x: np.isin(x.sum(axis=1), [4, 5]), ["of 4 to 5 groups"]),
        (lambda x: x[:, :2].all(axis=1) | ~x[:, 3:6].any(axis=1), ["with a, b", "without d, e, f"]),
        (lambda x: np.random.default_rng(0).random(len(x)) < 0.2, []),
        (lambda x: np.zeros(len(x), dtype=bool), []),
    ],
)
def test_regions_are_named_and_scattered_failures_are_not(fails, phrases):
    members = everyone(10)[np.random.default_rng(1).choice(1024, 300, replace=False)]
    regions = unseen_regions(members, ~fails(members))
    assert [region.describe("abcdefghij") for region in regions] == phrases
    assert all(region.failures == region.holds(members).sum() for region in regions)


def test_the_trace_narrows_towards_the_final_estimate():
    members = designed(smooth(10), 10, 128)
    table = Table.of(
        Rows.returned(
            Tasks.crossing(ints_from_members(members), [0], 10), smooth(10)(members)[:, None]
        ),
        Layout((Output("y"),)),
    )
    [found] = (
        reduce_study(table, Analysis(Spec.of_names(list("ABCDEFGHIJ")))).in_detail().attributions
    )
    trace = found.convergence
    assert trace.simulations.tolist() == [32, 64, 128]
    np.testing.assert_array_equal(trace.value[-1], found.value)
    assert np.all(np.diff(trace.half_width.mean(axis=1)) < 0)
