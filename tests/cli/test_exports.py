"""What an export carries besides results: failures, diagnostics and the study behind it."""

import csv
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import shapmill as sm
from shapmill.api.exporting import export_table
from shapmill.api.reporting import read
from shapmill.api.rescue import save_rows
from shapmill.api.tables import import_table
from shapmill.core.tasks import Diagnostics, Failure, Rows, Status, Tasks
from support.studies import values

BASELINE = {"a": 0, "b": 0, "c": 0, "grid": list(range(500)), "file": "/home/ann/prices.csv"}
CHANGES = {"a": 1, "b": 1, "c": 1}
GROUPS = {"A": ["a"], "B": ["b", "c"]}


def model(p):
    return p["a"] + 2 * p["b"] + 4 * p["c"]


def noisy(p, seed):
    return model(p) + seed % 7


def fragile(p):
    if p["x0"] and p["x1"] and not p["x2"]:
        raise ValueError("no equilibrium; 1; =2 | 'x'")
    return sum((i + 1) * p[f"x{i}"] for i in range(6))


def study(simulate=model, baseline=BASELINE, changes=CHANGES, groups=GROUPS, **options):
    return sm.Study(simulate, baseline, changes, groups, **options)


def exported(store, suffix=".csv"):
    export_table(store, store.with_suffix(suffix))
    return store.with_suffix(suffix)


def run_and_export(study, store, **options):
    study.run(store, workers=0, **options)
    return exported(store)


def contents(store):
    return {file: file.read_bytes() for file in store.rglob("*") if file.is_file()}


def edit(path, change):
    with path.open(newline="") as file:
        rows = list(csv.reader(file))
    change(rows)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "copy.zarr"


@pytest.fixture
def store(tmp_path):
    """The baseline and A returned, B crashed, and A+B has not been run."""
    study().run(tmp_path / "whole.zarr", workers=0)
    accepted = {"started": "2020-01-01", "versions": {}, "accepted": ["/home/ann/m.py changed"]}
    tested = {"started": "2020-01-02", "versions": {}, "tested": ["m.py changed"]}
    manifest = replace(read(tmp_path / "whole.zarr").manifest, history=[accepted, tested])
    failure = Failure(Status.CRASH, "=cmd|x", "a line é ...\n" * 9000, ["w"], " -tail", {"b": 1})
    rows = Rows(
        Tasks.crossing([0, 1, 2], [0], 2),
        np.array([1, 1, 3], dtype=np.uint8),
        np.ones(3),
        np.array([[0], [1], [np.nan]]),
        {2: failure},
        {0: Diagnostics(("@slow; 1; 2",)), 1: Diagnostics(("a; 1;",), (("status", "=ok"),))},
    )
    save_rows(tmp_path / "s.zarr", manifest, rows)
    return tmp_path / "s.zarr"


def test_failures_give_the_same_report_again(tmp_path, copy):
    names = [f"x{i}" for i in range(6)]
    failing = sm.Study(fragile, dict.fromkeys(names, 0), dict.fromkeys(names, 1))
    import_table(run_and_export(failing, tmp_path / "f.zarr"), copy)
    before, after = (
        sm.report(s).to_dict() | {"provenance": 0} for s in (tmp_path / "f.zarr", copy)
    )
    assert before == after and after["failed"] == 8
    assert np.ptp(after["outputs"]["output"]["groups"]["x2"]["interval"]) > 10


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_details_and_history_survive(store, copy, suffix):
    assert [import_table(exported(store, suffix), copy) for _ in range(2)] == [3, 0]
    before, after = read(store), read(copy)
    assert after.table.failures == before.table.failures
    assert after.table.diagnostics == before.table.diagnostics
    kept = [(entry.get("accepted"), entry.get("tested")) for entry in after.manifest.history]
    assert kept == [(["m.py changed"], None), (None, ["m.py changed"]), (None, None)]
    assert exported(copy).read_text() == exported(store).read_text()


def test_an_export_suits_a_spreadsheet(store, copy):
    path = exported(store)
    frame = pd.read_csv(path)
    assert list(frame)[:5] == ["A", "B", "coalition", "output", "shapmill_status"]
    cells = [cell for cell in frame.to_numpy().ravel() if isinstance(cell, str)]
    assert all(len(cell) < 32_767 and cell[0] not in "=+-@" for cell in cells)
    assert "/home" not in path.read_text()
    frame[::-1].rename(columns={"shapmill_status": "Shapmill Status"}).to_csv(
        path, sep=";", decimal=","
    )
    import_table(path, copy, analysis=study().analysis)
    assert read(copy).table.failures == {0: read(store).table.failures[2]}


def test_a_result_outranks_a_failure(store, copy, tmp_path):
    whole, failing = exported(tmp_path / "whole.zarr"), exported(store)
    assert import_table(failing, tmp_path / "whole.zarr") == 0
    assert [import_table(path, copy) for path in (failing, whole)] == [3, 2]
    edit(failing, lambda rows: rows.extend(csv.reader(whole.read_text().splitlines()[1:])))
    assert import_table(failing, tmp_path / "pasted.zarr") == 4
    for name in ("whole", "copy", "pasted"):
        result = sm.report(tmp_path / f"{name}.zarr")
        assert (result.failed, values(result)) == (0, [1, 6])


def test_numbers_typed_into_a_failed_row_are_its_result(store, copy):
    edit(path := exported(store), lambda rows: rows[3].__setitem__(3, "6"))
    import_table(path, copy)
    assert (sm.report(copy).simulations, sm.report(copy).failed) == (3, 0)


def test_filling_a_blank_keeps_the_rows_warning(tmp_path, copy):
    (path := tmp_path / "t.csv").write_text(
        'A,y,z,shapmill_notes\n0,1,,"{""warnings"": [""w""], '
        '""study"": {""parameters"": {}, ""seed"": null, ""history"": []}}"\n1,2,3,\n'
    )
    import_table(path, copy)
    path.write_text("A,z\n0,5\n")
    assert (import_table(path, copy), sm.report(copy).to_dict()["warned"]) == (1, 1)


def test_a_store_of_nothing_but_failures(tmp_path, copy):
    with pytest.raises(sm.RunError):
        study(lambda p: 1 / 0).run(tmp_path / "f.zarr", workers=0)
    import_table(exported(tmp_path / "f.zarr"), copy)
    assert sm.report(copy).failed == sm.report(tmp_path / "f.zarr").failed > 0
    import_table(run_and_export(study(), tmp_path / "good.zarr"), copy)
    assert values(sm.report(copy)) == [1, 6]


def test_a_study_follows_a_table_with_failures(store, copy, tmp_path):
    path = exported(store)
    assert sm.Study(None, None, table=path).run(copy).failed == 1
    path.write_text(
        run_and_export(study(changes=CHANGES | {"a": 3}), tmp_path / "o.zarr").read_text()
    )
    assert values(sm.Study(None, None, table=path).run(copy)) == [3, 6]


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        ({"changes": CHANGES | {"c": 2}}, "counterfactual c (is 2 there and 1|was 1 and is now 2)"),
        ({"baseline": BASELINE | {"grid": [*range(499), 0]}}, "baseline grid"),
        ({"groups": {"A": ["a", "c"], "B": ["b"]}}, r'group A .*\["a", "c"\]'),
    ],
)
def test_another_studys_export_is_refused(store, copy, tmp_path, other, difference):
    theirs = run_and_export(study(**other), tmp_path / "theirs.zarr")
    import_table(exported(store), copy)
    (plain := tmp_path / "plain.csv").write_text("A,B,output\n1,1,7\n")
    import_table(plain, copy)
    for target in (store, copy):
        before = contents(target)
        with pytest.raises(sm.InputError, match=difference):
            import_table(theirs, target)
        assert contents(target) == before
    with pytest.raises(sm.InputError, match=difference):
        import_table(theirs, tmp_path / "new.zarr", analysis=study().analysis)
    assert not (tmp_path / "new.zarr").exists()
    with pytest.raises(sm.InputError, match=difference):
        study(**other).run(copy, workers=0)
    with pytest.raises(sm.InputError, match="another study"):
        import_table(exported(copy), tmp_path / "theirs.zarr")
    assert values(study().run(copy, workers=0, retry_failed=True)) == [1, 6]


def test_the_same_study_spelt_otherwise_is_not(store, copy):
    baseline = dict(reversed((BASELINE | {"a": 0.0, "grid": np.arange(500.0)}).items()))
    respelt = study(baseline=baseline, groups={"B": ["c", "b", "grid"], "A": ["a"]})
    assert import_table(exported(store), copy, analysis=respelt.analysis) == 3


def test_draws_may_be_added_but_not_changed(tmp_path, copy):
    def drawn(*draws):
        return study(draws={"counterfactual": {"a": draws}})

    path = run_and_export(drawn(2, 3), tmp_path / "d.zarr")
    with pytest.raises(sm.InputError, match="parameter draw 2 is"):
        import_table(path, copy, analysis=drawn(2, 4).analysis)
    assert import_table(path, copy, analysis=drawn(2, 3, 4).analysis) == 12


def test_a_seed_counts_where_the_simulator_takes_one(tmp_path, copy):
    seven, eight = (run_and_export(study(noisy), tmp_path / f"{n}.zarr", seed=n) for n in (7, 8))
    assert (import_table(seven, tmp_path / "7.zarr"), import_table(seven, copy)) == (0, 4)
    with pytest.raises(sm.InputError, match="the seed is 8 there and 7 here"):
        import_table(eight, copy)
    with pytest.raises(sm.InputError, match="the seed was 7 and is now 0"):
        study(noisy).run(copy, workers=0, seed=0)
    study().run(tmp_path / "0.zarr", workers=0)
    assert (
        import_table(run_and_export(study(), tmp_path / "9.zarr", seed=9), tmp_path / "0.zarr") == 0
    )


@pytest.mark.parametrize(
    ("row", "column", "cell", "message"),
    [
        (3, 4, "crahs", "Row 4, column 'shapmill_status' holds 'crahs'.*Did you mean 'crash'"),
        (3, 5, "", "Row 4, column 'shapmill_notes' is not as shapmill wrote it"),
        (1, 5, "", "lost the study's parameter values"),
        *(
            (2, 5, cell, "Row 3, column 'shapmill_notes' is not as shapmill wrote it")
            for cell in (
                *('{"warnings": ["cut', "[1]", "7", '{"warnings": "w"}', '{"texts": {"a": 1}}'),
                *('{"study": {}}', '{"study": {"parameters": {}, "seed": 1, "history": [{}]}}'),
            )
        ),
    ],
)
def test_a_spoilt_cell_is_named(store, copy, row, column, cell, message):
    edit(path := exported(store), lambda rows: rows[row].__setitem__(column, cell))
    with pytest.raises(sm.InputError, match=message):
        import_table(path, copy)
    assert not copy.exists()
