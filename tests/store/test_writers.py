"""Writers on file systems whose locks, syncs and handles are not those of a local disk."""

import errno
import json
import os
import signal
import stat
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import pytest

import shapmill as sm
from shapmill.store.lock import WriterLock
from shapmill.store.reader import read_store
from support.stores import files_of, run
from support.studies import (
    assert_ran,
    calls,
    interacting_values,
    most_reruns,
    shapmill,
    start,
    values,
    wait_until,
    write_study,
)


def test_runs_that_race_for_an_empty_folder_leave_one_good_store(tmp_path):
    study = write_study(tmp_path, body="time.sleep(0.1)")
    (tmp_path / "study.zarr").mkdir()
    for process in [start("run", study, "--workers", 0) for _ in range(3)]:
        errors = process.communicate()[1]
        assert process.returncode == 0 or "already being written" in errors, errors
    assert_ran(calls(tmp_path), range(16), most_reruns(16))


def test_a_second_writer_is_refused_in_this_process_and_from_another_host(tmp_path):
    run(study := write_study(tmp_path))
    store = study.with_suffix(".zarr")
    lock = WriterLock(store)
    with pytest.raises(sm.InputError, match=f"process {os.getpid()}"):
        run(study)
    assert "already being written" in shapmill("run", study, expect=2).stderr
    holder = (store / "study/writer.json").read_text()
    lock.release()

    (store / "study/writer.json").write_text(json.dumps(json.loads(holder) | {"host": "node7"}))
    with pytest.raises(sm.InputError, match="node7"):
        run(study)
    os.utime(store / "study/writer.json", (0, 0))
    assert run(study).simulations == 16


def fall_silent_on_another_node(store):
    """As it looks from a node that shares the files but not their locks, a minute later."""
    holder = store / "study/writer.json"
    holder.write_text(json.dumps(json.loads(holder.read_text()) | {"host": "node7"}))
    os.utime(holder, (0, 0))
    (store / "study/lock").unlink()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_displaced_writer_damages_nothing_and_its_results_are_kept(tmp_path, workers):
    body = """
    if "IS_FIRST" in os.environ and len(Path("calls.log").read_text().splitlines()) > 20:
        Path("held").write_text(str(mask))
        while not os.path.exists("go"): time.sleep(0.02)
        time.sleep(0.2)
    """
    study = write_study(tmp_path, n=8, body=body)
    store = study.with_suffix(".zarr")
    first = start("run", study, "--workers", workers, env=os.environ | {"IS_FIRST": "1"})
    try:
        held = int(wait_until(lambda: (f := tmp_path / "held").exists() and f.read_text()))
        wait_until(lambda: sm.report(store).simulations == len(calls(tmp_path)) - 1)
        first.send_signal(signal.SIGSTOP)
        fall_silent_on_another_node(store)
        assert run(study, budget=60).simulations > 50
        successors = files_of(store)
        (tmp_path / "go").touch()
        first.send_signal(signal.SIGCONT)
        errors = first.communicate(timeout=60)[1]
    finally:
        first.kill()
    assert first.returncode == 1 and "took it over" in errors and "Traceback" not in errors
    now = {name: content for name, content in files_of(store).items() if "rescued" not in str(name)}
    assert now == successors

    (rescued,) = store.glob("study/rescued-*")
    finished = {mask for each in (store, rescued) for mask in returned_masks(each)}
    assert held in returned_masks(rescued) and not finished <= returned_masks(store)
    (tmp_path / "calls.log").unlink()
    (rescued / "values").rename(tmp_path / "on its way")
    (rescued / "study/spare-values").unlink()
    assert run(study, budget=60).simulations < 60 and rescued.exists()
    (tmp_path / "on its way").rename(rescued / "values")
    assert values(run(study)) == pytest.approx(interacting_values(8)) and not rescued.exists()
    assert len(finished & calls(tmp_path).keys()) <= 3  # reruns, as a test of each part


def returned_masks(store):
    table = read_store(store).table
    return set(table.tasks.masks[table.done, 0].tolist())


@pytest.mark.parametrize("refusal", [errno.EINVAL, errno.ENOTSUP, errno.EACCES])
def test_a_mount_that_refuses_to_sync_folders_holds_a_store(tmp_path, monkeypatch, refusal):
    def fsync(descriptor, real=os.fsync):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(refusal, os.strerror(refusal))
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    assert values(run(write_study(tmp_path))) == pytest.approx(interacting_values(4))


def test_stale_handles_are_opened_again(tmp_path, monkeypatch):
    turns, stale = defaultdict(lambda: cycle([True, False])), []

    def open_(path, *arguments, real=Path.open, **options):
        if "study.zarr" in str(path) and next(turns[path]):
            stale.append(path.name)
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return real(path, *arguments, **options)

    study = write_study(tmp_path)
    monkeypatch.setattr(Path, "open", open_)
    for result in (run(study), sm.report(tmp_path / "study.zarr")):
        assert values(result) == pytest.approx(interacting_values(4))
        assert "damaged" not in str(result)
    assert {"zarr.json", "c.0.0", "lock"} <= set(stale)
