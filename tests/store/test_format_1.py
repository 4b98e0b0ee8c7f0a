"""Stores as format 1 wrote them, with their studies. The archive must never be regenerated."""

import json
import random
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray
import zarr

import shapmill as sm
from shapmill.api.loading import load_study
from shapmill.core.mixer import simulation_seed
from shapmill.store.writer import StoreWriter
from support.stores import state_of
from support.studies import values

ARCHIVE = Path(__file__).with_name("format-1.zip")
# a + 2 b + 6 a b c, from 0 to 1
PLAIN = np.array([3, 4, 2])
NOISE = np.mean([random.Random(simulation_seed(7, draw)).uniform(0.5, 1.5) for draw in range(3)])
STORES = {
    "exact": (8, PLAIN, {}),
    "command": (8, PLAIN, {}),
    "draws": (24, PLAIN, {}),
    "replicates": (24, PLAIN * NOISE, {"seed": 7}),
    "nested": (8, [6, 2.5, 3.5, 3], {}),
    "scenarios": (10, [[3, 1], [4, 6], [2, 0]], {}),
    "budget": (160, range(70), {"budget": 160}),
}


@pytest.fixture
def folder(tmp_path):
    zipfile.ZipFile(ARCHIVE).extractall(tmp_path)
    return tmp_path


def resumed(folder, name, store=None, **options):
    study = load_study(folder / f"{name}.toml")
    return study.run(folder / f"{store or name}.zarr", workers=0, **options)


@pytest.mark.parametrize("name", STORES)
def test_a_study_opens_whole_and_resumes_with_nothing_to_run(folder, name):
    rows, expected, options = STORES[name]
    before = xarray.open_zarr(folder / f"{name}.zarr").load()
    for result in (sm.report(folder / f"{name}.zarr"), resumed(folder, name, **options)):
        assert (result.simulations, result.failed) == (rows, 0)
        assert np.array(values(result)) == pytest.approx(np.array(expected), rel=1e-3, abs=1e-3)
    migrated = xarray.open_zarr(folder / f"{name}.zarr").load()
    assert migrated.attrs["shapmill_format"] == 2
    assert migrated.drop_vars("output_utf8").equals(before) and before.sizes["row"] == rows


def test_a_study_may_have_gained_a_scenario(folder):
    study = folder / "scenarios.toml"
    study.write_text(study.read_text() + "\n[scenarios.added]\na = 5\n")
    extended, fresh = resumed(folder, "scenarios"), resumed(folder, "scenarios", store="fresh")
    assert values(extended) == values(fresh) and extended.simulations == fresh.simulations > 10


def test_failures_and_a_widened_output_are_whole(folder):
    result = sm.report(folder / "failures.zarr")
    assert (result.simulations, result.failed) == (6, 2)
    assert {each.coalition for each in result.decomposition.failures} == {"a", "a+c"}
    assert "no equilibrium" in result.decomposition.failures[0].failure.traceback
    assert result.to_dict()["outputs"]["path"]["counterfactual"] == [1, 1]
    assert resumed(folder, "failures").simulations == 6


def test_a_table_keeps_its_assumptions(folder):
    for result in (sm.report(folder / "table.zarr"), resumed(folder, "table")):
        groups = result.to_dict()["outputs"]["output"]["groups"]
        assert groups["c"]["bounds"] == pytest.approx([0, 47 / 6])


def test_effects_open_and_extend_with_the_same_points(folder):
    assert values(sm.report(folder / "effects.zarr")) == pytest.approx([1, 4], rel=0.02)
    result = resumed(folder, "effects", budget=512)
    assert result.simulations == 512 - 8  # the reruns take a round's place
    assert values(result) == pytest.approx([1, 4], rel=0.02)


def test_a_prediction_opens(folder):
    result = sm.report(folder / "prediction.zarr")
    assert result.decomposition.kind == "prediction" and values(result, "prediction") == [2, 6]


def test_reading_or_a_refused_run_migrates_nothing(folder):
    before = state_of(folder)
    for store in folder.glob("*.zarr"):
        found = sm.report(store).to_dict()
        assert "damaged" not in str(found) and found == sm.report(ARCHIVE / store.name).to_dict()
    resumed(folder, "exact", store="new", reuse=folder / "exact.zarr")
    with pytest.raises(sm.InputError, match="The store is untouched"):
        resumed(folder, "replicates", seed=8)
    assert before.items() <= state_of(folder).items()


KILL_AT_EACH_RENAME = """
import itertools, os, shutil, signal, sys
from pathlib import Path
from shapmill.store.writer import StoreWriter

for step in itertools.count():
    copy = Path(shutil.copytree(sys.argv[1], f"{sys.argv[2]}/{step}.zarr"))
    if not os.fork():
        renames = itertools.count()
        sys.addaudithook(
            lambda event, _: event == "os.rename"
            and next(renames) == step
            and os.kill(os.getpid(), signal.SIGKILL)
        )
        with StoreWriter(copy, None) as writer:
            writer.mend()
            os._exit(0)
    if not os.wait()[1]:
        break
"""


def test_migration_is_whole_or_undone_after_kill_9_at_any_step(folder):
    def opened(store):
        found = sm.report(store).to_dict()
        return found, xarray.open_zarr(store, chunks=None)[["mask", "status", "values"]].load()

    report, arrays = opened(folder / "failures.zarr")
    command = [
        sys.executable,
        "-c",
        KILL_AT_EACH_RENAME,
        folder / "failures.zarr",
        folder / "killed",
    ]
    subprocess.run(command, check=True)
    formats, listings = [], set()
    for store in (folder / "killed").iterdir():
        formats.append(
            json.loads((store / "zarr.json").read_text())["attributes"]["shapmill_format"]
        )
        found = opened(store)
        assert found[0] == report and found[1].equals(arrays)
        with StoreWriter(store, None) as writer:
            writer.mend()
            assert sm.report(store).to_dict() == report
        listings.add(frozenset(state_of(store)))
    assert min(formats.count(1), formats.count(2)) > 10 and len(listings) == 1


@pytest.mark.parametrize(
    ("name", "array", "first", "padding"),
    [
        ("exact", "mask", 5, 0),
        ("exact", "mask", 7, 0),
        ("exact", "values", 7, np.nan),
        ("exact", "status", 4, 0),
        ("replicates", "draw", 20, 0),
        ("replicates", "values", 18, np.nan),
    ],
)
def test_a_chunk_from_an_earlier_moment_is_noticed(folder, name, array, first, padding):
    rows, expected, options = STORES[name]
    zarr.open_array(folder / f"{name}.zarr" / array, mode="r+")[first:] = padding
    partial = sm.report(folder / f"{name}.zarr")
    assert partial.simulations <= first and ("damaged" in str(partial) or array == "status")
    result = resumed(folder, name, **options)
    assert result.simulations == rows and values(result) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "rows", "columns"),
    [("exact", [3, 7], [0]), ("replicates", range(14, 24), [0]), ("failures", [6, 7], [1, 2])],
)
def test_a_simulator_that_returns_nan_is_not_taken_for_damage(folder, name, rows, columns):
    before = sm.report(folder / f"{name}.zarr").simulations
    array = zarr.open_array(folder / f"{name}.zarr/values", mode="r+")
    array.with_config({"write_empty_chunks": True}).oindex[list(rows), columns] = np.nan
    result = sm.report(folder / f"{name}.zarr")
    assert result.simulations == before and "damaged" not in str(result)


def test_migration_leaves_the_authors_folder_behind(folder):
    def texts():
        store = folder / "failures.zarr"
        return (store / "study/zarr.json").read_text(), *xarray.open_zarr(store)["failures"].values

    records = zarr.open_array(folder / "failures.zarr/failures", mode="r+")
    records[:] = [re.sub(r'"/\S*/model', '"/study/model', text) for text in records[:]]
    assert all("/study" in text for text in texts())
    resumed(folder, "failures")
    assert not any("/study" in text for text in texts())
