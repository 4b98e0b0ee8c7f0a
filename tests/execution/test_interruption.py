"""Real signals to a real driver. SHAPMILL_KILLS sets how many times it is killed."""

import os
import random
import signal
import threading
import time

import numpy as np
import psutil
import pytest
import xarray

from shapmill.store.reader import read_store
from support.studies import (
    assert_ran,
    call_log,
    calls,
    is_running,
    most_reruns,
    report_json,
    shapmill,
    start,
    wait_until,
    write_study,
)

KILLS = int(os.environ.get("SHAPMILL_KILLS", "5"))
RETURNS = '{"a": (mask * 0.37) ** 1.5, "b": [float(mask), -1.0 / (mask + 1)]}'


def stored_masks(store):
    if not store.exists():
        return []
    snapshot = read_store(store)
    table = snapshot.table
    masks = table.tasks.masks[:, 0].astype(int)
    assert not snapshot.damaged and table.done.all() and len(set(masks)) == len(masks)
    if len(masks):
        assert np.array_equal(table.rows(table.done).values[:, 1], masks)
    return masks.tolist()


def family_of(process):
    """Watchers are no one's children, so go by a variable that every descendant inherits."""

    def is_marked(other):
        try:
            return other.environ().get("SHAPMILL_TEST_FAMILY") == process
        except psutil.Error:
            return False

    return [
        other.pid for other in psutil.process_iter() if is_marked(other) and is_running(other.pid)
    ]


@pytest.mark.timeout(120 + 20 * KILLS)
def test_kill_9_at_random_moments_loses_and_repeats_nothing(tmp_path):
    body = 'time.sleep(0 if os.path.exists("hurry") else 0.02)'
    study = write_study(tmp_path / "killed", n=12, body=body, returns=RETURNS)
    store, rng = study.with_suffix(".zarr"), random.Random(0)
    environment = os.environ | {"SHAPMILL_TEST_FAMILY": str(tmp_path)}
    # Reading it during a call would make it look like an input, to be tested when it has changed.
    (log := study.with_name("calls.log")).touch()
    is_over, reads, torn = threading.Event(), [], []

    def read_live():
        while not is_over.wait(0.05):
            try:
                reads.append(len(stored_masks(store)))
            except Exception as error:
                torn.append(error)

    reader = threading.Thread(target=read_live)
    reader.start()
    try:
        for _ in range(KILLS):
            stored, called = stored_masks(store), len(call_log(study.parent))
            size, run = log.stat().st_size, start("run", study, env=environment)
            if rng.random() < 0.7:  # else while it starts up
                wait_until(lambda size=size: log.stat().st_size > size)
            time.sleep(rng.uniform(0, 1))
            run.kill()
            run.communicate()
            wait_until(lambda: not family_of(str(tmp_path)), seconds=20)
            begun = [mask for mask, _, _ in call_log(study.parent)[called:]]
            assert sum(mask in stored for mask in begun) <= 1  # the rerun that starts a resume
            assert stored_masks(store)[: len(stored)] == stored
            if store.exists():
                assert xarray.open_zarr(store).sizes["row"] == len(stored_masks(store))
    finally:
        is_over.set()
        reader.join()
    assert not torn and reads == sorted(reads) and 0 < reads[-1] < 4096

    (study.parent / "hurry").touch()
    shapmill("run", study)
    quiet = write_study(tmp_path / "quiet", n=12, returns=RETURNS)
    shapmill("run", quiet, "--workers", 0)
    assert report_json(store)["outputs"] == report_json(quiet.with_suffix(".zarr"))["outputs"]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stores_what_has_finished(tmp_path, number, workers):
    body = 'time.sleep(600 if mask == 0b00111 and not os.path.exists("hurry") else 0.01)'
    study = write_study(tmp_path, n=5, body=body, returns=RETURNS)
    run = start("run", study, "--workers", workers, preexec_fn=_hear_interrupts)
    wait_until(lambda: 0b00111 in calls(tmp_path) and (not workers or len(calls(tmp_path)) == 32))
    time.sleep(0.1)
    run.send_signal(number)
    _, errors = run.communicate(timeout=60)

    assert run.returncode == 130 and "again to resume" in errors and "Traceback" not in errors
    assert set(stored_masks(tmp_path / "study.zarr")) == set(calls(tmp_path)) - {0b00111}
    wait_until(lambda: not any(is_running(pid) for _, pid, _ in call_log(tmp_path)))
    (tmp_path / "hurry").touch()
    new = 32 - len(stored_masks(tmp_path / "study.zarr"))
    shapmill("run", study, "--workers", 0)
    assert_ran(calls(tmp_path), [*range(32), 0b00111], most_reruns(new))


@pytest.mark.parametrize("workers", [0, 1])
def test_results_do_not_wait_for_a_slow_simulation_in_their_batch(tmp_path, workers):
    study = write_study(tmp_path, n=8, body="time.sleep(600 * (mask == 0b111))", returns=RETURNS)
    run = start("run", study, "--workers", workers)
    try:
        wait_until(lambda: 0b111 in calls(tmp_path))
        finished = set(calls(tmp_path)) - {0b111}
        wait_until(lambda: set(stored_masks(tmp_path / "study.zarr")) == finished, seconds=10)
        assert len(finished) > 70
        assert "running as process" in shapmill("status", study).stdout
        assert "already being written" in shapmill("run", study, expect=2).stderr
    finally:
        run.kill()
        run.communicate()


def _hear_interrupts():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
