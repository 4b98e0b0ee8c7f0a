"""Nested groups, several parameter sets, labelled outputs, and results that cost no simulation."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xarray

import shapmill as sm
from shapmill.store.reader import read_store
from support.studies import calls, left_of, most_reruns, report_json, shapmill, values, write_study

NAMES = list("abcde")
BASELINE, REFORM = dict.fromkeys(NAMES, 1.0), dict(zip(NAMES, [2.0, 3, 0.5, 4, 1.5], strict=True))


def model(p):
    return p["a"] * p["b"] ** p["c"] + max(p["d"], p["a"]) * p["e"]


def by_name(result, output="output"):
    return {k: v["value"] for k, v in result.to_dict()["outputs"][output]["groups"].items()}


def test_owen_values_average_the_orderings_that_keep_nests_together():
    groups = {"X": {"a": ["a"], "Y": {"b": ["b"], "c": ["c"]}}, "Z": {"d": ["d"], "e": ["e"]}}
    result = sm.Study(model, BASELINE, REFORM, groups).run(workers=0)

    def together(order, nest):
        return np.ptp([order.index(name) for name in nest]) == len(nest) - 1

    orders = [
        o for o in itertools.permutations(NAMES) if all(together(o, n) for n in ("abc", "bc", "de"))
    ]
    needed = {frozenset(order[:k]) for order in orders for k in range(6)}

    def gain(order, name):
        before = {other: REFORM[other] for other in order[: order.index(name)]}
        return model(BASELINE | before | {name: REFORM[name]}) - model(BASELINE | before)

    expected = {name: np.mean([gain(order, name) for order in orders]) for name in NAMES}
    expected |= {
        k: sum(expected[n] for n in v) for k, v in {"X": "abc", "Y": "bc", "Z": "de"}.items()
    }
    assert by_name(result) == pytest.approx(expected)
    assert result.simulations == len(needed) < 32


SCENARIOS = {
    "US": {},
    "China": {"a": 2.0, "b": 3.0, "d": 5.0},
    "Korea": {"a": 2.0, "b": 0.5, "e": 4.0},
}


@pytest.mark.parametrize(
    ("compare", "pairs", "simulations"),
    [("baseline", ["US China", "US Korea"], 14), ("consecutive", ["US China", "China Korea"], 14)],
)
def test_several_sets_share_simulations_and_match_separate_studies(compare, pairs, simulations):
    result = sm.Study(model, BASELINE, scenarios=SCENARIOS, compare=compare).run(workers=0)
    assert result.simulations == simulations
    for column, pair in enumerate(pairs):
        first, second = (BASELINE | SCENARIOS[name] for name in pair.split())
        alone = sm.Study(model, first, second, list("abde")).run(workers=0)
        assert {k: v[column] for k, v in by_name(result).items()} == pytest.approx(by_name(alone))
        assert pair.replace(" ", " → ") in str(result)


def test_several_sets_under_one_budget(tmp_path):
    names = [f"x{i}" for i in range(10)]
    weights = dict(zip(names, range(1, 11), strict=True))
    scenarios = {"A": dict.fromkeys(names, 1), "B": dict.fromkeys(names[1:], 2)}

    def simulate(p):
        with (tmp_path / "calls.log").open("a") as log:
            log.write(".")
        return sum(weights[k] * p[k] for k in p)

    study = sm.Study(simulate, dict.fromkeys(names, 0), scenarios=scenarios)
    result = study.run(workers=0, budget=120)
    assert result.simulations == left_of(120)
    assert len((tmp_path / "calls.log").read_text()) <= 120
    expected = [[w, 2 * w * (w > 1)] for w in weights.values()]
    assert np.array(values(result)) == pytest.approx(np.array(expected), rel=1e-3)


def test_labels_survive_the_store_whatever_their_order(tmp_path):
    def simulate(p):
        regions = pd.Series({"north": p["a"], "south": p["b"]}).rename_axis("region")
        path = xarray.DataArray([p["a"], p["a"] * p["b"]], coords={"year": [2020, 2030]})
        return {
            "gdp": regions[:: -1 if p["a"] > 1 else 1],
            "path": path,
            "grid": np.eye(2) * p["b"],
        }

    sm.Study(simulate, BASELINE, {"a": 2, "b": 4}).run(tmp_path / "s.zarr", workers=0)
    result = sm.report(tmp_path / "s.zarr")
    assert by_name(result, "gdp") == {"a": [1, 0], "b": [0, 3]}
    assert by_name(result, "path") == {"a": [1, 2.5], "b": [0, 4.5]}
    assert by_name(result, "grid")["b"] == [[3, 0], [0, 3]]
    data = result.to_xarray()
    assert list(data["region"].values) == ["north", "south"] and list(data["year"].values) == [
        2020,
        2030,
    ]


def test_a_coarser_partition_equals_the_study_run_with_it(tmp_path):
    sm.Study(model, BASELINE, REFORM).run(tmp_path / "s.zarr", workers=0)
    for groups in (
        {"X": ["a", "d"], "Y": ["b", "c", "e"]},
        {"X": {"P": ["a"], "Q": ["d", "e"]}, "Y": ["b", "c"]},
    ):
        direct = sm.Study(model, BASELINE, REFORM, groups).run(workers=0)
        assert by_name(sm.report(tmp_path / "s.zarr", groups=groups)) == pytest.approx(
            by_name(direct)
        )
    with pytest.raises(sm.InputError, match="'e' is in none"):
        sm.report(tmp_path / "s.zarr", groups={"X": list("abcd")})


def test_derived_outputs_equal_simulated_ones(tmp_path):
    returns = '{"y": 1 + mask, "real wage": 2.0 + x[0], "p": [mask, 1], '
    returns += '"ratio": (1 + mask) / (2.0 + x[0])}'
    study = write_study(tmp_path, n=3, returns=returns, extra="[derive]\nr = \"y / 'real wage'\"")
    shapmill("run", study, "--workers", 0)
    report = report_json(study)
    assert values(report, "r") == values(report, "ratio")

    report = report_json(study, "--derive", "log('real wage')", "--derive", "s=sum(p) - 2 * p[1]")
    assert values(report, "log('real wage')") == pytest.approx([np.log(1.5), 0, 0])
    assert values(report, "s") == pytest.approx([1, 2, 4])

    store = study.with_suffix(".zarr")
    with pytest.raises(sm.InputError, match=r"coalition x0\+x1, where it needs log\(0\)"):
        sm.report(store, derive={"d": "log(abs(y - 4))"})
    with pytest.raises(sm.InputError, match="cannot use"):
        sm.report(store, derive={"d": "__import__('os').getpid()"})


def test_reuse_pays_only_for_what_is_new(tmp_path):
    def run(name, edit, new, **options):
        study = write_study(tmp_path, n=4)
        study.write_text(edit(study.read_text()))
        before = calls(tmp_path).total()
        result = sm.Study.from_file(study).run(tmp_path / name, workers=0, **options)
        reruns = read_store(tmp_path / name).manifest.verification.runs
        assert reruns <= most_reruns(new)
        assert new + reruns <= calls(tmp_path).total() - before <= new + most_reruns(new)
        return values(result)

    def backwards(text):
        return (
            text.replace("[baseline]", "[c]")
            .replace("[counterfactual]", "[baseline]")
            .replace("[c]", "[counterfactual]")
        )

    run("coarse", lambda text: text + '[groups]\nA = ["x3", "x0"]\nB = ["x1", "x2"]', new=4)
    run("three", lambda text: text.replace("x2 = 1\n", ""), new=8)
    expected = pytest.approx([2, 3, 3, 5])
    assert run("refined", str, new=12, reuse=tmp_path / "coarse") == expected
    assert run("added", str, new=8, reuse=tmp_path / "three") == expected
    assert run("back", backwards, new=0, reuse=tmp_path / "added") == pytest.approx(
        [-2, -3, -3, -5]
    )
    run("moved", lambda text: text.replace("x2 = 1", "x2 = 2"), new=8, reuse=tmp_path / "added")

    other = write_study(tmp_path / "other", returns="mask")
    with pytest.raises(sm.InputError, match=r"model\.py has changed"):
        sm.Study.from_file(other).run(workers=0, reuse=tmp_path / "added")


def test_one_at_a_time_effects_come_with_the_values():
    output = sm.decompose([0, 1, 2, 7], ["a", "b"]).to_dict()["outputs"]["output"]
    found = output["groups"]["a"]
    found = found.get("measures", found)
    assert (found["ceteris_paribus"], found["leave_one_out"]) == (1, 5)
    assert (found["ordering_min"], found["ordering_max"]) == (1, 5)
