"""Stores as format 1 wrote them, with their studies. The archive must never be regenerated."""

import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray

import shapmill as sm
from shapmill.api.loading import load_study
from shapmill.core.mixer import simulation_seed
from support.studies import values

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
    zipfile.ZipFile(Path(__file__).with_name("format-1.zip")).extractall(tmp_path)
    return tmp_path


def resumed(folder, name, **options):
    return load_study(folder / f"{name}.toml").run(folder / f"{name}.zarr", workers=0, **options)


@pytest.mark.parametrize("name", STORES)
def test_a_study_opens_whole_and_resumes_with_nothing_to_run(folder, name):
    rows, expected, options = STORES[name]
    for result in (sm.report(folder / f"{name}.zarr"), resumed(folder, name, **options)):
        assert (result.simulations, result.failed) == (rows, 0)
        assert np.array(values(result)) == pytest.approx(np.array(expected), rel=1e-3, abs=1e-3)
    assert xarray.open_zarr(folder / f"{name}.zarr").load().sizes["row"] == rows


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
