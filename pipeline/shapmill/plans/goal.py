"""When a study stops before its budget is spent."""

from dataclasses import dataclass, field, replace

import numpy as np

from shapmill.analysis.analysis import Analysis, Scope
from shapmill.analysis.solution import Solution
from shapmill.analysis.solving import solve
from shapmill.core.arrays import Bools, Floats
from shapmill.core.decomposition import Decomposition, leaf_rows
from shapmill.core.plan import Record
from shapmill.core.tasks import Tasks
from shapmill.games.game import Game
from shapmill.plans.told import told_rows

FIRST_LOOK = 8  # coalitions a group; with fewer, an interaction of high order can pass for slopes
_PATIENCE_A_GROUP = 32
_NEGLIGIBLE = 4  # times smaller than the tolerance
_ROUNDING = 1e-9


@dataclass
class Precision:
    """Met by a settled ranking, or when each column has narrow bounds or narrow intervals.

    Bounds are certain and cheap, so they are looked at often. Intervals wait for checkpoints.
    """

    analysis: Analysis
    record: Record
    tolerance: float | None
    until_ranked: bool
    rests_on_bounds: bool = field(default=False, init=False)  # alone, at the last look
    _checkpoint: int = field(default=0, init=False)

    def next_check(self, coalitions: int) -> int:
        soon, later = coalitions + 1 + coalitions // 32, self._next_checkpoint(coalitions)
        return min(soon, later) if self.analysis.assumed else later

    def is_met(self, told: Tasks, coalitions: int) -> bool:
        table = told_rows(self.record.table(), told)
        if not table.done.any():
            return False
        games = self.analysis.games(table)
        self.rests_on_bounds = bool(self.analysis.assumed) and self._holds(games, estimates=False)
        if self.rests_on_bounds or self.tolerance is None or coalitions < self._checkpoint:
            return self.rests_on_bounds
        if not (is_met := self._holds(games, estimates=True)):
            self._checkpoint = self._next_checkpoint(coalitions)
        return is_met

    def _next_checkpoint(self, coalitions: int) -> int:
        comparisons = self.analysis.comparisons
        widest = max(comparison.n_groups for comparison in comparisons)
        return len(comparisons) * next_checkpoint(widest, -(-coalitions // len(comparisons)))

    def _holds(self, games: list[Game], estimates: bool) -> bool:
        solutions = solve(games, replace(self.analysis, estimates=estimates), Scope(is_brief=True))
        return all(map(self._holds_in, games, solutions))

    def _holds_in(self, game: Game, solution: Solution) -> bool:
        if self.until_ranked and self._is_ranked(solution):
            return True
        if self.tolerance is None:
            return False
        is_open = ~solution.is_exact
        for name, bounds in solution.bounds.items():
            is_open[solution.layout.columns[name]] &= ~bounds.narrower_than(self.tolerance).ravel()
        if not (is_open.any() and solution.has("value")):
            return not is_open.any()
        sizes = np.abs(solution.joined("value")[self.analysis.hierarchy.leaf_rows]).sum(axis=0)
        if len(game.coalitions) >= _PATIENCE_A_GROUP * game.comparison.n_groups:
            # Values that are all zero, or undefined, give a tolerance nothing to be a fraction of.
            is_open &= sizes > _ROUNDING * _ranges(game)
        return not is_open.any() or are_within(
            _reaches(solution)[:, is_open], self.tolerance * sizes[is_open]
        )

    def _is_ranked(self, solution: Solution) -> bool:
        """Only the full table could rank an output that has no assumptions, or contradicts them."""
        is_covered, spans = self.analysis.assumed.covers(solution.layout), solution.layout.columns
        assumed = (solution.bounds[name] for name, span in spans.items() if is_covered[span].any())
        feasible = [each for each in assumed if not each.infeasible]
        return bool(feasible) and all(each.ranking_settled for each in feasible)


def next_checkpoint(n_groups: int, finished: int) -> int:
    """Checkpoints lie a quarter apart, since each look is a chance to stop on a lucky interval."""
    checkpoint = FIRST_LOOK * n_groups
    while checkpoint <= finished:
        checkpoint += 2 * (checkpoint // 8)
    return checkpoint


def are_within(reaches: Floats, allowed: Floats) -> bool:
    """Columns with no interval (undefined, or never changing) hold no run back, unless all do."""
    is_judged: Bools = np.asarray(np.isfinite(reaches).all(axis=0))
    return bool(is_judged.any() and (reaches <= allowed)[:, is_judged].all())


def _reaches(solution: Solution) -> Floats:
    """Once only noise and allowances widen an interval, more coalitions cannot narrow it."""
    value, error = solution.joined("value"), solution.joined("error")
    if not solution.has("value interval"):
        return value * np.nan
    reach = np.abs(solution.joined("value interval") - value[:, None]).max(axis=1)
    return np.asarray(np.minimum(reach, _NEGLIGIBLE * error))


def _ranges(game: Game) -> Floats:
    blocks = (game.block(columns).levels[0] for columns in game.table.column_blocks())
    return np.concatenate([np.fmax.reduce(block) - np.fmin.reduce(block) for block in blocks])


def too_wide(decomposition: Decomposition, tolerance: float) -> list[str]:
    """The outputs that meet a tolerance neither by their intervals nor by their bounds."""
    leaves, missed = leaf_rows(decomposition.groups), []
    for each in decomposition.attributions:
        if each.interval is not None:
            allowed = tolerance * np.abs(each.value[leaves]).sum(axis=0)
            is_wide = np.ptp(each.interval, axis=1) / 2 > allowed
            if each.bounds is not None and each.status != "exact":
                is_wide &= ~(each.bounds[:, 1] - each.bounds[:, 0] <= allowed).all(axis=0)
            missed += [each.output.name] * bool(is_wide.any())
    return missed
