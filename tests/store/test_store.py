import json
import os
import resource
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest
import xarray
import zarr

import shapmill as sm
from shapmill.store.lock import WriterLock
from support.studies import (
    assert_ran,
    calls,
    interacting_values,
    left_of,
    most_reruns,
    shapmill,
    start,
    values,
    write_study,
)


def run(study):
    return sm.Study.from_file(study).run(study.with_suffix(".zarr"), workers=0)


@pytest.fixture
def study(tmp_path):
    study = write_study(tmp_path, n=6)
    run(study)
    return study


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"consolidated": False}])
def test_plain_xarray_opens_a_store(tmp_path, options):
    study = write_study(tmp_path, body="assert mask != 5", returns='{"zero": 0, "p": [mask, 2]}')
    run(study)
    data = xarray.open_zarr(tmp_path / "study.zarr", **options).load()
    returned = data.isel(row=data.status == 1)

    assert sorted(data["mask"].values[:, 0]) == list(range(16))
    assert list(data.output.values) == ["zero", "p[0]", "p[1]"]
    assert np.array_equal(returned["values"].sel(output="p[0]"), returned["mask"][:, 0])
    assert returned.sizes["row"] == 15 and not returned["values"].sel(output="zero").any()
    assert json.loads(data.failures.values[0])["message"] == "AssertionError"


def flip_a_bit(chunk):
    content = bytearray(chunk.read_bytes())
    content[len(content) // 2] ^= 1
    chunk.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_bit, os.remove, lambda chunk: chunk.write_bytes(b"")])
@pytest.mark.parametrize("chunk", ["values/c.1.0", "mask/c.3.0", "status/c.2", "draw/c.0"])
def test_a_damaged_chunk_costs_only_its_own_rows(study, chunk, damage):
    store = study.with_suffix(".zarr")
    stored = xarray.open_zarr(store)["mask"].values[:, 0].tolist()
    lost = stored[16 * int(chunk.split(".")[1]) :][:16]
    damage(store / chunk)

    partial = sm.report(store)
    assert partial.simulations == 48 and "damaged" in str(partial)
    assert partial.to_dict()["outputs"]["output"]["status"] == "partial"

    assert values(run(study)) == pytest.approx(interacting_values(6))
    assert_ran(calls(study.parent), stored + lost, most_reruns(64, 16))
    assert "damaged" not in str(sm.report(store))
    assert int((xarray.open_zarr(store).load().status == 1).sum()) == 64


@pytest.mark.parametrize("chunk", ["seconds/c.0", "output/c.0"])
def test_damage_to_what_is_not_a_result_costs_none(study, chunk):
    flip_a_bit(study.with_suffix(".zarr") / chunk)
    assert run(study).simulations == 64
    assert_ran(calls(study.parent), range(64), most_reruns(64, 0))
    assert list(xarray.open_zarr(study.with_suffix(".zarr")).load().output.values) == ["output"]


@pytest.mark.parametrize("file", ["zarr.json", "study/zarr.json"])
def test_damaged_metadata_is_read_from_its_spare_and_never_guessed(study, file):
    store = study.with_suffix(".zarr")
    damaged = (store / file).read_text().replace('"x1"', '"x7"')
    (store / file).write_text(damaged)
    assert "x7" not in str(sm.report(store))
    assert run(study).simulations == 64
    assert_ran(calls(study.parent), range(64), most_reruns(64, 0))
    assert "x7" not in (store / file).read_text()

    for target in (store / file, *store.glob("study/spare-*")):
        target.write_text(damaged)
    with pytest.raises(sm.InputError, match="damaged"):
        run(study)
    assert (store / file).read_text() == damaged


def test_runs_that_race_for_an_empty_folder_leave_one_good_store(tmp_path):
    study = write_study(tmp_path, body="time.sleep(0.1)")
    (tmp_path / "study.zarr").mkdir()
    for process in [start("run", study, "--workers", 0) for _ in range(3)]:
        errors = process.communicate()[1]
        assert process.returncode == 0 or "already being written" in errors, errors
    assert_ran(calls(tmp_path), range(16), most_reruns(16))


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize("budget", [None, 40])
def test_a_first_nan_may_stand_for_an_array(tmp_path, stored, budget):
    returns = '{"path": float("nan") if mask == 0 else [mask, 1], "y": sum(x)}'
    study = sm.Study.from_file(
        write_study(tmp_path, n=6, body="time.sleep(0.3 * (mask == 63))", returns=returns)
    )
    result = study.run(tmp_path / "s.zarr" if stored else None, workers=0, budget=budget)
    assert (result.simulations, result.failed) == (left_of(budget) if budget else 64, 0)
    assert calls(tmp_path).total() <= (budget or 64 + most_reruns(64))
    assert values(result, "y") == pytest.approx([1] * 6, abs=1e-4)
    assert result.to_dict()["outputs"]["path"]["counterfactual"] == [63, 1]
    if stored:
        data = xarray.open_zarr(tmp_path / "s.zarr")
        assert np.array_equal(data["values"].sel(output="path[0]")[1:], data["mask"][1:, 0])


def test_a_newer_format_is_refused(study):
    root = study.with_suffix(".zarr") / "zarr.json"
    root.write_text(root.read_text().replace('"shapmill_format": 1', '"shapmill_format": 2'))
    with pytest.raises(sm.InputError, match="newer shapmill"):
        sm.report(root.parent)


def test_what_is_not_a_store_is_left_alone(tmp_path):
    study = write_study(tmp_path / "study")
    zarr.create_group(tmp_path / "theirs.zarr").create_array("mask", shape=(2,), dtype="f8")
    for path in (study.parent, tmp_path / "theirs.zarr", study.with_name("model.py")):
        before = sorted(tmp_path.rglob("*"))
        for command in (["run", study, "--store", path], ["report", path]):
            assert "not a shapmill store" in shapmill(*command, expect=2).stderr
        assert sorted(tmp_path.rglob("*")) == before


def test_a_second_writer_is_refused_in_this_process_and_from_another_host(study):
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
    assert run(study).simulations == 64


NOISE = "__import__('numpy').random.default_rng(mask).random(2000)"


def test_a_file_size_limit_gives_one_message_and_an_intact_store(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    study = write_study(tmp_path, n=5, body="time.sleep(0.1)", returns=NOISE)
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = shapmill(
        "run", study, "--workers", 0, expect=1, preexec_fn=limit_file_size, env=environment
    )
    assert "no space left" in done.stderr and "Traceback" not in done.stderr
    assert 0 < sm.report(tmp_path / "study.zarr").simulations < 32
    assert run(study).simulations == 32


def test_a_full_disk_loses_no_finished_simulation(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=600k", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small disk can only be mounted by root")
    study = write_study(tmp_path, n=6, body="time.sleep(0.05)", returns=NOISE)
    try:
        command = ["run", study, "--store", disk / "s.zarr", "--workers", 0]
        errors = shapmill(*command, expect=1, env=os.environ | {"TMPDIR": str(tmp_path)}).stderr
        assert "no space left" in errors and "Traceback" not in errors
        subprocess.run(["mount", "-o", "remount,size=10m", disk], check=True)
        before = calls(tmp_path)
        assert_ran(before, set(before), most_reruns(64))
        shapmill(*command, "--reuse", *tmp_path.glob("shapmill-rescued-*"))
        new = set(range(64)) - set(before)
        # Neither store's results had been verified, so each costs a rerun before the last one.
        assert_ran(calls(tmp_path), before + Counter(new), reruns=3)
    finally:
        subprocess.run(["umount", disk], check=True)


def test_a_chunk_deleted_under_a_run_is_never_filled_in(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    body = """
    if mask == 3 and not os.path.exists("mended"):
        time.sleep(2)
        os.remove("study.zarr/mask/c.0.0")
    """
    study = write_study(tmp_path, body=body)
    with pytest.raises(sm.RunError, match="damaged during the run"):
        run(study)
    (tmp_path / "mended").touch()
    assert values(run(study)) == pytest.approx(interacting_values(4))
