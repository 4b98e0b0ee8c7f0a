"""A report works out only what it shows, and only once."""

import pickle
import shutil
import stat
import subprocess
import sys

import pytest

import shapmill
from shapmill.estimators.gaussian_process import fitting
from support.smooth import curved, study


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "shapmill"


@pytest.fixture
def store(tmp_path, cache):
    two = study(lambda x, _: {"y": curved(x), "z": curved(x[::-1])}, 8)
    two.run(tmp_path / "s.zarr", workers=0, budget=50)
    shutil.rmtree(cache)
    return tmp_path / "s.zarr"


@pytest.fixture
def fits(monkeypatch):
    made, fit = [], fitting.fit
    monkeypatch.setattr(fitting, "fit", lambda *given: made.append(given) or fit(*given))
    return made


def test_only_the_outputs_and_figures_that_are_shown_are_fitted(store, fits):
    alone = shapmill.report(store, output="z")
    assert "z (partial" in str(alone) and len(fits) == 1
    assert alone.to_dict()["outputs"] == {"z": shapmill.report(store).to_dict()["outputs"]["z"]}


def test_no_estimate_fits_nothing(store, fits):
    assert "Too few coalitions" in shapmill.report(store, estimate=False).render(detail=True)
    assert not fits


def test_a_second_report_neither_fits_nor_loads_scipy(store, cache):
    before = shapmill.report(store).render("json")
    code = f"import sys, shapmill; print(shapmill.report({str(store)!r}).render('json'), end='')"
    command = [sys.executable, "-c", f"{code}; sys.exit('scipy' in sys.modules)"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == before
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700


def test_other_rules_or_more_rows_are_fitted_anew(store, fits):
    shapmill.report(store, output="y")
    shapmill.report(store, output="y", after={"x1": ["x0"]})
    shapmill.report(store, output="y", after={"x0": ["x1"]})
    assert len(fits) == 3
    two = study(lambda x, _: {"y": curved(x), "z": curved(x[::-1])}, 8)
    two.run(store, workers=0, budget=60, accept_changes=True)
    assert len(fits) == 5


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-99], lambda data: data[:200] + b"?" + data[201:]],
)
def test_a_damaged_cache_costs_only_time(store, cache, damage):
    before = str(shapmill.report(store))
    for file in cache.iterdir():
        file.write_bytes(damage(file.read_bytes()))
    assert str(shapmill.report(store)) == before


def test_a_cache_that_cannot_be_made_costs_only_time(store, cache):
    cache.touch()
    assert "y (partial: estimated)" in str(shapmill.report(store))


def test_a_result_outlives_its_store_and_pickles(store):
    expected, result = shapmill.report(store).to_dict(), shapmill.report(store)
    shutil.rmtree(store)
    assert pickle.loads(pickle.dumps(result)).to_dict() == expected
