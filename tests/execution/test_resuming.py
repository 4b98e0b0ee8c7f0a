"""What counts as a change to a study, and what does not."""

import shutil

import numpy as np
import pytest

import shapmill as sm
from shapmill.store.reader import read_store
from support.studies import assert_ran, calls, most_reruns, shapmill, values, write_study

GROUPS = '[groups]\nA = ["x0", "x1"]\nB = ["x2"]\nC = ["x3"]'
COALITIONS = [mask for mask in range(16) if mask & 0b11 in (0, 0b11)]
BODY = """
import importlib, lazy
importlib.import_module("dyna" + "mic")
Path("prices.csv").read_text()
"""


def run(study, **options):
    return sm.Study.from_file(study).run(study.with_suffix(".zarr"), **{"workers": 0} | options)


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


@pytest.fixture
def finished(tmp_path):
    study = write_study(
        tmp_path / "study",
        body=BODY + "seed",
        preamble="import helpers",
        simulator='data = ["prices.csv"]\ntimeout = "1h"',
        extra=GROUPS,
    )
    for name in ("helpers", "deeper", "lazy", "dynamic", "unrelated"):
        (study.parent / f"{name}.py").write_text(
            "import deeper\nX = 1" if name == "helpers" else "X = 1"
        )
    (study.parent / "prices.csv").write_text("X = 1")
    run(study)
    return study


@pytest.mark.parametrize(
    ("file", "old", "new", "told"),
    [
        ("study.toml", "x1 = 0", "x1 = 1e-9", "baseline x1 was 0 and is now 1e-09"),
        ("study.toml", "x3 = 1", "x3 = 2", "counterfactual x3 was 1 and is now 2"),
        ("study.toml", "[baseline]", "[baseline]\nz = 5", "z was nothing and is now 5"),
        ("study.toml", '"x1"]\nB = [', ']\nB = ["x1", ', r"now have A = \[x0\]"),
        ("study.toml", 'B = ["x2"]\nC = ["x3"]', 'C = ["x3"]\nB = ["x2"]', "groups"),
        ("model.py", "3 * x[0]", "4 * x[0]", "model.py has changed"),
        *((file, "X = 1", "X = 2", f"{file} has changed") for file in ("helpers.py", "deeper.py")),
        *((file, "X = 1", "X = 2", f"{file} has changed") for file in ("lazy.py", "dynamic.py")),
        ("prices.csv", "X = 1", "X = 2", "prices.csv has changed"),
    ],
)
def test_a_change_is_refused_and_undoing_it_resumes(finished, file, old, new, told):
    original, before = (finished.parent / file).read_text(), calls(finished.parent)
    edit(finished.parent / file, old, new)
    with pytest.raises(sm.InputError, match=told) as refusal:
        run(finished)
    assert "--store" in str(refusal.value)
    (finished.parent / file).write_text(original)
    assert calls(finished.parent) == before
    assert run(finished).simulations == 8
    assert_ran(calls(finished.parent), before, most_reruns(0))


def test_limits_assumptions_names_and_location_are_no_change(finished, tmp_path):
    edit(finished, '"1h"', '"2h"')
    edit(finished, "A = ", "Renamed = ")
    edit(finished, "[groups]", '[assume]\nmonotone = "increasing"\n[groups]')
    edit(finished.parent / "unrelated.py", "1", "2")
    moved = shutil.move(finished.parent, tmp_path / "moved") / "study.toml"

    result = run(moved, workers=2)

    assert_ran(calls(moved.parent), COALITIONS, most_reruns(8, 0))
    assert list(result.to_dict()["outputs"]["output"]["groups"]) == ["Renamed", "B", "C"]
    assert list(read_groups(moved)) == ["Renamed", "B", "C"]
    assert shapmill("replay", moved.with_suffix(".zarr"), "B").stdout.strip() == "3"


def read_groups(study):
    import xarray

    return xarray.open_zarr(study.with_suffix(".zarr")).attrs["groups"]


def test_another_seed_is_a_change_only_to_a_simulator_that_takes_one(finished, tmp_path):
    with pytest.raises(sm.InputError, match="seed was 0 and is now 1"):
        run(finished, seed=1)
    plain = write_study(tmp_path / "plain")
    run(plain)
    assert run(plain, seed=1).simulations == 16
    assert_ran(calls(plain.parent), range(16), most_reruns(16, 0))


def test_comments_docstrings_and_line_ends_are_no_change(finished):
    (finished.parent / "helpers.py").write_bytes(b'"""Help."""\r\nimport deeper\r\nX = 1  # one')
    assert run(finished).to_dict()["notes"] == []
    assert_ran(calls(finished.parent), COALITIONS, most_reruns(8, 0))


def test_an_accepted_change_is_tested_keeps_results_and_is_recorded(finished):
    before = calls(finished.parent)
    edit(finished.parent / "helpers.py", "X = 1", "X = 2")
    assert run(finished, accept_changes=True).to_dict()["notes"] == []
    assert calls(finished.parent) > before
    assert_ran(calls(finished.parent), before, reruns=4)  # cheap, so mixes are tried too
    history = read_store(finished.with_suffix(".zarr")).manifest.history
    assert history[-1]["tested"] == ["the file helpers.py has changed"]
    assert run(finished).simulations == 8
    assert_ran(calls(finished.parent), COALITIONS, most_reruns(8, 0) + 4)

    edit(finished.parent / "model.py", "3 * x[0]", "4 * x[0]")
    with pytest.raises(sm.InputError, match="no longer gives the stored results"):
        run(finished, accept_changes=True)


def test_an_edit_during_a_run_never_reaches_the_store(tmp_path):
    body = """
    if mask == 1:
        Path("helpers.py").write_text("X = 1000")
        os._exit(1)
    """
    study = write_study(tmp_path, body=body, preamble="import helpers", returns="helpers.X")
    (tmp_path / "helpers.py").write_text("X = 1")
    with pytest.raises(sm.RunError, match=r"changed during the run: the file helpers\.py"):
        run(study, workers=1)
    table = read_store(study.with_suffix(".zarr")).table
    assert set(table.rows(table.done).values.ravel()) == {1}


def test_a_closure_may_keep_a_cache_but_not_change_its_constants(tmp_path):
    def study(weights):
        def simulate(params):
            seen.append(params)
            return weights @ [params["a"], params["b"]]

        return sm.Study(simulate, {"a": 0, "b": 0}, {"a": 1, "b": 1})

    seen = []
    for _ in range(2):
        assert values(study(np.array([1.0, 2.0])).run(tmp_path / "s.zarr", workers=0)) == [1, 2]
    assert 4 <= len(seen) <= 4 + most_reruns(4, 0)
    with pytest.raises(sm.InputError, match="variable weights has changed"):
        study(np.array([1.0, 3.0])).run(tmp_path / "s.zarr", workers=0)


def test_a_quick_edit_of_the_same_length_is_not_hidden_by_cached_bytecode(tmp_path):
    for weight in (2, 3):
        study = write_study(tmp_path, n=3, returns=f"{weight} * sum(x)")
        assert values(sm.Study.from_file(study).run(workers=0)) == pytest.approx([weight] * 3)
