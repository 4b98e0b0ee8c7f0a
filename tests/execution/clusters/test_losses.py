"""Which lost workers count against a simulation, and how long a run waits out trouble."""

import time

import pytest

from shapmill.core.errors import RunError
from shapmill.core.tasks import Status, Tasks
from shapmill.execution.dask.jobs import start_failures
from shapmill.execution.dask.losses import Cause, Losses
from shapmill.execution.dask.places import Durations

TASK = Tasks.crossing([5], [0], 3)


def settle(losses, cause, times):
    return [losses.settle(TASK, cause, lambda: "last words") for _ in range(times)]


def losses(has_evictions=True):
    return Losses(has_evictions, lambda mask, draw: f"number {mask}")


@pytest.mark.parametrize("cause", Cause)
def test_no_loss_on_a_cluster_is_stored_as_a_failure(cause):
    assert not any(len(delivery.finished) for delivery in settle(losses(), cause, 50))


def test_the_third_death_of_a_local_worker_is_a_crash():
    deliveries = settle(losses(has_evictions=False), Cause.DEATH, 3)
    assert [len(delivery.finished) for delivery in deliveries] == [0, 0, 1]
    assert deliveries[-1].results.stretches[0].ending.status == Status.CRASH


def test_preemption_is_forgiven_far_more_often_than_death():
    evicted, killed = losses(), losses()
    assert all(delivery.unstarted for delivery in settle(evicted, Cause.EVICTION, 19))
    settle(killed, Cause.DEATH, 5)
    evicted.raise_if_final(finished=100, is_rest_done=True)
    killed.raise_if_final(finished=100, is_rest_done=False)
    with pytest.raises(RunError, match=r"(?s)number 5 lost its worker.*last words"):
        killed.raise_if_final(finished=100, is_rest_done=True)


def test_the_time_left_for_a_simulation_ignores_one_outlier_and_heeds_the_timeout():
    assert Durations([100] * 99 + [5000], timeout=None).allowance() == pytest.approx(111)
    assert Durations([100, 5000], timeout=None).allowance() == pytest.approx(5501)
    assert Durations([100, 5000], timeout=200).allowance() == pytest.approx(201)


def test_a_long_run_outwaits_an_outage_that_ends_a_new_one(monkeypatch):
    def at(hours):
        monkeypatch.setattr(time, "monotonic", lambda: 3600.0 * hours)

    new, old, outage = (
        start_failures.StartFailures(),
        start_failures.StartFailures(),
        start_failures.rejected("down"),
    )
    at(1)
    old.clear()
    at(100)
    new.add(outage)
    old.add(outage)
    assert new.is_out_of_patience
    at(100.9)
    assert not old.is_out_of_patience
    at(101.1)
    assert old.is_out_of_patience
