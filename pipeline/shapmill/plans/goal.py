"""Stopping once the report would be precise enough."""

from dataclasses import dataclass

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.analysis.limits import bounds_of
from shapmill.analysis.solution import solve
from shapmill.core.arrays import Bools
from shapmill.core.decomposition import Decomposition
from shapmill.core.plan import Record
from shapmill.core.tasks import Tasks
from shapmill.estimators.bounds.result import Bounds
from shapmill.games.derived import with_derived
from shapmill.games.game import Game
from shapmill.plans.told import told_rows

_PATIENCE_A_GROUP = 32
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Precision:
    """Met by a settled ranking, or when each output's bounds or intervals are narrow enough.

    In a run `by_bounds`, an interval counts only for an output whose bounds are open or infeasible.
    """

    analysis: Analysis
    record: Record
    tolerance: float | None
    until_ranked: bool
    by_bounds: bool

    def next_check(self, coalitions: int) -> int:
        if self.by_bounds:
            return coalitions + 1 + coalitions // 32
        from shapmill.estimators.gaussian_process.stopping import next_checkpoint

        n_games = len(self.analysis.comparisons)
        widest = max(comparison.n_groups for comparison in self.analysis.comparisons)
        return n_games * next_checkpoint(widest, -(-coalitions // n_games))

    def is_met(self, told: Tasks) -> bool:
        table = told_rows(self.record.table(), told)
        if not table.done.any():
            return False
        table = with_derived(table, self.analysis)
        games = [Game.of(table, each, self.analysis.spec) for each in self.analysis.comparisons]
        return all(map(self._is_met_in, games))

    def _is_met_in(self, game: Game) -> bool:
        bounds = bounds_of(game, self.analysis, is_brief=True) if self.analysis.assumed else {}
        closed = {name: each for name, each in bounds.items() if np.isfinite(each.limits).all()}
        if self.until_ranked and self._is_ranked(game, bounds):
            return True
        if self.tolerance is None:
            return False
        narrow = {name for name, each in closed.items() if each.narrower_than(self.tolerance)}
        if self.by_bounds and len(narrow) < len(closed):
            return False
        layout = game.table.layout
        rest = np.repeat(
            [o.name not in narrow for o in layout.outputs], [o.size for o in layout.outputs]
        )
        return not rest.any() or self._has_narrow_intervals(game, rest, self.tolerance)

    def _has_narrow_intervals(self, game: Game, columns: Bools, tolerance: float) -> bool:
        solution = solve(game, self.analysis, is_brief=True)
        if len(game.coalitions) >= _PATIENCE_A_GROUP * game.comparison.n_groups:
            # Values that are all zero, or undefined, give a tolerance nothing to be a fraction of.
            blocks = (game.levels(block)[0] for block in game.table.column_blocks())
            ranges = np.concatenate([np.fmax.reduce(b) - np.fmin.reduce(b) for b in blocks])
            columns = columns & (np.abs(solution.joined("value")).sum(axis=0) > _ROUNDING * ranges)
        return not columns.any() or solution.is_within(tolerance, columns)

    def _is_ranked(self, game: Game, bounds: dict[str, Bounds]) -> bool:
        """Only the full table could rank an output that has no assumptions, or contradicts them."""
        layout = game.table.layout
        is_covered = self.analysis.assumed.covers(layout)
        assumed = (bounds[name] for name, span in layout.columns.items() if is_covered[span].any())
        feasible = [each for each in assumed if not each.infeasible]
        return bool(feasible) and all(each.ranking_settled for each in feasible)


def too_wide(decomposition: Decomposition, tolerance: float) -> list[str]:
    """The outputs whose intervals miss a tolerance, and that have no bounds to meet it instead."""
    return [
        each.output.name
        for each in decomposition.attributions
        if each.interval is not None
        and (each.bounds is None or not np.isfinite(each.bounds).all())
        and (np.ptp(each.interval, axis=1) / 2 > tolerance * np.abs(each.value).sum(axis=0)).any()
    ]
