"""A study that gains scenarios goes on in its store, and simulates only what is new."""

import json
import signal
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import xarray

import shapmill as sm
from shapmill.api.kinds import mixer_of
from shapmill.simulators.observation.readers import are_among
from shapmill.store.reader import read_store
from support.stores import assemble, files_of, run, state_of, use_small_files
from support.studies import most_reruns, shapmill, start, wait_until

MODEL = """
import json, os, time
from pathlib import Path
def value(p):
    return p["a"] + 10 * p["b"] * (1 + p["c"]) + 1000 * p["d"] * (p["a"] + 2) + p["t"]["x"] / 8
def simulate(p):
    with open(Path(__file__).with_name("calls.log"), "a") as log:
        log.write(json.dumps(p, sort_keys=True) + "\\n")
    time.sleep(float(os.environ.get("PAUSE", 0)))
    if p["a"] == 9 and not p["b"]:
        raise ValueError("no solution")
    return value(p) + (int(Path(p["file"]).read_text()) if p["file"] else 0)
"""
exec(MODEL, NAMES := {})
BASELINE = '[baseline]\na = 0\nb = 0\nc = 0\nd = 0\nfile = ""\nt = {x = 0, y = 0}\n'
TWO_SETS = "[counterfactual]\na = 1\nb = 1\nc = 1\n"
ONE, TWO = "[scenarios.one]\na = 1\nb = 1\nc = 1\n", "[scenarios.two]\na = 2\nb = 1\n"
NEW = "[scenarios.new]\nd = 1\nb = 1\na = 3\n"  # a new group, and a value that `one` has
DRAWS = "[draws.one]\nb = [1, 5]\n"


def write(folder, sets, top=""):
    folder.mkdir(exist_ok=True)
    if not (folder / "model.py").exists():
        (folder / "model.py").write_text(MODEL)
    simulator = '[simulator]\nfunction = "model.py:simulate"\n'
    (folder / "study.toml").write_text(top + "\n" + simulator + BASELINE + sets)
    return folder / "study.toml"


def take_calls(folder):
    called = Counter((folder / "calls.log").read_text().splitlines())
    (folder / "calls.log").write_text("")
    return called


def stored_calls(store):
    """The parameters of each row that returned, whose value must be the model's for them."""
    found = read_store(store)
    rows = found.table.rows(found.table.done)
    parameters = list(mixer_of(found.manifest).parameters(rows.tasks))
    assert not found.damaged
    assert rows.values[:, 0].tolist() == list(map(NAMES["value"], parameters))
    return Counter(json.dumps(each, sort_keys=True) for each in parameters)


def tables(result):
    return result.to_dict()["outputs"]


def groups(*lines):
    return "[groups]\n" + "\n".join(lines) + "\n"


GAINS = {
    "a third set": (TWO_SETS, ONE + NEW),
    "a scenario at the end": (ONE + TWO, ONE + TWO + NEW),
    "a scenario in front, and the others in a new order": (ONE + TWO, NEW + TWO + ONE),
    "a name for the baseline": (TWO_SETS, "[scenarios.then]\n" + NEW + ONE),
    "a member for a group": (
        ONE + TWO + groups('A = ["a"]', 'B = ["b", "c"]'),
        ONE + NEW + TWO + groups('B = ["b", "c"]', 'A = ["a", "d"]'),
    ),
    "the table around a group": (
        ONE + '"t.x" = 1\n' + TWO,
        ONE + '"t.x" = 1\n' + TWO + "[scenarios.new]\nt = {x = 2, y = 2}\n",
    ),
    "a scenario beside draws": (ONE + TWO + DRAWS, NEW + ONE + TWO + DRAWS),
}


@pytest.mark.parametrize(("before", "after"), GAINS.values(), ids=GAINS)
def test_only_what_is_new_is_simulated(tmp_path, capsys, monkeypatch, before, after):
    use_small_files(monkeypatch, rows=4)
    expected = run(write(tmp_path / "fresh", after))
    needed = stored_calls(tmp_path / "fresh/study.zarr")
    run(write(tmp_path, before))
    old, _ = stored_calls(store := tmp_path / "study.zarr"), take_calls(tmp_path)

    assert tables(run(write(tmp_path, after))) == tables(expected) == tables(sm.report(store))
    assert "The study has gained new." in capsys.readouterr().err
    assert stored_calls(store) == needed | old
    called, new = take_calls(tmp_path), needed - old
    assert called >= new and (called - new).total() <= most_reruns(new.total()) + 1
    assert np.array_equal(xarray.open_zarr(store)["mask"], read_store(store).table.tasks.masks)

    state = state_of(store)
    run(tmp_path / "study.toml")
    assert state_of(store) == state and "gained" not in capsys.readouterr().err


def test_a_comparison_is_gained(tmp_path, capsys):
    run(write(tmp_path, ONE + TWO))
    old, _ = stored_calls(store := tmp_path / "study.zarr"), take_calls(tmp_path)
    result = run(write(tmp_path, ONE + TWO, 'compare = "consecutive"'))
    assert "The study has gained one → two." in capsys.readouterr().err
    assert tables(result)["output"]["axes"][0]["labels"] == ["baseline → one", "one → two"]
    assert (stored_calls(store) - old).total() == 1 and take_calls(tmp_path).total() <= 3


def test_masks_grow_past_a_word_under_a_budget(tmp_path):
    def simulate(p):
        return sum(i * value for i, value in enumerate(p.values()))

    names = [f"x{i}" for i in range(40)]
    baseline, store = dict.fromkeys(names, 0), tmp_path / "s.zarr"
    sm.Study(simulate, baseline, dict.fromkeys(names, 1)).run(store, 0, budget=200)
    scenarios = {"few": {"x1": 2, "x2": 1}, "all": dict.fromkeys(names, 1)}
    before = read_store(store).table.done.sum()
    sm.Study(simulate, baseline, scenarios=scenarios).run(store, 0, budget=260)
    found = read_store(store)
    rows = found.table.rows(found.table.done)
    assert rows.tasks.masks.shape[1] == 2 and before < len(rows) <= 260
    assert [*map(simulate, mixer_of(found.manifest).parameters(rows.tasks))] == [*rows.values[:, 0]]


def test_failures_stay_with_their_parameters(tmp_path):
    failing = "[scenarios.one]\na = 9\nb = 1\n"
    assert run(write(tmp_path, failing + TWO)).failed == 1
    take_calls(tmp_path)
    [failure] = run(write(tmp_path, NEW + failing + TWO)).decomposition.failures
    assert failure.coalition == "a@one"
    assert not any('"a": 9, "b": 0' in call for call in take_calls(tmp_path))


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (ONE + TWO, ONE + TWO.replace("2", "4") + NEW, "two a was 2 and is now 4"),
        (TWO_SETS, ONE.replace("a = 1", "a = 4") + NEW, "were counterfactual and are now one"),
        (ONE + TWO + NEW, ONE + TWO, "were one, two, new and are now one, two"),
        (ONE + TWO + DRAWS, ONE + TWO + NEW + DRAWS.replace("5", "6"), "draw 2 of one b was 5"),
        (ONE + TWO, ONE + TWO + NEW + groups('A = ["a", "b"]', 'C = ["c", "d"]'), "the groups had"),
        (ONE + TWO + groups('A = ["a", "b"]', 'C = ["c"]'), ONE + TWO + NEW, "the groups had"),
    ],
)
def test_any_other_change_is_still_refused(tmp_path, before, after, message):
    run(write(tmp_path, before))
    files = files_of(tmp_path / "study.zarr")
    with pytest.raises(sm.InputError, match=message):
        run(write(tmp_path, after))
    assert files_of(tmp_path / "study.zarr") == files


def test_the_simulator_is_checked_as_ever(tmp_path):
    run(write(tmp_path, TWO_SETS))
    study, files = write(tmp_path, NEW + ONE), files_of(store := tmp_path / "study.zarr")
    (tmp_path / "model.py").write_text(MODEL.replace("10 *", "11 *"))
    with pytest.raises(sm.InputError, match=r"model\.py has changed"):
        run(study)
    assert files_of(store) == files
    with pytest.raises(sm.InputError, match="no longer gives the stored results"):
        run(study, accept_changes=True)
    assert stored_calls(store).total() == 8
    (tmp_path / "model.py").write_text(MODEL)
    assert run(study).simulations == stored_calls(store).total() == 14


def test_the_store_still_knows_which_coalitions_read_a_file(tmp_path):
    def readers():
        found = read_store(tmp_path / "study.zarr")
        return are_among(found.table.tasks.masks, found.manifest.readers["file data"]).tolist()

    (tmp_path / "data").write_text("0")
    reading = ONE + 'file = "data"\n'
    run(write(tmp_path, reading + TWO))
    before = readers()
    run(study := write(tmp_path, TWO + reading + NEW))
    assert readers()[: len(before)] == before and not all(before)
    (tmp_path / "data").write_text("7")
    result = run(study, store=tmp_path / "other.zarr", reuse=tmp_path / "study.zarr")
    assert tables(result) == tables(run(study, store=None))


def test_an_import_extends_the_store_too(tmp_path):
    expected = run(write(tmp_path / "fresh", NEW + ONE))
    shapmill("export", tmp_path / "fresh/study.zarr", table := tmp_path / "table.csv")
    run(write(tmp_path, TWO_SETS))
    study, store = write(tmp_path, NEW + ONE), tmp_path / "study.zarr"
    said = shapmill("import", table, "--store", store, "--study", study).stderr
    assert "has gained new" in said and "Added 6 simulations" in said
    assert stored_calls(store).total() == 14 and tables(sm.report(store)) == tables(expected)
    assert "No coalition is missing" in shapmill("next", store).stderr


def test_masks_from_an_earlier_extension_never_pass_for_the_present_ones(tmp_path):
    run(write(tmp_path, TWO_SETS))
    first = files_of(store := tmp_path / "study.zarr")
    for sets in (TWO + ONE, NEW + TWO + ONE):  # after which the files have their first names again
        run(write(tmp_path, sets))
    assemble(store, {name: content for name, content in first.items() if "mask" in str(name)})
    assert not read_store(store).table.done.any()


KILL_AT_EACH_RENAME = """
import itertools, os, shutil, signal, sys
import shapmill

study = shapmill.Study.from_file("study.toml")
for step in itertools.count():
    copy = shutil.copytree("study.zarr", f"killed/{step}.zarr")
    if not os.fork():
        renames = itertools.count()
        sys.addaudithook(
            lambda event, _: event == "os.rename"
            and next(renames) == step
            and os.kill(os.getpid(), signal.SIGKILL)
        )
        study.run(copy, workers=0)
        os._exit(0)
    if not os.wait()[1]:
        break
"""


def test_kill_9_at_any_step_loses_no_row_and_falsifies_none(tmp_path):
    run(write(tmp_path, TWO_SETS))
    old, study = stored_calls(tmp_path / "study.zarr"), write(tmp_path, NEW + ONE)
    subprocess.run([sys.executable, "-c", KILL_AT_EACH_RENAME], cwd=tmp_path, check=True)
    expected, widths = tables(run(study, store=None)), set()
    for store in (tmp_path / "killed").iterdir():
        widths.add(len(read_store(store).manifest.bits))
        assert stored_calls(store) >= old
        assert tables(run(study, store=store)) == expected and stored_calls(store).total() == 14
    assert widths == {3, 8}


def test_a_killed_command_resumes(tmp_path, monkeypatch):
    run(write(tmp_path, TWO_SETS))
    store, study = tmp_path / "study.zarr", write(tmp_path, NEW + TWO + ONE)
    monkeypatch.setenv("PAUSE", "0.2")
    with start("run", study, "--workers", 1) as process:
        wait_until(lambda: read_store(store).table.done.sum() > 9)
        process.send_signal(signal.SIGKILL)
    kept, _ = stored_calls(store), take_calls(tmp_path)
    monkeypatch.delenv("PAUSE")
    assert run(study).simulations == stored_calls(store).total() == 16 > kept.total()
    assert take_calls(tmp_path).total() <= 16 - kept.total() + most_reruns(8, 8) + 2
