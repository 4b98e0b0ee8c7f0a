import errno
import json
import os
import resource
import shutil
import subprocess
import tracemalloc
from collections import Counter
from itertools import count

import numpy as np
import pandas
import pytest
import xarray
import zarr

import shapmill as sm
from shapmill.api.exporting import export_table
from shapmill.store.lock import WriterLock
from shapmill.store.writer import StoreWriter
from support.stores import assemble, files_of, run, use_small_files
from support.studies import (
    assert_ran,
    calls,
    interacting_values,
    left_of,
    most_reruns,
    shapmill,
    values,
    write_study,
)


@pytest.fixture
def study(tmp_path, monkeypatch):
    use_small_files(monkeypatch, rows=16)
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


def take_from_another_study(chunk):
    other = write_study(chunk.parents[2] / "other", n=6, returns="1")
    run(other)
    shutil.copy(other.with_suffix(".zarr") / chunk.parent.name / chunk.name, chunk)


def rewrite_with_zarr(chunk):
    array = zarr.open_array(chunk.parent, mode="r+")
    array[16 * int(chunk.name.split(".")[1])] = 7


DAMAGE = [flip_a_bit, os.remove, lambda chunk: chunk.write_bytes(b"")]


@pytest.mark.parametrize(
    ("chunk", "damage"),
    [
        *zip(
            ["values/c.1.0", "mask/c.2.0", "status/c.2", "draw/c.0"],
            [*DAMAGE, flip_a_bit],
            strict=True,
        ),
        ("values/c.0.0", take_from_another_study),
        ("values/c.2.0", rewrite_with_zarr),
        ("mask/c.1.0", lambda chunk: shutil.copy(chunk.with_name("c.0.0"), chunk)),
    ],
)
def test_a_damaged_file_costs_only_its_own_rows(study, chunk, damage):
    store = study.with_suffix(".zarr")
    stored = xarray.open_zarr(store)["mask"].values[:, 0].tolist()
    lost = stored[16 * int(chunk.split(".")[1]) :][:16]
    damage(store / chunk)

    partial = sm.report(store)
    assert partial.simulations == 48 and "cost 16 simulations" in " ".join(str(partial).split())
    assert partial.to_dict()["outputs"]["output"]["status"] == "partial"

    assert values(run(study)) == pytest.approx(interacting_values(6))
    assert_ran(calls(study.parent), stored + lost, most_reruns(64, 16))
    assert "damaged" not in str(sm.report(store))
    assert int((xarray.open_zarr(store).load().status == 1).sum()) == 64


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_study_within_one_file_survives_the_loss_of_any_file(tmp_path, damage):
    study = write_study(
        tmp_path, body="assert mask != 5; warnings.warn('rough')", preamble="import warnings"
    )
    expected, store = run(study).to_dict(), study.with_suffix(".zarr")
    plain, intact = xarray.open_zarr(store).load(), files_of(store)
    for number, name in enumerate(name for name, content in intact.items() if content):
        damage((copy := assemble(tmp_path / f"{number}.zarr", intact)) / name)
        found = sm.report(copy).to_dict()
        assert all(found[key] == expected[key] for key in ("outputs", "failures", "warned"))
        with StoreWriter(copy, None) as writer:
            writer.mend()
            assert files_of(copy).keys() >= intact.keys()
            assert xarray.open_zarr(copy, consolidated=False, chunks=None).equals(plain)
            assert xarray.open_zarr(copy, chunks=None).equals(plain)


def test_damaged_metadata_is_read_from_its_spare_and_never_guessed(study):
    store = study.with_suffix(".zarr")
    damaged = (store / "zarr.json").read_text().replace('"x1"', '"x7"')
    (store / "zarr.json").write_text(damaged)
    assert "x7" not in str(sm.report(store))
    assert run(study).simulations == 64
    assert "x7" not in (store / "zarr.json").read_text()

    for file in ("zarr.json", "study/zarr.json"):
        (store / file).write_text(damaged)
    before = files_of(store)
    with pytest.raises(sm.InputError, match="damaged"):
        run(study)
    assert files_of(store) == before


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
    root.write_text(root.read_text().replace('"shapmill_format": 2', '"shapmill_format": 3'))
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


def test_a_file_deleted_under_a_run_is_never_filled_in(tmp_path, monkeypatch):
    use_small_files(monkeypatch, rows=4)
    body = """
    if mask == 3 and not os.path.exists("mended"):
        time.sleep(1)
        os.remove("study.zarr/mask/c.0.0")
    """
    study = write_study(tmp_path, body=body)
    with pytest.raises(sm.RunError, match="damaged or replaced while in use"):
        run(study)
    (tmp_path / "mended").touch()
    assert values(run(study)) == pytest.approx(interacting_values(4))


def test_a_commit_that_fails_half_way_is_not_made_twice(tmp_path, monkeypatch):
    def put(lock, path, *arguments, real=WriterLock.put, **options):
        if path.match("study.zarr/values/zarr.json") and next(turns) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(lock, path, *arguments, **options)

    turns, study = (
        count(),
        write_study(tmp_path, n=8, returns="np.exp(mask % 7)", preamble="import numpy as np"),
    )
    monkeypatch.setattr(WriterLock, "put", put)
    with pytest.raises(sm.RunError, match="no space left"):
        run(study, tolerance=1e-6)
    assert run(study).simulations == 256 == xarray.open_zarr(tmp_path / "study.zarr").sizes["row"]


def test_files_do_not_depend_on_how_a_store_grew(tmp_path):
    def study(replicates):
        return sm.Study(lambda p, seed: p["a"] + seed % 7, {"a": 0}, {"a": 1}, None, replicates)

    for replicates in (1, 5, 2000):
        study(replicates).run(tmp_path / "grown.zarr", workers=0)
    study(2000).run(tmp_path / "fresh.zarr", workers=0)
    assert files_of(tmp_path / "grown.zarr").keys() == files_of(tmp_path / "fresh.zarr").keys()


def field(p):
    return {"y": p["a"], "field": np.arange(600_000).reshape(2, -1) * p["a"] + p["b"]}


def test_a_gridded_field_takes_one_file_a_simulation(tmp_path):
    study = sm.Study(field, {"a": 0, "b": 0}, {"a": 1, "b": 2})
    (found,) = study.run(store := tmp_path / "s.zarr", workers=0).decomposition.attributions[1:]
    assert np.array_equal(found.value.reshape(2, -1), [np.arange(600_000), np.full(600_000, 2)])
    assert len(list(store.glob("values/c.*"))) == 4 and (store / "zarr.json").stat().st_size < 2e4
    cell = xarray.open_zarr(store, chunks=None).sel(output="field[1, 299999]")
    assert cell["values"].values.tolist() == [
        [0, 599_999, 2, 600_001][m] for m in cell["mask"].values[:, 0]
    ]


def test_reuse_and_export_hold_a_block_of_rows_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr("shapmill.core.table.VALUES_A_BLOCK", 2**13)
    monkeypatch.setattr("shapmill.store.schema._MOST_FILE_VALUES", 2**15)
    study = write_study(
        tmp_path, n=10, returns="mask + np.arange(1000)", preamble="import numpy as np"
    )
    expected = values(run(study))
    export_table(study.with_suffix(".zarr"), tmp_path / "first.csv")  # which also imports all
    tracemalloc.start()
    try:
        found = run(study, store=tmp_path / "new.zarr", reuse=study.with_suffix(".zarr"))
        export_table(tmp_path / "new.zarr", tmp_path / "second.csv")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert values(found) == expected and peak < 0.6 * 8 * 1000 * 2**10
    table = pandas.read_csv(tmp_path / "second.csv")
    masks = table.iloc[:, :10].to_numpy() @ 2 ** np.arange(10)
    assert np.array_equal(table.filter(like="output["), masks[:, None] + np.arange(1000))
