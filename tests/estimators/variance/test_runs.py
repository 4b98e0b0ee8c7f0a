import json
import sys

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import shapmill
from estimators.variance.closed_forms import (
    ISHIGAMI_EFFECTS,
    ISHIGAMI_INPUTS,
    figures,
    g_function,
    ishigami,
    named,
    run,
)
from shapmill.cli.main import main
from support.studies import assert_ran, most_reruns

MODEL = """\
from pathlib import Path
def simulate(x):
    here = Path(__file__).parent
    with open(here / "calls.log", "a") as log:
        log.write(f"{x}\\n")
    if x["a"] > 0.9 and (here / "broken").exists():
        raise ValueError(f"a is {x['a']}")
    return x["a"] + x["slope"] * x["b"]
"""
STUDY = """\
[simulator]
function = "model.py:simulate"
[inputs]
a = { distribution = "uniform", low = 0, high = 1 }
b = { distribution = "uniform", loc = 5 }
[fixed]
slope = 2
"""
ROUND = 8  # simulations of STUDY. A budget gives up a whole round to make room for reruns.


@pytest.fixture
def study(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


@pytest.fixture
def command(capsys):
    def command(*arguments, expect=0):
        assert main(list(map(str, arguments))) == expect, capsys.readouterr()
        return "".join(capsys.readouterr())

    return command


def calls(study):
    return study.with_name("calls.log").read_text().splitlines()


def go(study, store="study.zarr", **options):
    return shapmill.Effects.from_file(study).run(study.parent / store, **{"workers": 0} | options)


def test_extending_repeats_nothing_and_gives_a_fresh_runs_answer(study):
    assert go(study, budget=100).simulations == 96 and len(calls(study)) <= 100
    extended, called = go(study, budget=400).to_dict(), calls(study)
    assert len(set(called)) == extended["simulations"] == 400 - ROUND
    assert len(called) <= min(400, len(set(called)) + most_reruns(96, 296))
    assert go(study, budget=200).simulations == 400 - ROUND and calls(study) == called
    assert extended["outputs"] == shapmill.report(study.with_suffix(".zarr")).to_dict()["outputs"]
    assert (
        extended["outputs"] == go(study, "other.zarr", budget=400, workers=2).to_dict()["outputs"]
    )


def test_reuse_takes_only_the_same_points(study):
    first = go(study, budget=64).simulations
    result = go(study, "other.zarr", budget=128, reuse=study.with_suffix(".zarr"))
    assert len(set(calls(study))) == result.simulations == 128 - ROUND
    assert len(calls(study)) <= 128 - ROUND + most_reruns(first, result.simulations - first)
    with pytest.raises(shapmill.InputError, match="seed was 0"):
        go(study, "third.zarr", budget=128, seed=1, reuse=study.with_suffix(".zarr"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("high = 1", "high = 1.0001", r"a was uniform\(loc=0, scale=1\)"),
        ("slope = 2", "slope = 3", "fixed slope was 2"),
        ("[fixed]", "[correlation]\na.b = 0.5\n[fixed]", "correlation of a and b was 0"),
        ("[fixed]", '[groups]\nboth = ["a", "b"]\n[fixed]', "the groups were"),
    ],
)
def test_a_changed_study_is_not_mixed_in(study, old, new, message):
    go(study, budget=64)
    study.write_text(STUDY.replace(old, new))
    with pytest.raises(shapmill.InputError, match=message):
        go(study, budget=128)


def test_a_tolerance_ends_the_run_when_it_is_met(tmp_path):
    f, inputs, _ = g_function([0, 0, 1, 3])
    store = tmp_path / "study.zarr"
    loose, again, tight = (run(f, inputs, None, store, tolerance=t) for t in (0.03, 0.03, 0.008))
    assert loose.simulations == again.simulations < tight.simulations
    for result, tolerance in ((loose, 0.03), (tight, 0.008)):
        assert (
            0.1 * tolerance
            < np.ptp(figures(result, "share_interval"), axis=1).max() / 2
            < tolerance
        )
    capped = run(f, inputs, 500, tolerance=1e-6)
    assert capped.simulations == 500 - 10  # a round
    assert "tolerance of 1e-06 is not met" in str(capped)


def test_failures_withhold_the_answer_until_they_are_rerun(study, command):
    study.with_name("broken").touch()
    store, start = study.with_suffix(".zarr"), ("run", study, "--workers", 0, "--budget", 400)
    assert "gather where a is high" in " ".join(command(*start, expect=1).split())
    result = shapmill.report(store)
    assert figures(result) == [None, None]
    assert 30 < result.failed == 400 - ROUND - result.simulations
    assert len(calls(study)) <= 400 - ROUND + most_reruns(400)
    first = result.to_dict()["failures"][0]
    assert first["message"] in command("status", store)
    replay = ("replay", store, first["coalition"], "--draw", first["draw"])
    assert first["message"] in command(*replay, expect=1)
    study.with_name("broken").unlink()
    before = calls(study)
    command(*start, "--retry-failed")
    assert_ran(calls(study), before, result.failed + most_reruns(result.failed))
    assert len(calls(study)) <= 400 + 3 + result.failed  # and the replay and two reruns
    assert figures(shapmill.report(store)) == approx([0.2, 0.8], abs=1e-3)


def test_undefined_and_constant_outputs_leave_the_others_alone():
    def f(x):
        y = ishigami(x)
        return {"y": y, "holed": np.where(x["x2"] < -3, np.nan, y), "flat": 0 * y + 3}

    result = run(f, ISHIGAMI_INPUTS, 2048)
    assert figures(result, output="y") == approx(ISHIGAMI_EFFECTS, abs=1e-3)
    assert figures(result, "value", "holed") == figures(result, output="flat") == [None] * 3
    outputs = result.to_dict()["outputs"]
    assert "returned NaN" in outputs["holed"]["notes"][0]
    assert "x2 is low" in outputs["holed"]["notes"][1]
    assert "flat is constant" in outputs["flat"]["notes"][0]


@pytest.mark.parametrize("tolerance", [None, 0.01])
def test_a_constant_output_is_an_error(tolerance):
    with pytest.raises(shapmill.InputError, match="The output is constant"):
        run(
            lambda x: np.sin(x["x1"]) ** 2 + np.cos(x["x1"]) ** 2,
            ISHIGAMI_INPUTS,
            None,
            tolerance=tolerance,
        )


def test_an_infinite_variance_is_flagged_and_meets_no_tolerance():
    result = run(lambda x: x["x0"], named([stats.cauchy()]), 1000, seed=1, tolerance=0.9)
    assert "most of its variance in a few" in result.to_dict()["outputs"]["output"]["notes"][0]
    assert result.simulations == 1000 - 4  # a round


def test_a_rare_value_that_was_never_drawn_meets_no_tolerance():
    inputs = named([stats.bernoulli(0.001), stats.norm()])
    early, late = (
        run(lambda x: 1000 * x["x0"] + x["x1"], inputs, budget, tolerance=0.01)
        for budget in (256, 40_000)
    )
    assert "No draw has varied x0" in str(early)
    assert "is not met" in str(early)
    assert figures(late) == approx([0.999, 0.001], abs=0.01)


def test_a_transform_costs_no_simulation(tmp_path):
    inputs, store = named([stats.norm()] * 2), tmp_path / "study.zarr"
    run(lambda x: np.exp(x["x0"] + 2 * x["x1"]), inputs, 256, store)
    result = shapmill.report(store, derive={"log": "log(output)"})
    assert figures(result, "value", "log") == approx([1, 4], abs=0.01)
    with pytest.raises(shapmill.InputError, match="other groups need other simulations"):
        shapmill.report(store, groups={"both": ["x0", "x1"]})


def test_a_simulator_gets_plain_numbers_and_counts_stay_whole():
    inputs = named([stats.randint(1, 4), stats.norm(), np.arange(20)])
    effects = shapmill.Effects(lambda x: [type(value) for value in x.values()], inputs, {})
    assert effects.replay("x0+x1", draw=2) == [int, float, int]


def test_a_command_simulator_and_a_file_of_draws(tmp_path):
    rows = "".join(f"{i},{i % 3},{i * 7 % 10 / 3}\n" for i in range(30))
    (tmp_path / "draws.csv").write_text("a,chain,b\n" + rows)
    program = [
        sys.executable,
        "-SIc",
        "import sys; print(sys.argv[1], file=open(sys.argv[3], 'w'))",
    ]
    (study := tmp_path / "study.toml").write_text(
        f"[simulator]\ncommand = {json.dumps([*program, '{a}', '{other}', '{outputs}'])}\n"
        '[inputs]\na = { sample = "draws.csv" }\nother = { sample = "draws.csv", column = "b" }\n'
        "[correlation]\n"
    )
    assert figures(go(study, budget=64)) == approx([1, 0], abs=0.02)


@pytest.mark.parametrize("example", ["ishigami", "rainfall"])
def test_the_examples_run_and_report(example, tmp_path, command):
    command("init", example, tmp_path / "it")
    study, store = tmp_path / "it/study.toml", tmp_path / "it/study.zarr"
    assert "A point repeats exactly" in command("check", study, "--workers", 0)
    assert "Shapley effect" in command("run", study, "--workers", 0)
    for output in shapmill.report(store).to_dict()["outputs"].values():
        top = [group["share"] for group in output["groups"].values() if "parent" not in group]
        assert sum(top) == approx(1)
        assert example != "ishigami" or top == approx(ISHIGAMI_EFFECTS, abs=2e-4)
    assert "array([" in command("replay", store, "all")
    command("plot", store, tmp_path / "effects.svg")
    assert "Variance explained" in (tmp_path / "effects.svg").read_text()
