"""Stopping once the report would be precise enough."""

from collections.abc import Callable
from dataclasses import dataclass

from shapmill.core.outputs import Layout
from shapmill.core.table import Table
from shapmill.core.tasks import Rows
from shapmill.methods.reduce.analysis import Analysis
from shapmill.methods.reduce.columns import solve
from shapmill.methods.reduce.derived import with_derived
from shapmill.methods.reduce.game import Game
from shapmill.methods.reduce.limits import bounds_of


@dataclass(frozen=True)
class Precision:
    """Met by narrow enough bounds, a settled ranking or narrow enough intervals.

    `by_bounds` runs choose coalitions for the bounds' sake, so their intervals stop nothing.
    """

    analysis: Analysis
    layout: Callable[[], Layout]
    tolerance: float | None
    until_ranked: bool
    by_bounds: bool

    def next_check(self, coalitions: int) -> int:
        if self.by_bounds:
            return coalitions + 1 + coalitions // 32
        from shapmill.methods.surrogate.stopping import next_checkpoint

        n_games = len(self.analysis.comparisons)
        widest = max(comparison.n_groups for comparison in self.analysis.comparisons)
        return n_games * next_checkpoint(widest, -(-coalitions // n_games))

    def is_met(self, rows: Rows) -> bool:
        if not rows.done.any():
            return False
        table = with_derived(Table.of(rows, self.layout()), self.analysis)
        games = [Game.of(table, each, self.analysis.spec) for each in self.analysis.comparisons]
        return all(self._by_bounds(game) or self._by_intervals(game) for game in games)

    def _by_bounds(self, game: Game) -> bool:
        if not self.analysis.assumed:
            return False
        every = bounds_of(game, self.analysis, is_brief=True)
        if self.tolerance and all(
            bounds.narrower_than(self.tolerance) for bounds in every.values()
        ):
            return True
        # An output of which nothing is assumed could only be ranked from the full table.
        layout = game.table.layout
        assumptions = self.analysis.assumed.for_columns(layout)
        ranked = (every[name] for name, where in layout.columns.items() if any(assumptions[where]))
        return self.until_ranked and all(bounds.ranking_settled for bounds in ranked)

    def _by_intervals(self, game: Game) -> bool:
        if self.by_bounds or self.tolerance is None:
            return False
        return solve(game, self.analysis, is_brief=True).is_within(self.tolerance)
