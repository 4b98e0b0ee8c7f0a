"""Wide results arrive intact, and few of them are held at once."""

import os
import threading
import time
from contextlib import nullcontext

import numpy as np
import pytest
from distributed import Client

import shapmill as sm
from shapmill.core.table import Table
from shapmill.execution import recorder
from shapmill.execution.verification import sample
from shapmill.simulators.child.channel import Inbox, send
from shapmill.store.log import MemoryLog
from shapmill.store.reader import read_store
from support.impure import STATE, TRUTH, study_of
from support.studies import calls, values, wait_until, write_study

WIDTH = 140_000  # more than a pipe holds


def test_large_arrays_pass_among_small_messages_and_half_a_message_is_none(tmp_path):
    rng = np.random.default_rng(0)
    sent = [[rng.random(n) for n in sizes] for sizes in ([3], [WIDTH, 1, 2 * WIDTH], [], [WIDTH])]
    with (tmp_path / "stream").open("w+b") as file:
        for arrays in (*sent, [np.ones(WIDTH)]):
            send(file.fileno(), *arrays)
    stream = (tmp_path / "stream").read_bytes()[:-1000]
    ours, theirs = os.pipe()

    def write_in_pieces():
        with os.fdopen(theirs, "wb", buffering=0) as pipe:
            for start in range(0, len(stream), 4001):
                pipe.write(stream[start : start + 4001])

    threading.Thread(target=write_in_pieces).start()
    inbox, received = Inbox(ours), []
    while not inbox.is_closed:
        received += inbox.receive(1)
    os.close(ours)
    np.testing.assert_equal(list(map(list, received)), sent)


@pytest.mark.parametrize("workers", [0, 2, None])
def test_a_simulator_may_return_the_same_array_every_time(tmp_path, workers):
    preamble = f"import numpy as np\nFIELD = np.zeros({WIDTH})"
    body = f"FIELD[:] = np.arange({WIDTH}) + mask"
    study = write_study(tmp_path, n=3, preamble=preamble, body=body, returns="FIELD")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with Client(n_workers=1, **options) if workers is None else nullcontext() as client:
        sm.Study.from_file(study).run(tmp_path / "s.zarr", workers, client)
    table = read_store(tmp_path / "s.zarr").table
    assert sorted(table.tasks.masks[:, 0]) == list(range(8))
    assert (table.read_columns(slice(0, WIDTH)) == np.arange(WIDTH) + table.tasks.masks).all()


def test_a_slow_disk_holds_the_simulator_back(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "VALUES_A_BLOCK", 1)
    monkeypatch.setattr(recorder, "_MOST_WAITING_VALUES", 2)
    monkeypatch.setattr("shapmill.execution.pace._MOST_VALUES", 1)
    commit, stored, ahead = MemoryLog.commit, [], []

    def slowly(log, manifest, rows=None):
        if rows is not None:
            time.sleep(0.02)
            ahead.append(len(calls(tmp_path)) - sum(stored))
            stored.append(len(rows))
        assert manifest.verification.checked <= sum(stored)
        commit(log, manifest, rows)

    monkeypatch.setattr(MemoryLog, "commit", slowly)
    sm.Study.from_file(write_study(tmp_path, n=4)).run(workers=0)
    assert stored == [1] * 16 and max(ahead) <= 3


def test_the_commit_thread_starts_with_a_commit(tmp_path, monkeypatch):
    commit, enter, threads = MemoryLog.commit, recorder.Recorder.__enter__, []

    def noting(*arguments):
        threads.append(threading.current_thread().name)
        commit(*arguments)

    def enter_and_wait(self):
        enter(self)
        wait_until(lambda: "shapmill-store" in threads)
        return self

    monkeypatch.setattr(MemoryLog, "commit", noting)
    monkeypatch.setattr(recorder.Recorder, "__enter__", enter_and_wait)
    sm.Study.from_file(write_study(tmp_path, n=2)).run(workers=0)


@pytest.mark.parametrize("name", ["a library's setting", "narrow key of a slow step"])
def test_faults_are_found_with_the_fewest_rows_at_hand(tmp_path, monkeypatch, name):
    monkeypatch.setattr(sample, "_MOST_HELD_VALUES", 0)
    assert values(study_of(tmp_path, STATE[name].code).run(workers=1)) == pytest.approx(TRUTH)


def test_a_change_is_tested_on_rows_that_are_read_a_few_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "_MOST_HELD_VALUES", 0)
    store, counts = tmp_path / "s.zarr", []
    sm.Study.from_file(write_study(tmp_path, n=7)).run(store, workers=0)
    read = Table.rows

    def counting(table, which, with_values=True):
        rows = read(table, which, with_values)
        counts.append(len(rows) * with_values)
        return rows

    def run_edited(body):
        study = sm.Study.from_file(write_study(tmp_path, n=7, body=body))
        study.run(store, workers=1, accept_changes=True)

    monkeypatch.setattr(Table, "rows", counting)
    before = calls(tmp_path)
    run_edited("unused = 1")
    assert len(calls(tmp_path) - before) == 6 and max(counts) == 4
    with pytest.raises(sm.InputError, match="and then"):
        run_edited("x[1] *= x[2]")
