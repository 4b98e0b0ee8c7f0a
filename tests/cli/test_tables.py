"""Tables on their way into a store and out of one."""

import json

import pytest

import shapmill as sm
from shapmill.api.exporting import export_table
from shapmill.api.options import Options
from shapmill.api.suggesting import next_coalitions
from shapmill.api.tables import import_table
from shapmill.core.errors import InputError
from support.studies import shapmill, values

FULL = "A,B,y\n0,0,1\n1,0,2\n0,1,4\n1,1,7\n"  # with the values 2 and 4


@pytest.fixture
def store(tmp_path):
    return tmp_path / "study.zarr"


@pytest.fixture
def run(tmp_path, store):
    """Saves the table of a study, and runs it."""
    study = tmp_path / "study.toml"
    study.write_text('table = "source.csv"\ngroups = ["A", "B"]\n')

    def run(text):
        (tmp_path / "source.csv").write_text(text)
        return sm.Study.from_file(study).run(store).to_dict()

    return run


@pytest.fixture
def add(tmp_path, store):
    def add(text):
        (tmp_path / "added.csv").write_text(text)
        return import_table(tmp_path / "added.csv", store, ["A", "B"])

    return add


def test_a_study_follows_every_edit_of_its_table(run, store):
    run("A,B,y\n0,0,1\n1,0,4\n1,1,7\n")
    relabelled = run("A,B,y\n0,0,1\n0,1,4\n1,1,7\n")
    assert (relabelled["simulations"], relabelled["outputs"]["y"]["status"]) == (3, "partial")
    assert values(run(FULL), "y") == pytest.approx([2, 4])
    assert values(run(FULL.replace("7", "9")), "y") == pytest.approx([3, 5])
    run("A,B,z,y\n0,0,0,1\n1,0,5,2\n0,1,1,4\n1,1,6,7\n")
    assert values(sm.report(store), "z") == pytest.approx([5, 1])
    run("A,B,replicate,y\n0,0,7,1\n0,0,8,2\n")
    assert values(run(FULL), "y") == pytest.approx([2, 4])


@pytest.mark.parametrize("added", ["A,B,y\n0,1,4\n", "A,B,y,z\n1,0,2,3\n"], ids=["row", "blank"])
def test_an_edit_never_costs_what_was_imported_separately(run, add, store, added):
    run("A,B,y,z\n0,0,1,1\n1,0,2,\n1,1,7,8\n")
    add(added)
    before = sm.report(store).to_dict()["outputs"]
    assert run("A;B;y;z\n1;1;7;8\n0;0;1.0;1\n1;0;2;\n")["outputs"] == before
    with pytest.raises(InputError, match=r"source\.csv was edited"):
        run("A,B,y,z\n0,0,1,1\n1,1,7,8\n")
    assert sm.report(store).to_dict()["outputs"] == before


def test_an_edit_never_costs_a_simulation(run, store):
    study = sm.Study(lambda p: {"y": 1 + p["A"] + 3 * p["B"]}, {"A": 0, "B": 0}, {"A": 1, "B": 1})
    study.run(store, workers=0)
    run("A,B,y\n0,0,1\n1,0,2\n0,1,4\n1,1,5\n")
    with pytest.raises(InputError, match="was edited"):
        run(FULL)
    assert values(sm.report(store), "y") == pytest.approx([1, 3])


def test_a_blank_is_suggested_and_then_filled(add, store, tmp_path):
    add("A,B,y,z\n0,0,1,0\n1,0,2,\n0,1,,1\n1,1,7,6\n")
    assert shapmill("next", store).stdout == "A (lacks z)\nB (lacks y)\n"
    assert add("A,B,z\n1,0,5\n") == 1
    assert [each.coalition for each in next_coalitions(store, 9, Options())] == ["B"]
    with pytest.raises(InputError, match=r"z is 5\.0 in one and 6\.0"):
        add("A,B,z\n1,0,6\n")
    assert (add(FULL), add(FULL), next_coalitions(store, 9, Options())) == (1, 0, [])
    report = sm.report(store).to_dict()
    assert [*values(report, "y"), *values(report, "z")] == pytest.approx([2, 4, 5, 1])
    assert report["simulations"] == export_table(store, tmp_path / "out.csv") == 4


def test_a_simulators_nan_is_not_suggested(store):
    sm.Study(lambda p: [1, float("nan")][p["A"]], {"A": 0}, {"A": 1}).run(store, workers=0)
    assert next_coalitions(store, 9, Options()) == []


def interacting(p):
    return p["A"] + 3 * p["B"] + 2 * p["A"] * p["B"]


@pytest.fixture
def with_idle_group():
    groups = {"Idle": ["E"], "First": ["A"], "Second": ["B"]}
    return sm.Study(interacting, {"E": 5, "A": 0, "B": 0}, {"A": 1, "B": 1}, groups)


def test_an_export_with_a_group_that_changes_nothing_imports_alike(with_idle_group, store):
    with_idle_group.run(store, workers=0)
    table, copy = store.with_name("out.csv"), store.with_name("copy.zarr")
    export_table(store, table)
    assert (import_table(table, copy), import_table(table, store)) == (4, 0)
    assert values(sm.report(copy)) == pytest.approx([2, 4])


def test_a_group_that_changes_nothing_needs_no_parameter_column(with_idle_group, store):
    (table := store.with_name("in.csv")).write_text(FULL)
    import_table(table, store, analysis=with_idle_group.analysis)
    groups = sm.report(store).to_dict()["outputs"]["y"]["groups"]
    assert [groups[name]["value"] for name in ("First", "Second")] == pytest.approx([2, 4])


@pytest.mark.parametrize(
    ("rest", "lacking"),
    [
        ("[scenarios.one]\nA = 1\nB = 1\n[scenarios.two]\nA = 1\nB = 2\nC = 1", "scenarios"),
        (
            '[counterfactual]\nA = 1\nB = 1\nC = 1\n[groups]\nC = ["C"]\nN.A = ["A"]\nN.B = ["B"]',
            "nested groups",
        ),
    ],
)
def test_an_export_says_when_it_needs_its_study(store, tmp_path, capsys, rest, lacking):
    (tmp_path / "model.py").write_text("def f(p): return (1 + p['A']) * p['B'] * (2 + p['C'])")
    (path := tmp_path / "study.toml").write_text(
        f'[simulator]\nfunction = "model.py:f"\n[baseline]\nA = 0\nB = 0\nC = 0\n{rest}'
    )
    study, table, copy = sm.Study.from_file(path), tmp_path / "out.csv", tmp_path / "copy.zarr"
    original = study.run(store, workers=0).to_dict()["outputs"]
    export_table(store, table)
    assert f"{lacking}. For the same report, import it with --study" in capsys.readouterr().err
    import_table(table, copy, analysis=study.analysis)
    assert json.dumps(sm.report(copy).to_dict()["outputs"]) == json.dumps(original)
