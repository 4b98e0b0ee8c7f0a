"""Tables that are generated block by block, and are never in memory whole."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import shapmill
from shapmill.analysis.analysis import Analysis, Scope
from shapmill.analysis.reducer import reduce_study
from shapmill.api import suggesting
from shapmill.core import table as tables
from shapmill.core.errors import InputError
from shapmill.core.outputs import Axis, Layout, Output
from shapmill.core.table import Table
from shapmill.core.tasks import Status, Tasks
from shapmill.estimators.variance.rounds import Rounds
from shapmill.games import measures
from shapmill.plans.choice import Effort, choose_plan
from shapmill.plans.rounds import RoundPlan
from shapmill.plans.told import MOST_SAMPLED_COLUMNS, ColumnSample, told_rows
from shapmill.problems.effects.inputs import build_inputs
from shapmill.problems.spec import Spec
from shapmill.reports.result import Result

RISING = {"monotone": "increasing"}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(tables, "VALUES_A_BLOCK", 2**15)


def analysis(n, **options):
    return Analysis(Spec.of_names([f"g{i}" for i in range(n)]), **options)


def layout_of(*shape):
    axes = tuple(Axis(f"axis{i}", range(size)) for i, size in enumerate(shape))
    return Layout((Output("first"), Output("field", axes), Output("last")))


def levels(masks, columns):
    """Column c is 1 + c g0 + g1 + ... + g5 + 6 g0 g1 g2, so later groups are null."""
    masks = masks.astype(np.int64)[:, None]
    return 1.0 + (masks & 1) * columns + np.bitwise_count(masks & 62) + 6 * (masks & 7 == 7)


def generated(masks, layout, levels=levels):
    masks = np.array(masks, dtype=np.uint64)

    def read(rows, columns):
        values = levels(masks[rows], np.arange(*columns.indices(layout.width)))
        values.flags.writeable = False
        return values

    tasks, status = Tasks(masks[:, None], np.zeros(len(masks), int)), np.ones(len(masks), np.uint8)
    return Table(tasks, status, np.ones(len(masks)), layout, read, {}, {})


def by_name(table, analysis):
    return {a.output.name: a for a in reduce_study(table, analysis).in_detail().attributions}


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


class Run:
    """A serial run, which is its own record."""

    def __init__(self, layout, stored=(), levels=levels):
        self.layout, self.masks, self.levels = layout, list(stored), levels

    def table(self):
        return generated(self.masks, self.layout, self.levels)

    def finish(self, analysis, effort, batch=7):
        plan = choose_plan(analysis, effort, [], len(self.masks), self)
        new = np.arange(len(self.masks))
        while True:
            for rows in self.table().row_blocks(new):
                plan.tell(rows)
            if not len(tasks := plan.ask(batch)):
                return self.masks
            new = len(self.masks) + np.arange(len(tasks))
            self.masks += tasks.masks[:, 0].tolist()


def test_a_field_has_the_values_of_its_formula(monkeypatch):
    monkeypatch.setattr(tables, "VALUES_A_BLOCK", 2**18)  # of several pieces each
    masks = np.random.default_rng(0).permutation(128)
    field = by_name(generated(masks, layout_of(50, 101)), analysis(7))["field"]
    columns = np.arange(1, 5051).reshape(50, 101)
    assert np.allclose(field.value[0], columns + 2) and not field.value[6].any()
    assert np.allclose(field.value[1:6].T, [3, 3, 1, 1, 1])
    assert np.allclose(field.share[0], (columns + 2) / (columns + 11))
    assert np.allclose(field.interactions[0, 1], 3)
    assert (field.measures["leave_one_out"][0] == columns + 6).all()


def test_bounds_in_many_blocks_are_those_of_each_column_alone(monkeypatch):
    monkeypatch.setattr(tables, "VALUES_A_BLOCK", 1)
    masks, assume = [0, 1, 2, 7, 9, 12, 15], {"steps": [0, 15]}
    field = by_name(generated(masks, layout_of(20)), analysis(4, assume=assume))["field"]
    for cell in range(20):
        values = np.full(16, np.nan)
        values[masks] = levels(np.array(masks), cell + 1)[:, 0]
        alone = shapmill.decompose(values, list("abcd"), assume).decomposition.attributions[0]
        expected = np.nan if alone.status == "infeasible" else alone.bounds
        np.testing.assert_allclose(field.bounds[..., cell], expected)
    refuted = np.isnan(field.bounds[0, 0])
    assert f"In all, {refuted.sum()} of 20 cells contradict them." in field.notes
    assert any(f"on field[{refuted.argmax()}]:" in note for note in field.notes)


def test_formulas_in_many_blocks_are_numpys():
    masks, layout = np.arange(64), layout_of(3, 700)
    whole = levels(masks, np.arange(layout.width))
    field, last = whole[:, 1:-1], whole[:, -1:]
    expected = {
        "log(field) / last": np.log(field) / last,
        "field[2] / mean(field)": field[:, 1400:] / field.mean(axis=1, keepdims=True),
        "max(field) * min(field) + sum(field[1])": (
            field.max(axis=1) * field.min(axis=1) + field[:, 700:1400].sum(axis=1)
        ),
        "+".join(["last"] * 200): 200 * last,
    }
    found = by_name(generated(masks, layout), analysis(6, derive={text: text for text in expected}))
    for text, values in expected.items():
        alone = shapmill.decompose(values, list("abcdef")).decomposition.attributions[0]
        assert np.allclose(found[text].value.ravel(), alone.value.ravel())


def test_a_formula_that_fails_in_a_late_block_names_the_coalition():
    late = analysis(6, derive={"y": "log(2000 - field)"})
    with pytest.raises(InputError, match=r"'y' = .* coalition g0\+.*needs log\(0\)"):
        reduce_study(generated(range(64), layout_of(2100)), late)


@pytest.mark.parametrize(
    ("n", "rows", "cells", "options"),
    [
        (10, 1024, 4000, {"derive": {"a": "field / sum(field)", "b": "log(mean(a))"}}),
        (12, 4096, 400, {"assume": RISING}),
        (10, 500, 8000, {"assume": {"outputs": {"last": RISING}}, "method": "permutation"}),
    ],
)
def test_a_report_holds_a_small_part_of_the_table(n, rows, cells, options):
    effort = Effort(budget=rows)
    masks = Run(layout_of(1)).finish(analysis(n, method=options.get("method")), effort, rows)
    table, chosen = generated(masks, layout_of(cells)), analysis(n, **options)
    reduce_study(
        generated(masks, layout_of(1)), chosen, Scope(is_brief=True)
    )  # loads the libraries
    _, peak = peak_of(lambda: Result(reduce_study(table, chosen, Scope(is_brief=True))).render())
    assert peak < 8 * rows * cells / 4


@pytest.mark.parametrize(
    ("effort", "options"),
    [
        (Effort(budget=120), {}),
        (Effort(budget=120, until_ranked=True), {"assume": {"outputs": {"last": RISING}}}),
    ],
)
def test_a_plan_holds_no_rows(effort, options):
    cells, chosen = 50_000, analysis(8, **options)
    Run(layout_of(1)).finish(chosen, effort)  # loads the libraries
    stored = Run(layout_of(1)).finish(chosen, Effort(budget=100))
    _, peak = peak_of(lambda: Run(layout_of(cells), stored).finish(chosen, effort))
    assert peak < 8 * cells * 100 / 4


def test_a_tolerance_is_judged_without_holding_the_table(monkeypatch):
    monkeypatch.setattr(tables, "VALUES_A_BLOCK", 2**16)
    cells, chosen, effort = 4000, analysis(11, method="permutation"), Effort(tolerance=0.2)
    stored = Run(layout_of(1)).finish(chosen, Effort(budget=1500), batch=1500)
    Run(layout_of(1), stored).finish(chosen, effort)  # loads the libraries
    masks, peak = peak_of(lambda: Run(layout_of(cells), stored).finish(chosen, effort))
    assert masks == stored and peak < 8 * cells * 1500 / 2


def test_a_wide_run_makes_the_same_choices_however_it_is_cut():
    def late(masks, columns):
        return np.where(columns < 2000, np.nan, levels(masks, columns))

    layout, effort = layout_of(5000), Effort(budget=50)
    whole = Run(layout, levels=late).finish(analysis(7), effort, batch=1)
    assert Run(layout, levels=late).finish(analysis(7), effort, batch=9) == whole
    assert Run(layout, whole[:31], late).finish(analysis(7), effort) == whole


@pytest.mark.parametrize(("defined", "simulations"), [(-1, 2), (1234, 30)])
def test_one_number_anywhere_in_an_endpoint_keeps_a_run_going(defined, simulations):
    def sparse(masks, columns):
        return np.where(
            (masks[:, None] < 127) | (columns == defined), levels(masks, columns), np.nan
        )

    run = Run(layout_of(50_000), levels=sparse)
    assert len(run.finish(analysis(7), Effort(budget=30), batch=1)) == simulations


def test_the_sample_has_small_outputs_numbers_and_assumptions():
    layout, values = layout_of(100_000), np.ones((2, 100_002))
    values[0] = values[1, 1:90_000] = np.nan
    sample = ColumnSample(analysis(3), lambda: layout, by_bounds=False)
    assert sample.of(values[:1]).shape == (1, 0) and np.isfinite(sample.of(values)[1]).all()
    assert len(sample.columns) == MOST_SAMPLED_COLUMNS and {0, 100_001} <= set(sample.columns)

    assumed = analysis(3, assume={"outputs": {"field[95000]": RISING}})
    sample = ColumnSample(assumed, lambda: layout, by_bounds=True)
    sample.of(values)
    assert sample.columns.tolist() == [95_001] and all(sample.assumptions(assumed.comparisons[0]))


def test_a_goal_sees_only_what_was_told():
    done, failed, withdrawn = Status.DONE, Status.CRASH, Status.WITHDRAWN
    status = np.array([done, failed, failed, withdrawn, done, failed, done], dtype=np.uint8)
    table = replace(generated([0, 1, 2, 3, 1, 4, 5], layout_of(1)), status=status)
    seen = told_rows(table, Tasks.crossing([0, 1, 4], [0], 3))
    assert seen.tasks.masks[:, 0].tolist() == [0, 1, 4] and seen.failed.tolist() == [0, 0, 1]
    assert seen.read_columns(slice(1, 2))[:2, 0].tolist() == [1, 2]


def test_stored_rounds_are_judged_once_all_are_told():
    class Goal:
        seen = ()

        def ends_run(self, told):
            self.seen += (len(told),)
            return True

    rounds, goal = Rounds(build_inputs({"a": np.arange(10)}), 0), Goal()
    plan, tasks = RoundPlan(rounds, 100, goal), rounds.tasks(np.arange(64 * rounds.width))
    table = replace(generated([0] * len(tasks), layout_of(2000)), tasks=tasks)
    for rows in table.row_blocks(table.done):
        plan.tell(rows)
    assert plan.remaining == len(plan.ask(1)) == 0 and goal.seen == (len(tasks),)


def test_next_holds_a_small_part_of_the_table():
    def gappy(masks, columns):
        return np.where((masks[:, None] == 9) & (columns == 40_000), np.nan, levels(masks, columns))

    table = replace(generated(range(200), layout_of(50_000), gappy), seconds=np.full(200, np.nan))
    (blanks, is_filled), peak = peak_of(lambda: suggesting._blanks(table))
    assert list(blanks) == [9] and suggesting._lacking(table, blanks[9], is_filled) == ["field"]
    masks, other = peak_of(lambda: suggesting._untried(table, analysis(8, assume=RISING), 3))
    assert masks[0] == 255 and max(peak, other) < 8 * 200 * 50_000 / 8


def test_a_large_output_has_no_detail_and_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(measures, "MOST_FIGURES", 60 * 100)
    table, derive = generated(range(64), layout_of(2, 100)), {"part": "field[0]"}
    result = Result(reduce_study(table, analysis(6, derive=derive)))
    detailed = [a.output.name for a in result.decomposition.attributions if a.measures]
    assert detailed == ["first", "last", "part"]
    assert "derive a part" in result.render(detail=True, output="field[1, 5]")
    assert "derive a part" not in result.render() + result.render(detail=True, output="part")
    with pytest.raises(InputError, match="derive a part"):
        result.plot(kind="interactions", output="field")


def test_a_field_costs_little_more_than_its_values_and_shares(monkeypatch):
    def masked(masks, columns):
        return np.where(columns % 1000 == 999, np.nan, levels(masks, columns))

    monkeypatch.setattr(measures, "MOST_FIGURES", 1000)
    monkeypatch.setattr(tables, "VALUES_A_BLOCK", 2**17)
    cells, chosen = 500_000, analysis(4)
    reduce_study(generated(range(16), layout_of(2000), masked), chosen)  # loads the libraries
    table = generated(range(16), layout_of(500, 1000), masked)
    result, peak = peak_of(lambda: Result(reduce_study(table, chosen)))
    assert peak < 8 * cells * (4 + 4 + 3 + 2)
    assert peak_of(result.render)[1] < 8 * cells * 3
    with pytest.raises(InputError, match=r"run from field\[0, 0\] to field\[499, 999\]"):
        result.render(output="field[500, 0]")


def test_checking_assumptions_names_no_cells(monkeypatch):
    monkeypatch.setattr(Output, "cell_names", None)
    chosen = analysis(3, assume={"outputs": {"field": RISING, "y": RISING}}, derive={"y": "field"})
    layout = chosen.layout(layout_of(10**6, 10**6))
    found = chosen.assumed.for_columns(layout, [0, 1, 10**12, 10**12 + 1])
    assert list(map(bool, found)) == [False, True, True, False]


@pytest.mark.parametrize(("gap", "status"), [(None, "exact"), (5, "partial")])
def test_cells_that_never_have_a_number_leave_the_rest_of_a_map_exact(gap, status):
    masks = np.arange(8)
    field = np.column_stack([masks * np.nan, masks & 1, np.where(masks == gap, np.nan, masks)])
    found = shapmill.decompose({"map": field, "none": field[:, [0, 0]]}, list("ABC")).decomposition
    land, nothing = found.attributions
    assert (land.status, nothing.status) == (status, "partial")
    assert np.isnan(land.value[:, 0]).all() and land.value[:, 1].tolist() == [1, 0, 0]
    assert "No simulation gave a number for 1 cell." in land.notes
    assert any("for 1 coalition" in note for note in land.notes) == bool(gap)
