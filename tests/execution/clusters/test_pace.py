"""The sizes of a vectorized simulator's blocks, under a made-up clock."""

import numpy as np
import pytest

from shapmill.core.tasks import Rows, Tasks
from shapmill.execution.pace import BlockPace


def call_seconds(fixed, each, points, timeout=None, compiling=0):
    pace, calls = BlockPace(timeout), []
    while points:
        size = min(pace.batch_size(1, points), points)
        calls.append(fixed + each * size + compiling * (not calls))
        tasks = Tasks.crossing([0], range(size), 1)
        pace.observe(Rows.returned(tasks, np.zeros((size, 1)), np.full(size, calls[-1] / size)))
        points -= size
    return calls


@pytest.mark.parametrize("fixed", [0.5, 2.5, 600])
def test_a_fixed_cost_is_paid_only_a_few_times(fixed):
    assert len(call_seconds(fixed, 1e-6, points=8192)) <= 6


@pytest.mark.parametrize("compiling", [0, 30])
def test_calls_stay_short_where_every_point_costs_the_same(compiling):
    calls = call_seconds(0, 0.01, points=8192, compiling=compiling)
    assert np.median(calls) == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(("fixed", "each"), [(0, 10), (5, 0.01), (5, 1)])
def test_no_block_grows_into_the_timeout(fixed, each):
    assert max(call_seconds(fixed, each, points=2000, timeout=20)) < 20
