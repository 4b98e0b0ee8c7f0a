"""Every feature with every other, against brute force over permutations.

A case's name lists its features and seeds its game, so `-k` reruns one, or all with a feature.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations, product

import numpy as np
import pytest

from support import brute_force
from support.cases import FACTORS, Case, matrix
from support.combinations import SCALES, TOLERANCE, Comparison, Experiment
from support.records import interactions_in, measure_in
from support.studies import most_reruns

CASES = matrix(n_random=30)
ROUNDING, SOLVER = 1e-9, 1e-6


@dataclass
class Cell:
    """One cell of one output under one comparison: what is reported, and what is true."""

    experiment: Experiment
    record: dict
    output: str
    cell: int
    comparison: Comparison
    tried: set
    seeds: list

    def __str__(self):
        return f"{self.output}[{self.cell}] of comparison {self.column}"

    @property
    def column(self):
        return self.experiment.comparisons.index(self.comparison)

    @property
    def reported(self):
        return self.record["outputs"][self.output]

    def number(self, entry):
        """This cell's part of an entry of the record, with NaN for none."""
        if entry is None:
            return np.nan
        by_comparison = np.array(entry, dtype=float).reshape(len(self.experiment.comparisons), -1)
        return by_comparison[self.column, self.cell]

    def ends(self, name, key):
        return [self.number(end) for end in self.reported["groups"][name][key] or (None, None)]

    @cached_property
    def values(self):
        return {name: self.number(each["value"]) for name, each in self.reported["groups"].items()}

    def game(self, **conditions):
        conditions = {"seeds": self.seeds} | conditions
        return {
            s: self.experiment.levels(self.comparison.point(s), **conditions)[self.output][
                self.cell
            ]
            for s in self.comparison.cube
        }

    @cached_property
    def levels(self):
        return self.game()

    @cached_property
    def usable(self):
        return self.tried - self.experiment.gaps_of(self.output)

    @cached_property
    def known(self):
        """A result that breaks an `after` rule is ignored."""
        each = self.comparison
        return {
            s: level
            for s, level in self.levels.items()
            if each.point(s) in self.usable
            and all(first in s for first, then in each.orders.precedence if then in s)
        }

    @cached_property
    def orders(self):
        """Only a gap that has been met can rule an order out."""
        each, gaps = self.comparison, self.tried - self.usable
        if not self.experiment.case.feasible:
            return each.orders
        return each.orders.avoiding(s for s in each.cube if each.point(s) in gaps)

    @cached_property
    def truth(self):
        return self.orders.values(self.levels) | dict.fromkeys(self.comparison.idle, 0.0)

    @property
    def is_exact(self):
        return self.orders.visited <= self.known.keys()

    @property
    def has_endpoints(self):
        return {self.orders.start, self.orders.end} <= self.known.keys()

    @property
    def can_be_estimated(self):
        least = 2 * (len(self.experiment.names) + 2)
        return self.has_endpoints and len(self.usable & self.comparison.mixes) >= least


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    @cache
    def run(case):
        experiment = Experiment(case, tmp_path_factory.mktemp("case"))
        record = experiment.run().to_dict()
        tried = experiment.tried()
        seeds = sorted({seed for _, scale, seed in experiment.model.calls() if scale == 1})
        cells = [
            Cell(experiment, record, output, cell, comparison, tried, seeds)
            for output in experiment.outputs
            for cell in range(2 if output == "path" else 1)
            for comparison in experiment.comparisons
        ]
        return experiment, record, cells

    return run


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_combination_agrees_with_brute_force(case, outcome):
    experiment, record, cells = outcome(case)
    check_simulations(experiment, record, cells)
    assert list(record["outputs"]) == experiment.outputs
    rows = [
        name for name in brute_force.leaves_under(experiment.groups) if name not in experiment.hold
    ]
    for name, output in record["outputs"].items():
        assert list(output["groups"]) == rows
        is_exact = all(cell.is_exact for cell in cells if cell.output == name)
        assert output["status"] == ("exact" if is_exact else "partial"), name
    for cell in cells:
        check_levels(cell)
        if cell.is_exact:
            check_exact_values(cell)
        else:
            check_estimates(cell)
        check_bounds(cell)
        if case.effort == "tolerance":
            check_tolerance(cell)


def check_simulations(experiment, record, cells):
    case, calls = experiment.case, Counter(experiment.model.calls())
    points, needed = {point for point, _, _ in calls}, experiment.needed
    given = {tuple(experiment.sets["first"].values())} if case.is_by_hand else set()
    assert not points - needed - given, "these were simulated, and no order meets them"
    assert calls.total() - len(calls) <= (0 if case.is_by_hand else most_reruns(len(calls)))
    failed = sum(point in experiment.model.failing for point, _, _ in calls)
    assert (record["simulations"], record["failed"]) == (len(calls) - failed, failed)

    can_skip = case.feasible and case.gaps  # what lies only on orders that a gap has ruled out
    if case.effort in ("", "next_all"):
        assert all(cell.is_exact for cell in cells) if can_skip else needed <= experiment.tried()
    elif case.effort == "budget":
        # A budget that just covers the exact table is not worth leaving that untested.
        assert (len(calls) if len(points) == len(needed) else calls.total()) <= experiment.budget
        assert can_skip or len(points) >= min(len(needed), experiment.allowed_points)


def check_levels(cell):
    if cell.has_endpoints:
        start, end = cell.levels[cell.orders.start], cell.levels[cell.orders.end]
        found = [cell.number(cell.reported[key]) for key in ("baseline", "counterfactual", "total")]
        assert found == pytest.approx([start, end, end - start], abs=ROUNDING), str(cell)


def check_exact_values(cell):
    case, orders = cell.experiment.case, cell.orders
    assert cell.values == pytest.approx(cell.truth, abs=ROUNDING), str(cell)
    if case.draws and not case.replicates:
        drawn = [orders.values(cell.game(scale=scale)) for scale in SCALES]
        for name in orders.members:
            span = sorted(values[name] for values in drawn)
            assert cell.ends(name, "interval") == pytest.approx(span, abs=ROUNDING), (
                str(cell),
                name,
            )
    if case.nests or case.rule or orders is not cell.comparison.orders:
        return
    for leaf in orders.free:
        group = cell.reported["groups"][leaf]
        expected = {
            "ceteris_paribus": brute_force.ceteris_paribus(cell.levels, [leaf], orders.start),
            "leave_one_out": brute_force.leave_one_out(cell.levels, [leaf], orders.end),
        }
        found = {key: cell.number(measure_in(group, key)[0]) for key in expected}
        assert found == pytest.approx(expected, abs=ROUNDING), (str(cell), leaf)
    players = {leaf: [leaf] for leaf in orders.free}
    for pair in list(combinations(orders.free, 2))[::4]:
        expected = brute_force.interaction(cell.levels, players, *pair, orders.start)
        found = cell.number(interactions_in(cell.reported)[pair][0])
        assert found == pytest.approx(expected, abs=ROUNDING), (str(cell), pair)


def check_estimates(cell):
    values = cell.values
    if not (cell.can_be_estimated or np.isfinite(list(values.values())).all()):
        return
    assert np.isfinite(list(values.values())).all(), (str(cell), values)
    sums = {
        name: sum(values[leaf] for leaf in leaves) for name, leaves in cell.orders.members.items()
    }
    assert values == pytest.approx(sums | dict.fromkeys(cell.comparison.idle, 0), abs=SOLVER)
    if cell.has_endpoints:
        total = cell.levels[cell.orders.end] - cell.levels[cell.orders.start]
        assert sum(values[leaf] for leaf in cell.orders.free) == pytest.approx(total, abs=SOLVER)
    for name, value in values.items():
        low, high = cell.ends(name, "interval")
        if np.isnan([low, high]).all():  # only a value that the table settles may go without
            assert value == pytest.approx(cell.truth[name], abs=ROUNDING), (str(cell), name)
        elif not cell.experiment.case.draws:
            assert low - ROUNDING <= value <= high + ROUNDING, (str(cell), name)


def check_bounds(cell):
    found = {}
    for name, truth in cell.truth.items():
        low, high = cell.ends(name, "bounds")
        low, high = -np.inf if np.isnan(low) else low, np.inf if np.isnan(high) else high
        assert low - SOLVER <= truth <= high + SOLVER, (str(cell), name)
        found[name] = low, high
    if cell.is_exact or not cell.experiment.assume:
        return

    found = np.array([found[name] for name in cell.orders.members])

    assumed = cell.experiment.assumed(cell.output)
    tightest = np.array([*cell.orders.bounds(cell.known, *assumed, cell.comparison.cube).values()])
    told = f"{cell}, rows {list(cell.orders.members)}"
    if any("outer" in note for note in cell.record["notes"] + cell.reported["notes"]):
        assert (found[:, 0] <= tightest[:, 0] + SOLVER).all(), told
        assert (found[:, 1] >= tightest[:, 1] - SOLVER).all(), told
    else:
        np.testing.assert_allclose(found, tightest, rtol=0, atol=SOLVER, err_msg=told)


def check_tolerance(cell):
    """Noise and gaps may keep intervals wide, and a regrouped table is not the one that was run."""
    case = cell.experiment.case
    if cell.is_exact or case.replicates or case.draws or case.gaps or case.regroup:
        return
    sizes = cell.values if np.isfinite(list(cell.values.values())).all() else cell.truth
    allowed = TOLERANCE * np.abs(list(sizes.values())).sum() + ROUNDING
    half_widths = [np.ptp(cell.ends(leaf, "interval")) / 2 for leaf in cell.orders.free]
    widths = [np.ptp(cell.ends(leaf, "bounds")) for leaf in cell.orders.free]
    assert np.max(half_widths) <= allowed or np.max(widths) <= allowed, str(cell)


@pytest.mark.parametrize("kind", ["estimates", "noise", "draws"])
def test_intervals_cover_over_the_matrix(kind, outcome):
    """With replicates, the truth is the mean over all seeds. The draws lie on both sides of it."""
    counted, missed = 0, Counter()
    for case in CASES:
        if kind != ("draws" if case.draws else "noise" if case.replicates else "estimates"):
            continue
        for cell in outcome(case)[2]:
            for name, truth in cell.orders.values(cell.game(seeds=[None])).items():
                low, high = cell.ends(name, "interval")
                if np.isfinite(low) and (high > low or abs(low - truth) > ROUNDING):
                    counted += 1
                    missed[str(case)] += not low - ROUNDING <= truth <= high + ROUNDING
    assert counted >= 100
    assert missed.total() <= 0.1 * counted, f"of {counted}: {(+missed).most_common()}"


def test_every_two_features_meet_in_the_matrix():
    met = set().union(*(case.pairs for case in CASES))
    for first, second in combinations(FACTORS, 2):
        for a, b in product(FACTORS[first], FACTORS[second]):
            assert ((first, a), (second, b)) in met or not Case(**{first: a, second: b}).is_possible
