"""What every plan and estimator must do, whatever it chooses. A new one adds a line to KINDS."""

import random
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache
from unittest import mock

import numpy as np
import pytest
from scipy import stats

import shapmill as sm
from shapmill.core.outputs import Layout, Output
from shapmill.core.tasks import Rows, Tasks
from support.random_games import Model
from support.studies import most_reruns

LAYOUT = Layout((Output("y", ()),))
NESTS = {"X": {k: [k] for k in "ABC"}, "Y": {k: [k] for k in "DE"}, "F": ["F"], "G": ["G"]}
AFTER, RISING = {"B": ["A"], "E": ["C", "D"]}, {"monotone": "increasing"}
DRAWS = {"baseline": {"scale": [0.9, 1.1]}}
METHODS = (
    "kernel",
    "kernel-plain",
    "permutation",
    "permutation-plain",
    "permutation-stratified",
    "permutation-stratified-antithetic",
    "permutation-importance",
)


@dataclass(frozen=True)
class Kind:
    keys: dict = field(default_factory=dict)  # of the study
    options: dict = field(default_factory=dict)  # of the run
    names: str = "ABCDEFG"
    adapts: bool = False  # whether results may change which simulations it ends with
    is_effects: bool = False

    @property
    def budget(self):
        return self.options.get("budget", np.inf)

    def model(self, folder, **faults):
        return Model(tuple(self.names), 1, folder / "calls.log", **faults)

    def run(self, model, store=None):
        if self.is_effects:
            study = sm.Effects(model.quiet, dict.fromkeys(self.names, stats.uniform()))
        else:
            simulate = model.noisy if "replicates" in self.keys else model.quiet
            baseline = dict.fromkeys(self.names, 0.0) | {"scale": 1.0}
            changed = None if "scenarios" in self.keys else dict.fromkeys(self.names, 1.0)
            study = sm.Study(simulate, baseline, changed, **self.keys)
        return study.run(store, workers=0, **self.options)


SCENARIOS = {"S": dict.fromkeys("ABCDEF", 1.0), "T": dict.fromkeys("ABCDEF", 2.0) | {"A": 1.0}}
KINDS = {
    "exact": Kind(names="ABCDE"),
    "nested": Kind({"groups": NESTS}),
    "after": Kind({"after": AFTER}),
    "one order": Kind({"order": list("GFEDCBAHIJKLMNOP")}, names="ABCDEFGHIJKLMNOP"),
    "held": Kind({"hold": {"A": "counterfactual", "B": "baseline"}}),
    "scenarios": Kind({"scenarios": SCENARIOS}, names="ABCDEF"),
    "replicates": Kind({"replicates": 3}, names="ABCD"),
    "draws": Kind({"draws": DRAWS}, names="ABCD"),
    "assume": Kind({"assume": RISING}, names="ABCDE"),
    "budget": Kind({}, {"budget": 32}, adapts=True),
    "nested, budget": Kind({"groups": NESTS}, {"budget": 32}, adapts=True),
    "after, budget": Kind({"after": AFTER}, {"budget": 32}, adapts=True),
    "scenarios, budget": Kind({"scenarios": SCENARIOS}, {"budget": 44}, "ABCDEF", adapts=True),
    "replicates, budget": Kind({"replicates": 2}, {"budget": 51}, adapts=True),
    "draws, budget": Kind({"draws": DRAWS}, {"budget": 75}, adapts=True),
    "assume, budget": Kind({"assume": RISING}, {"budget": 32}, adapts=True),
    "assume, budget for bounds only": Kind({"assume": RISING}, {"budget": 16}, adapts=True),
    "tolerance": Kind({}, {"tolerance": 0.1}, adapts=True),
    "assume, tolerance": Kind({"assume": RISING}, {"tolerance": 0.2}, "ABCDEF", adapts=True),
    **{name: Kind({}, {"budget": 320, "method": name}, "ABCDEFGHI") for name in METHODS},
    "effects": Kind({}, {"budget": 200}, "ABC", is_effects=True),
    "effects, tolerance": Kind({}, {"tolerance": 0.2}, "ABC", adapts=True, is_effects=True),
}
every_kind = pytest.mark.parametrize("name", KINDS)


def run_with(kind, model, play):
    """Run a study, with `play(make_plan, mixer, log)` in place of the loop. Returns its report.

    This is the one place that knows how a run comes by its plan. `make_plan` takes the number of
    stored simulations and a Record.
    """
    from shapmill.api.running import Run

    with mock.patch.object(Run, "finish", lambda run: play(run.make_plan, run.job.mixer, run.log)):
        return kind.run(model)


@dataclass
class Driver:
    """Takes the loop's place, so that a test decides what a plan is told, and when."""

    kind: Kind
    model: Model
    stored: list = field(default_factory=list)  # rows from before, one at a time
    rng: random.Random | None = None  # makes results arrive late and out of order
    tellings: int = 1
    asks: bool = True
    rows: list = field(default_factory=list)  # those asked for, as they arrived
    layout = LAYOUT

    def finish(self):
        self.report = numbers(run_with(self.kind, self.model, self._play))
        return self

    def table(self):
        return self._log.table()

    def _play(self, make_plan, mixer, log):
        self._log, self._mixer = log, mixer
        if self.stored:
            self._commit(Rows.join(self.stored))
        if not self.asks:
            return
        plan, in_flight = make_plan(len(self.stored), self), []
        for row in self.stored * self.tellings:
            plan.tell(row)
        most, asked = plan.remaining, 0
        while True:
            count = self.rng.randint(1, 3) if self.rng else 1
            tasks = plan.ask(count)
            asked += len(tasks)
            assert len(tasks) <= count and asked <= most
            in_flight += [tasks[at : at + 1] for at in range(len(tasks))]
            if not in_flight:
                return
            if self.rng and len(tasks) and len(in_flight) < 6:
                continue
            task = in_flight.pop(self.rng.randrange(len(in_flight)) if self.rng else 0)
            self.rows.append(row := self.simulate(task))
            self._commit(row)
            for _ in range(self.tellings):
                plan.tell(row)

    def simulate(self, task):
        (params,) = self._mixer.parameters(task)
        seed = max(int(task.draws[0]), 0) if "replicates" in self.kind.keys else None
        point = tuple(params[name] for name in self.model.names)
        level = self.model.levels(point, params.get("scale", 1.0), seed)["y"]
        return Rows.returned(task, np.array([[level]]), np.zeros(1))

    def _commit(self, rows):
        self._log.commit(replace(self._log.manifest, layout=LAYOUT), rows)


def keys(rows):
    return [tuple(row.tasks.keys[0].tolist()) for row in rows]


def numbers(result):
    """The status, and each value with its interval and bounds."""
    output = result.to_dict()["outputs"]["y"]
    found = {("status", output["status"]): 1}
    for name, group in output["groups"].items():
        for key in ("value", "interval", "bounds"):
            cells = enumerate(np.ravel(group[key]).tolist())
            found |= {(name, key, at): x for at, x in cells if x is not None}
    assert len(found) > 1, "the report has no number"
    return found


def same(report):
    return pytest.approx(report, rel=1e-6, abs=1e-9)


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    """Each kind's run with one simulation at a time, and nothing amiss."""
    folder = tmp_path_factory.mktemp("unused")
    return cache(lambda name: Driver(KINDS[name], KINDS[name].model(folder)).finish())


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The same through the real loop: its model, which has the calls, and its result."""

    @cache
    def run(name):
        model = KINDS[name].model(tmp_path_factory.mktemp("calls"))
        return model, KINDS[name].run(model)

    return run


@every_kind
def test_results_may_arrive_late_and_out_of_order(name, straight):
    first = straight(name)
    late = Driver(first.kind, first.model, rng=random.Random(0)).finish()
    assert len(set(keys(late.rows))) == len(late.rows) <= first.kind.budget
    assert keys(late.rows) != keys(first.rows)
    if not first.kind.adapts:
        assert set(keys(late.rows)) == set(keys(first.rows)) and late.report == same(first.report)
    elif "budget" in first.kind.options:
        assert len(late.rows) == len(first.rows)


@every_kind
def test_the_report_does_not_depend_on_the_order_of_the_rows(name, straight):
    first = straight(name)
    shuffled = random.Random(0).sample(first.rows, len(first.rows))
    again = Driver(first.kind, first.model, shuffled, asks=False).finish()
    assert again.report == same(first.report)


@every_kind
def test_a_result_that_is_told_twice_counts_once(name, straight):
    first = straight(name)
    twice = Driver(first.kind, first.model, tellings=2).finish()
    assert keys(twice.rows) == keys(first.rows) and twice.report == same(first.report)


@every_kind
def test_rows_that_it_never_asked_for_are_not_run_again_and_spend_the_budget(name, straight):
    first = straight(name)
    given = first.rows[5::3]
    rest = Driver(first.kind, first.model, given).finish()
    every = keys(given + rest.rows)
    assert rest.rows and len(set(every)) == len(every) <= first.kind.budget
    if not first.kind.adapts:
        assert set(every) == set(keys(first.rows)) and rest.report == same(first.report)


@every_kind
def test_a_finished_run_asks_for_nothing_more(name, straight):
    first = straight(name)
    assert keys(Driver(first.kind, first.model, first.rows).finish().rows) == []


@pytest.mark.parametrize("name", ["nested", "after", "one order", "held"])
def test_rows_that_no_order_meets_change_nothing(name, straight):
    first = straight(name)
    needless = sorted(set(range(2**7)) - {mask for mask, _ in keys(first.rows)})[::2]
    tasks = Tasks.crossing(needless, [0], len(first.kind.names))
    wild = Rows.returned(tasks, np.full((len(tasks), 1), 1e6), np.zeros(len(tasks)))
    rest = Driver(first.kind, first.model, [wild]).finish()
    assert set(keys(rest.rows)) == set(keys(first.rows)) and rest.report == same(first.report)


def early_mix(model):
    """The first point that the run met and that is no study's endpoint."""
    points = (point for point, _, _ in model.calls())
    return next(point for point in points if len(set(point[1:])) > 1)


@every_kind
def test_a_failure_spends_the_budget_and_is_neither_filled_in_nor_tried_again(
    name, undisturbed, tmp_path
):
    kind, (clean, expected) = KINDS[name], undisturbed(name)
    model = kind.model(tmp_path, failing=(early_mix(clean),))
    result = kind.run(model, tmp_path / "study.zarr")
    calls = Counter(model.calls())
    failures = {call: count for call, count in calls.items() if call[0] in model.failing}
    assert set(failures.values()) == {1} and calls.total() <= kind.budget
    assert (result.simulations, result.failed) == (len(calls) - len(failures), len(failures))
    if "tolerance" not in kind.options:
        assert len(calls) == expected.simulations

    output = result.to_dict()["outputs"]["y"]
    assert output["status"] == "partial"
    truth = expected.to_dict()["outputs"]["y"]["groups"]
    for row, group in output["groups"].items():
        if group["interval"] is None:  # then it must not rest on the failure
            pairs = zip(np.ravel(group["value"]), np.ravel(truth[row]["value"]), strict=False)
            assert all(found is None or found == same(value) for found, value in pairs), row

    again = kind.run(model, tmp_path / "study.zarr")
    assert (again.simulations, again.failed) == (result.simulations, result.failed)
    assert {call: model.calls().count(call) for call in failures} == failures


@every_kind
def test_stopping_and_resuming_repeats_nothing_and_ends_within_the_budget(
    name, undisturbed, tmp_path
):
    kind, (clean, expected), store = KINDS[name], undisturbed(name), tmp_path / "study.zarr"
    model = kind.model(tmp_path, interrupts_at=2 * clean.log.stat().st_size // 3)
    with pytest.raises(KeyboardInterrupt):
        kind.run(model, store)
    *finished, _ = before = model.calls()
    stored = sm.report(store).simulations
    assert len(set(finished)) <= stored < expected.simulations

    result = kind.run(model, store)
    later = model.calls()[len(before) :]
    assert len(set(finished + later)) <= result.simulations <= len(set(before + later))
    reruns = len(later) - (result.simulations - stored)
    assert reruns <= most_reruns(result.simulations - stored) + 1  # one tests the resumed store
    assert len(finished) + len(later) <= kind.budget
    if not kind.options:
        assert numbers(result) == same(numbers(expected))
    elif "budget" in kind.options:  # less what the reruns of two runs, and whole rounds, may cost
        assert result.simulations >= expected.simulations - 8
