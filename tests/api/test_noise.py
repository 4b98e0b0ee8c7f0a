"""Replicates, and draws of the parameters."""

import numpy as np
import pytest

import shapmill as sm
from shapmill.core.mixer import simulation_seed
from support.studies import assert_ran, calls, left_of, most_reruns, shapmill, values, write_study


def groups_of(result):
    return result.to_dict()["outputs"]["output"]["groups"]


def noisy(params, seed):
    slopes = np.random.default_rng(seed).normal([1, 2, 3], 0.5)
    return slopes[0] * params["a"] + slopes[1] * params["b"] + slopes[2] * params["a"] * params["b"]


def test_five_replicates_cover_95_percent():
    study = sm.Study(noisy, {"a": 0, "b": 0}, {"a": 1, "b": 1}, replicates=5)
    covered = [
        group["interval"][0] <= truth <= group["interval"][1]
        for seed in range(200)
        for group, truth in zip(
            groups_of(study.run(workers=0, seed=seed)).values(), (2.5, 3.5), strict=True
        )
    ]
    assert 0.92 <= np.mean(covered) <= 0.98


RANDOM = "__import__('random').Random(seed).gauss(1, 0.2) * (mask.bit_count() + 2 * x[0])"


def run(folder, replicates, n=3, **options):
    study = write_study(folder, n=n, returns=RANDOM, simulator=f"replicates = {replicates}")
    return sm.Study.from_file(study).run(folder / "s.zarr", workers=0, **options)


def test_more_replicates_add_to_a_store(tmp_path):
    run(tmp_path / "grown", 2)
    grown, direct = run(tmp_path / "grown", 5), run(tmp_path / "direct", 5)
    assert groups_of(grown) == groups_of(direct)
    assert_ran(calls(tmp_path / "grown"), dict.fromkeys(range(8), 5), most_reruns(16, 24))


def test_a_budget_counts_replicates_and_its_intervals_hold_their_noise(tmp_path):
    result = run(tmp_path, 4, n=10, budget=243)
    assert result.simulations == 4 * len(calls(tmp_path)) == left_of(243) == 240
    assert_ran(calls(tmp_path), dict.fromkeys(calls(tmp_path), 4), 243 - 240)
    low, high = groups_of(result)["x0"]["interval"]
    assert low < 3 < high and high - low > 0.3


def product_study(draws):
    def simulate(params):
        assert params["scale"] > 0
        return params["scale"] * (params["a"] + 2 * params["b"])

    return sm.Study(simulate, {"scale": 1, "a": 0, "b": 0}, {"a": 1, "b": 1}, draws=draws)


def test_parameter_draws_give_percentiles_around_the_point_value():
    rng = np.random.default_rng(0)
    scale, a = rng.uniform(0.5, 1.5, 199), rng.normal(1, 0.1, 199)
    result = product_study({"baseline": {"scale": scale}, "counterfactual": {"a": a}}).run(
        workers=0
    )

    found = groups_of(result)["a"]
    assert found["value"] == 1 and result.simulations == 4 * 200
    assert found["interval"] == pytest.approx(np.sort(scale * a)[[4, 194]])
    assert found["share_interval"] == pytest.approx(np.sort(a / (a + 2))[[4, 194]])


def test_a_failed_draw_is_disclosed_and_spares_the_point_value(tmp_path):
    (tmp_path / "draws.csv").write_text("scale\n0.5\n-1\n1.5\n2\n")
    result = product_study({"baseline": tmp_path / "draws.csv"}).run(workers=0)
    assert values(result) == [1, 2] and result.failed == 4
    assert groups_of(result)["b"]["interval"] == [1, 4]
    assert "3 of 4 draws" in str(result)


def test_draws_of_a_parameter_in_no_group_are_refused():
    with pytest.raises(sm.InputError, match=r"'scale' changes .* no group"):
        product_study({"counterfactual": {"scale": [1, 2]}})


@pytest.mark.parametrize("failing", [3, 7])
def test_a_failure_in_one_replicate_spares_the_others(tmp_path, failing):
    body = f"assert (mask, seed) != ({failing}, {simulation_seed(0, 1)})"
    study = write_study(tmp_path, n=3, body=body, simulator="replicates = 5")
    result = sm.Study.from_file(study).run(workers=0)
    assert values(result) == pytest.approx([2, 3, 4]) and "4 of 5 replicates" in str(result)
    assert result.to_dict()["outputs"]["output"]["status"] == "partial"


def test_a_budget_too_small_for_added_replicates_is_refused(tmp_path):
    run(tmp_path, 2, n=8, budget=120)
    first = calls(tmp_path)
    assert first.total() <= 120
    enough = 4 * len(first)  # the least budget, which reruns may not cut into
    with pytest.raises(sm.InputError, match=f"Raise it by {enough - 160}"):
        run(tmp_path, 4, n=8, budget=160)
    result = run(tmp_path, 4, n=8, budget=enough)
    assert "over 4 replicates" in str(result)
    assert result.simulations == enough
    assert_ran(calls(tmp_path), dict.fromkeys(first, 4), most_reruns(120) + 1)  # one to resume


def test_imported_replicates_may_have_any_numbers(tmp_path):
    store = tmp_path / "s.zarr"
    for name, rows in (("a", "0,1,0\n1,1,2\n0,2,0\n1,2,4"), ("b", "0,99999,0\n1,99999,9\n1,1,2")):
        (tmp_path / f"{name}.csv").write_text(f"A,replicate,output\n{rows}")
        shapmill("import", tmp_path / f"{name}.csv", "--store", store, "--groups", "A")
    assert values(sm.report(store)) == [5]
    shapmill("export", store, tmp_path / "all.csv")
    assert "Added 0" in shapmill("import", tmp_path / "all.csv", "--store", store).stderr


def test_a_tolerance_below_the_noise_stops_and_says_so(tmp_path, capsys):
    assert run(tmp_path, 3, n=10, tolerance=0.01).simulations < 3 * 512
    assert "tolerance is not met" in capsys.readouterr().err
