"""Choosing the orders: each way to say it, what exhibits say of it, and what is refused."""

import json
import re
import shlex
from itertools import combinations

import numpy as np
import pytest

import shapmill as sm
from shapmill.cli.main import main
from support import brute_force
from support.brute_force import Orders, game_of
from support.combinations import as_toml, command
from support.random_games import Model, study_of
from support.records import by_name, interactions_in, measure_in
from support.studies import calls, write_study

NAMES = ["x0", "x1", "x2", "x3"]
LEAVES = {name: [name] for name in NAMES}
NESTS = {"Pair": {"x0": ["x0"], "x1": ["x1"]}, "x2": ["x2"], "x3": ["x3"]}
RETURNS = "2 + mask**1.5 + 3 * x[0] * x[1] * x[3]"
LEVELS = np.array([2 + mask**1.5 + 3 * (mask & 11 == 11) for mask in range(16)])
GAME = game_of(LEVELS, NAMES)
X1_NEEDS_X0 = "assert x[0] or not x[1]"
RULES = {  # as keywords, and as options
    "after": ({"after": {"x1": ["x0"]}}, ["--after", "x1=x0"]),
    "order": ({"order": ["x2", "x0", "x3", "x1"]}, ["--order", "x2,x0,x3,x1"]),
    "hold baseline": ({"hold": {"x1": "baseline"}}, ["--hold", "x1=baseline"]),
    "hold counterfactual": ({"hold": {"x0": "counterfactual"}}, ["--hold", "x0=counterfactual"]),
    "feasible": ({"feasible_orders": True}, ["--feasible-orders"]),
}
every_rule = pytest.mark.parametrize("rule", RULES)


def orders_of(rule):
    """Each of them avoids x1 without x0."""
    return Orders(LEAVES, **RULES["after" if rule == "feasible" else rule][0])


def mask_of(coalition):
    return sum(1 << NAMES.index(name) for name in coalition)


def assert_exact(record, orders):
    output = record["outputs"]["output"]
    assert output["status"] == "exact" and by_name(record) == pytest.approx(orders.values(GAME))
    start, end = GAME[orders.start], GAME[orders.end]
    levels = [output[key] for key in ("baseline", "counterfactual", "total")]
    assert levels == pytest.approx([start, end, end - start])


def study_in(folder, keys=None, body=X1_NEEDS_X0):
    study = write_study(folder, body=body, returns=RETURNS)
    study.write_text(as_toml(keys or {}) + study.read_text())
    return study


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Every coalition has been tried, and those with x1 but not x0 have failed."""
    study = study_in(tmp_path_factory.mktemp("failing"))
    sm.Study.from_file(study).run(study.with_suffix(".zarr"), workers=0)
    return study.with_suffix(".zarr")


def test_brute_force_gives_the_values_worked_out_by_hand():
    game = {s: 6.0 * (s >= set("BCD")) for s in brute_force.subsets("ABCD")}
    flat, nested = dict.fromkeys("ABCD"), {"N": dict.fromkeys("ABC"), "D": None}
    for orders, expected in (
        (Orders(flat), {"A": 0, "B": 2, "C": 2, "D": 2}),
        (Orders(nested), {"N": 3, "A": 0, "B": 1.5, "C": 1.5, "D": 3}),
        (Orders(flat, after={"C": ["B"]}), {"A": 0, "B": 0, "C": 4, "D": 2}),
        (Orders(nested, after={"N": ["D"]}), {"N": 6, "A": 0, "B": 3, "C": 3, "D": 0}),
        (Orders(flat, order=list("DCBA")), {"A": 0, "B": 6, "C": 0, "D": 0}),
        (Orders(flat, hold={"B": "counterfactual"}), {"A": 0, "C": 3, "D": 3}),
        (
            Orders(flat, hold={"A": "baseline"}).avoiding([frozenset("BC")]),
            {"B": 3, "C": 3, "D": 0},
        ),
    ):
        assert orders.values(game) == pytest.approx(expected)
    assert brute_force.interaction(game, {k: [k] for k in "ABCD"}, "B", "D") == 3
    known = {frozenset(): 0, frozenset("A"): 1, frozenset("AB"): 4}
    rising, every = dict.fromkeys("AB", (0, np.inf)), brute_force.subsets("AB")
    bounds = Orders(dict.fromkeys("AB")).bounds(known, rising, (-np.inf, np.inf), every)
    assert bounds == {"A": (0.5, 2.5), "B": (1.5, 3.5)}


@every_rule
def test_a_report_takes_the_rule_as_a_keyword_or_an_option(rule, store):
    keywords, options = RULES[rule]
    gappy = np.where(np.arange(16) & 3 == 2, np.nan, LEVELS)
    assert_exact(sm.decompose(gappy, NAMES, **keywords).to_dict(), orders_of(rule))
    assert_exact(sm.report(store, **keywords).to_dict(), orders_of(rule))
    printed = command("report", store, *options, "--format", "json")
    assert_exact(json.loads(printed), orders_of(rule))


@every_rule
@pytest.mark.parametrize("place", ["study file", "option"])
def test_a_run_simulates_only_what_the_orders_meet(rule, place, tmp_path):
    keywords, options = RULES[rule]
    study = study_in(tmp_path, keywords if place == "study file" else None, body="")
    options = options * (place == "option")
    printed = command("run", study, "--workers", 0, "--format", "json", *options)
    orders = Orders(LEAVES) if rule == "feasible" else orders_of(rule)
    assert_exact(json.loads(printed), orders)
    assert set(calls(tmp_path)) == set(map(mask_of, orders.visited))
    if place == "study file":
        assert_exact(sm.report(study.with_suffix(".zarr")).to_dict(), orders)


@every_rule
def test_next_lists_only_what_the_orders_meet(rule, tmp_path):
    rows = ["0,2,done", *(f"{mask},NaN,exception" for mask in (2, 6, 10, 14))]
    (tmp_path / "rows.csv").write_text("\n".join(["mask,output,shapmill_status", *rows]))
    store = tmp_path / "study.zarr"
    command("import", tmp_path / "rows.csv", "--store", store, "--groups", ",".join(NAMES))
    listed = json.loads(command("next", store, "--count", 99, "--format", "json", *RULES[rule][1]))
    names = [each["coalition"] for each in listed if not each["has_failed"]]
    found = [15 if name == "all" else mask_of(name.split("+")) for name in names]
    assert sorted(found) == sorted(set(map(mask_of, orders_of(rule).visited)) - {0})


def test_a_plot_takes_the_rule(store, tmp_path):
    command("plot", store, tmp_path / "held.svg", "--hold", "x1=baseline")
    figure = sm.report(store, hold={"x1": "baseline"}).plot()
    rows = {label.get_text() for axes in figure.axes for label in axes.get_yticklabels()}
    assert rows & set(NAMES) == {"x0", "x2", "x3"}
    assert "<svg" in (tmp_path / "held.svg").read_text()


def test_a_looser_rule_extends_the_store(tmp_path):
    for rule, simulations in (("order", 5), ("after", 12)):
        study = sm.Study.from_file(study_in(tmp_path, RULES[rule][0]))
        result = study.run(tmp_path / "study.zarr", workers=0)
        assert_exact(result.to_dict(), orders_of(rule))
        assert result.simulations == len(calls(tmp_path)) == simulations


def letters(text):
    """So that wrapping, quoting and markup do not matter."""
    return re.sub(r"&#?\w+;|\\[a-z]+|[^A-Za-z0-9]", "", text)


@every_rule
@pytest.mark.parametrize("format", ["text", "markdown", "latex", "html", "csv", "json"])
def test_every_format_says_which_orders_it_averages(rule, format, store):
    result = sm.report(store, **RULES[rule][0])
    assert letters(result.to_dict()["orders"]) in letters(result.render(format))


def test_the_sentence_tells_the_rules_apart(store):
    said = {rule: sm.report(store, **RULES[rule][0]).to_dict()["orders"] for rule in RULES}
    said["none"] = sm.decompose(LEVELS, NAMES).to_dict()["orders"]
    assert len(set(said.values())) == len(said) and all(said.values())
    assert "x0" in said["after"] and "x1" in said["after"]
    assert "x1" in said["hold baseline"] and "baseline" in said["hold baseline"]


BAD_RULES = {  # keywords, and the words that the message must have
    "cycle": ({"after": {"x0": ["x1"], "x1": ["x2"], "x2": ["x0"]}}, ["x0", "x1", "x2"]),
    "after itself": ({"after": {"x2": ["x2"]}}, ["x2"]),
    "unknown key": ({"after": {"Merger": ["x0"]}}, ["Merger"]),
    "unknown predecessor": ({"after": {"x0": ["Merger"]}}, ["Merger"]),
    "unknown in order": ({"order": [*NAMES, "Merger"]}, ["Merger"]),
    "incomplete order": ({"order": ["x0", "x1", "x3"]}, ["x2"]),
    "repeat in order": ({"order": [*NAMES, "x1"]}, ["x1"]),
    "unknown held": ({"hold": {"Merger": "baseline"}}, ["Merger"]),
    "unknown side": ({"hold": {"x0": "halfway"}}, ["halfway"]),
    "order against after": ({"order": NAMES, "after": {"x1": ["x3"]}}, ["x1", "x3"]),
    "between a nest": ({"groups": NESTS, "after": {"x2": ["x0"], "x1": ["x2"]}}, ["x2"]),
    "after its own nest": ({"groups": NESTS, "after": {"x0": ["Pair"]}}, ["x0", "Pair"]),
    "order splits a nest": ({"groups": NESTS, "order": ["x0", "x2", "x1", "x3"]}, ["Pair"]),
}


@pytest.mark.parametrize("fault", BAD_RULES)
def test_a_bad_rule_is_refused_by_name_before_any_simulation(fault, store, tmp_path):
    keywords, culprits = BAD_RULES[fault]
    model = Model(tuple(NAMES), 0, tmp_path / "calls.log")
    attempts = [
        lambda: study_of(model, **keywords).run(workers=0),
        lambda: sm.report(store, **keywords),
    ]
    if "groups" not in keywords:
        attempts.append(lambda: sm.decompose(LEVELS, NAMES, **keywords))
    for attempt in attempts:
        with pytest.raises(sm.InputError) as refusal:
            attempt()
        assert all(name in str(refusal.value) for name in culprits), refusal.value
    assert not model.calls()


@pytest.mark.parametrize(
    ("options", "culprit"),
    [
        (["--after", "x1=Merger"], "Merger"),
        (["--order", "x0,x1,x3"], "x2"),
        (["--hold", "x0=on"], "x0"),
    ],
)
def test_the_command_refuses_a_bad_rule_by_name(options, culprit, store):
    assert culprit in command("report", store, *options, expect=2)


def test_it_says_when_failures_leave_no_order():
    levels = np.where(np.bitwise_count(np.arange(16)) == 2, np.nan, LEVELS)
    with pytest.raises(sm.InputError, match=r"(?i)no order"):
        sm.decompose(levels, NAMES, feasible_orders=True)


def test_rules_name_the_new_groups_of_a_regrouped_store(store):
    groups = {"Both": ["x0", "x1"], "x2": ["x2"], "x3": ["x3"]}
    record = sm.report(store, groups=groups, order=["x3", "Both", "x2"]).to_dict()
    assert by_name(record) == pytest.approx(
        {"x3": LEVELS[8] - LEVELS[0], "Both": LEVELS[11] - LEVELS[8], "x2": LEVELS[15] - LEVELS[11]}
    )
    by_member, by_group = (
        by_name(sm.report(store, groups=groups, after={"x2": [name]}).to_dict())
        for name in ("x0", "Both")
    )
    assert by_member == by_group


def test_patterned_failures_lead_with_a_command_that_gives_exact_values(store, tmp_path):
    first = sm.report(store).to_dict()["notes"][0]
    assert "shapmill report" in first and "--after x1=x0" in first
    pasted = re.search(r"shapmill (report .*?--after x1=x0)", first)[1].replace("STORE", str(store))
    printed = command(*shlex.split(pasted), "--format", "json")
    assert_exact(json.loads(printed), orders_of("after"))
    assert "--retry-failed" not in command("report", store) + command("status", store)


def test_a_run_with_patterned_failures_advises_no_retry(tmp_path, capsys):
    main(["run", str(study_in(tmp_path)), "--workers", "0"])
    printed = " ".join("".join(capsys.readouterr()).split())
    assert "--after x1=x0" in printed and "--retry-failed" not in printed


def test_no_estimate_gives_exact_values_and_bounds_only(store):
    gappy, rising = np.where(np.arange(16) == 6, np.nan, LEVELS), {"monotone": "increasing"}
    levels = {"whole": LEVELS, "output": gappy}
    estimated = sm.decompose(levels, NAMES, rising).to_dict()
    assert None not in by_name(estimated).values()
    record = sm.decompose(levels, NAMES, rising, estimate=False).to_dict()
    assert by_name(record, "whole") == pytest.approx(Orders(LEAVES).values(GAME))
    for name, group in record["outputs"]["output"]["groups"].items():
        assert group["value"] is None and group["interval"] is None
        assert group["bounds"] == estimated["outputs"]["output"]["groups"][name]["bounds"]
    printed = json.loads(command("report", store, "--no-estimate", "--format", "json"))
    for record in (printed, sm.report(store, estimate=False).to_dict()):
        assert by_name(record) == dict.fromkeys(NAMES)


def test_decompose_takes_derived_outputs():
    record = sm.decompose(LEVELS, NAMES, derive={"logged": "log(output)"}).to_dict()
    expected = Orders(LEAVES).values(game_of(np.log(LEVELS), NAMES))
    assert by_name(record, "logged") == pytest.approx(expected)


def test_a_budget_gives_interactions_and_single_effects_with_intervals(tmp_path):
    names, covered = tuple("ABCDEFG"), {"interactions": [], "effects": []}
    players = {name: [name] for name in names}
    for seed in range(4):
        model = Model(names, seed, tmp_path / "calls.log", is_rising=False)
        subsets = brute_force.subsets(names)
        game = {s: model.levels([float(name in s) for name in names])["y"] for s in subsets}
        output = study_of(model).run(workers=0, budget=56).to_dict()["outputs"]["y"]
        pairs = interactions_in(output)
        assert output["status"] == "partial" and list(pairs) == list(combinations(names, 2))
        found = [
            ("interactions", *pairs[p], brute_force.interaction(game, players, *p)) for p in pairs
        ]
        for name, group in output["groups"].items():
            alone = brute_force.ceteris_paribus(game, [name])
            last = brute_force.leave_one_out(game, [name], frozenset(names))
            found.append(("effects", *measure_in(group, "ceteris_paribus"), alone))
            found.append(("effects", *measure_in(group, "leave_one_out"), last))
        for kind, value, (low, high), truth in found:
            assert low - 1e-9 <= value <= high + 1e-9
            covered[kind].append(low - 1e-9 <= truth <= high + 1e-9)
        values, truths = np.transpose([(v, t) for kind, v, _, t in found if kind == "interactions"])
        assert np.linalg.norm(values - truths) < 0.5 * np.linalg.norm(truths)
    assert min(map(np.mean, covered.values())) >= 0.9, {k: np.mean(v) for k, v in covered.items()}


def test_interactions_are_among_top_level_groups_that_may_come_in_any_order(tmp_path):
    store = study_in(tmp_path, body="").with_suffix(".zarr")
    sm.Study.from_file(tmp_path / "study.toml").run(store, workers=0)

    def interactions(**keywords):
        pairs = interactions_in(sm.report(store, **keywords).to_dict()["outputs"]["output"])
        return {pair: value for pair, (value, _) in pairs.items()}

    players = {"Pair": ["x0", "x1"], "x2": ["x2"], "x3": ["x3"]}
    expected = {p: brute_force.interaction(GAME, players, *p) for p in combinations(players, 2)}
    assert interactions(groups=NESTS) == pytest.approx(expected)
    assert interactions(groups=NESTS, after={"x1": ["x0"]}) == pytest.approx(expected)
    assert ("x0", "x1") not in interactions(after={"x1": ["x0"]})
    assert not interactions(order=NAMES)
