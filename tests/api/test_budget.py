"""Budgets and tolerances, through the loop and the store."""

import numpy as np
import pytest

import shapmill as sm
from shapmill_simulators.games.product import Product
from support.studies import calls, left_of, most_reruns, values, write_study

GAME = Product(np.linspace(0.8, 1.4, 14))
CURVED = "2.7 ** (sum((i - 3) * on for i, on in enumerate(x)) / 20)"


def groups_of(result):
    return list(result.to_dict()["outputs"]["output"]["groups"].values())


def test_a_budget_is_a_cap_in_all_and_can_be_raised(tmp_path):
    study = sm.Study.from_file(write_study(tmp_path, n=8, returns=CURVED))
    first, raised = left_of(50), left_of(90) - most_reruns(50)
    for budget, workers, stored, most_calls in (
        (50, 2, first, 50),
        (40, 0, first, 50),
        (90, 2, raised, 90),
        (None, 0, 256, 256 + most_reruns(first, raised - first, 256 - raised)),
    ):
        result = study.run(tmp_path / "s.zarr", workers=workers, budget=budget)
        output = result.to_dict()["outputs"]["output"]
        assert result.simulations == len(calls(tmp_path)) == stored
        assert calls(tmp_path).total() <= most_calls
        assert output["status"] == ("partial" if budget else "exact")
        assert sum(values(result)) == pytest.approx(output["counterfactual"] - output["baseline"])
        assert all((group["interval"] is None) == (budget is None) for group in groups_of(result))


@pytest.mark.parametrize("method", [None, "kernel", "permutation"])
def test_a_seed_fixes_the_answer_and_a_report_repeats_it(tmp_path, method):
    study = sm.Study(GAME, GAME.baseline, GAME.counterfactual)
    first = study.run(tmp_path / "s.zarr", workers=0, budget=300, seed=1, method=method)
    assert groups_of(first) == groups_of(study.run(workers=0, budget=300, seed=1, method=method))
    assert groups_of(first) == groups_of(sm.report(tmp_path / "s.zarr"))
    assert groups_of(first) != groups_of(study.run(workers=0, budget=300, seed=2, method=method))
    assert values(first) == pytest.approx(GAME.shapley_values(), abs=0.1 if method else 0.005)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_tolerance_stops_the_run_and_stays_met(tmp_path, workers):
    study = sm.Study(GAME, GAME.baseline, GAME.counterfactual)
    result = study.run(tmp_path / "s.zarr", workers=workers, tolerance=0.002)
    allowed = 0.002 * np.abs(values(result)).sum()

    assert result.simulations < 1000
    assert max(np.ptp(group["interval"]) / 2 for group in groups_of(result)) <= allowed
    assert values(result) == pytest.approx(GAME.shapley_values(), abs=2 * allowed)
    assert study.run(tmp_path / "s.zarr", tolerance=0.002).simulations == result.simulations


def test_failures_spend_the_budget_and_the_report_says_it_extrapolates(tmp_path):
    study = write_study(tmp_path, n=10, body="assert not (x[2] and not x[5])", returns=CURVED)
    result = sm.Study.from_file(study).run(workers=0, budget=200)
    assert result.simulations + result.failed == len(calls(tmp_path)) == left_of(200)
    assert calls(tmp_path).total() <= 200
    assert "extrapolates" in str(result) and None not in values(result)


def test_masks_wider_than_a_word(tmp_path):
    study = write_study(tmp_path, n=130, returns="sum(i * on for i, on in enumerate(x))")
    sm.Study.from_file(study).run(tmp_path / "s.zarr", workers=1, budget=300)
    assert values(sm.report(tmp_path / "s.zarr")) == pytest.approx(range(130), abs=0.05)


MONOTONE = '[assume]\nmonotone = "increasing"'


def test_an_estimate_lies_inside_its_bounds(tmp_path):
    study = write_study(
        tmp_path, n=8, returns="float(mask.bit_count() > 4 and x[0])", extra=MONOTONE
    )
    result = sm.Study.from_file(study).run(workers=0, budget=60)
    assert sum(values(result)) == pytest.approx(1)
    for group in groups_of(result):
        low, high = group["bounds"]
        assert low <= group["interval"][0] <= group["value"] <= group["interval"][1] <= high


@pytest.mark.parametrize("goal", [{"tolerance": 0.2}, {"until_ranked": True}])
def test_bounds_can_stop_a_run(tmp_path, goal):
    returns = "sum((i + 1) * on for i, on in enumerate(x))"
    steps = ", ".join(f"x{i} = [{i - 1}, {i + 3}]" for i in range(8))
    study = write_study(tmp_path, n=8, returns=returns, extra=f"[assume]\nsteps = {{ {steps} }}")
    result = sm.Study.from_file(study).run(workers=0, **goal)
    low, high = np.transpose([group["bounds"] for group in groups_of(result)])

    assert (
        result.simulations < 256
        and (low <= np.arange(1, 9)).all()
        and (high >= np.arange(1, 9)).all()
    )
    assert (high - low).max() <= 0.2 * 36 if "tolerance" in goal else (high[:-1] <= low[1:]).all()


def test_retries_take_the_place_of_their_failures_in_a_spent_budget(tmp_path):
    body = 'assert mask % 5 != 1 or os.path.exists("mended")'
    study = sm.Study.from_file(write_study(tmp_path, n=10, body=body, returns=CURVED))
    failed = study.run(tmp_path / "s.zarr", workers=0, budget=100).failed
    assert failed and calls(tmp_path).total() <= 100
    tried = set(calls(tmp_path))
    (tmp_path / "mended").touch()
    result = study.run(tmp_path / "s.zarr", workers=0, budget=100, retry_failed=True)
    assert (result.simulations, result.failed, set(calls(tmp_path))) == (left_of(100), 0, tried)
    assert calls(tmp_path).total() <= 100 + failed + most_reruns(failed)  # of the mending


def test_with_assumptions_any_budget_gives_bounds(tmp_path):
    result = sm.Study.from_file(write_study(tmp_path, n=3, extra=MONOTONE)).run(workers=0, budget=5)
    assert result.simulations == left_of(5) and calls(tmp_path).total() <= 5
    for group, truth in zip(groups_of(result), (2, 3, 4), strict=True):
        assert group["value"] is None and group["bounds"][0] <= truth <= group["bounds"][1]


@pytest.mark.parametrize(
    "options",
    [{"extra": MONOTONE}, {"extra": "[assume]\nrange = [0, inf]"}, {"body": "assert mask != 4095"}],
    ids=["contradicted", "open", "failed endpoint"],
)
def test_a_tolerance_that_bounds_cannot_meet_does_not_run_everything(tmp_path, options):
    study = write_study(tmp_path, n=12, returns=CURVED, **options)
    assert sm.Study.from_file(study).run(workers=0, tolerance=0.1).simulations < 1000


@pytest.mark.parametrize("rows", [256, 120])
def test_intervals_allow_for_failures_being_extreme(rows):
    masks = np.arange(256)
    members = masks[:, None] >> np.arange(8) & 1
    collapses = (members[:, :3].sum(axis=1) == 3) & (members[:, 7] == 0)
    levels = np.exp(members @ np.linspace(0.05, 0.2, 8))
    truth = values(sm.decompose(levels - collapses * np.ptp(levels) / 2, list("abcdefgh")))

    def simulate(params):
        mask = sum(on << bit for bit, on in enumerate(params.values()))
        assert not collapses[mask]
        return levels[mask]

    study = sm.Study(simulate, dict.fromkeys("abcdefgh", 0), dict.fromkeys("abcdefgh", 1))
    for group, value in zip(groups_of(study.run(workers=0, budget=rows)), truth, strict=True):
        assert group["interval"][0] < value < group["interval"][1]


def test_a_derived_output_keeps_the_convergence_trace(tmp_path):
    study = write_study(tmp_path, n=10, returns=CURVED, extra='[derive]\ntwice = "2 * output"')
    result = sm.Study.from_file(study).run(tmp_path / "s.zarr", workers=0, budget=100)
    ends = [a.convergence.simulations[-1] for a in result.decomposition.attributions]
    assert ends == [left_of(100)] * 2 and calls(tmp_path).total() <= 100


@pytest.mark.parametrize("returns", ["1.0", "sum(x) * (16 - sum(x))"])
def test_a_tolerance_gives_up_on_values_that_are_all_zero(tmp_path, returns):
    result = sm.Study.from_file(write_study(tmp_path, n=16, returns=returns)).run(
        workers=0, tolerance=0.01
    )
    assert result.simulations < 1000 and values(result) == pytest.approx([0] * 16, abs=1e-6)


def test_a_budget_is_not_spent_without_a_counterfactual(tmp_path):
    study = write_study(tmp_path, n=16, body="assert not all(x)")
    result = sm.Study.from_file(study).run(workers=0, budget=400)
    assert (result.simulations, result.failed) == (1, 1)


@pytest.mark.parametrize(
    "level",
    [
        lambda x: np.exp(x @ np.linspace(-2.5, 2, 11)),
        lambda x: 1 / (1.03 - x @ np.linspace(0.2, 1.8, 11) / 11),
    ],
    ids=["orders of magnitude", "near a pole"],
)
def test_intervals_hold_for_outputs_that_explode(level):
    names = [f"x{i}" for i in range(11)]
    truth = values(sm.decompose(level(np.arange(2**11)[:, None] >> np.arange(11) & 1), names))
    study = sm.Study(
        lambda p: level(np.array(list(p.values()))),
        dict.fromkeys(names, 0),
        dict.fromkeys(names, 1),
    )
    covered = [
        group["interval"][0] <= value <= group["interval"][1]
        for seed in range(4)
        for group, value in zip(
            groups_of(study.run(workers=0, budget=176, seed=seed)), truth, strict=True
        )
    ]
    assert np.mean(covered) >= 0.85
