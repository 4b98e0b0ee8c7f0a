"""The one step from a block to figures: any weights, exact where they can be, else estimated."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.analysis.rows import on_report_rows
from shapmill.core.arrays import Bools
from shapmill.estimators.estimate import Estimate, Estimator
from shapmill.estimators.exact import exact, has_no_order
from shapmill.games.feasible import feasible_orders
from shapmill.games.game import Block
from shapmill.games.values import values_over
from shapmill.games.weights import Weights
from shapmill.problems.orders import Orders


@dataclass(frozen=True)
class Figures:
    kind: Callable[[Orders], Weights]
    estimator: Estimator
    analysis: Analysis

    def of(self, block: Block) -> tuple[Estimate, Bools]:
        """On the rows of the report; and which columns are exact throughout."""
        found, is_exact = None, np.zeros(len(block.columns), np.bool_)
        for which, orders in by_orders(block, self.analysis):
            own, is_exact[which] = self._under(orders, block.only(which))
            if not which.all():
                found = found or Estimate.blank(len(block.levels), len(own.half_width), len(which))
            found = found.overlaid((which,), own) if found else own
        assert found
        return found, is_exact

    def _under(self, orders: Orders, block: Block) -> tuple[Estimate, Bools]:
        weights, hierarchy = self.kind(orders), self.analysis.hierarchy
        nothing = Estimate.blank(len(block.levels), len(weights.rows), len(block.columns))
        if has_no_order(values_over(orders)) or not len(weights.rows):
            return on_report_rows(nothing, weights, hierarchy), np.zeros(len(block.columns), bool)
        found = exact(block, weights)
        is_exact = np.asarray(~np.isnan(found.half_width).any(axis=0))
        if self.analysis.rules.feasible_orders and self.kind is values_over:
            # A failure anywhere would move the weights of every value.
            found = nothing.overlaid((is_exact,), found.at(is_exact))
        found = on_report_rows(found, weights, hierarchy)
        if self.analysis.estimates and (is_open := ~is_exact & _has_a_change(block)).any():
            guess = self._guess(orders, block.only(is_open))
            # An exact figure yields only to an estimate that the others add up to.
            is_kept = ~np.isnan(found.half_width[:, is_open]) & ~(guess.reach > 0)
            guess = guess.overlaid((is_kept,), found.at(is_open).at(is_kept))
            found = found.overlaid((is_open,), guess)
        return found, is_exact

    def _guess(self, orders: Orders, block: Block) -> Estimate:
        """Where gaps rule out orders, more may lie among the coalitions that are yet to be tried.

        By the rule of three, k gaps leave 3 / k of their effect in doubt.
        """
        if not orders.is_ruled_out:
            return self._estimated(orders, block)
        game, is_gap = block.game, block.is_gap[:, 0]
        found = self._estimated(feasible_orders(game, is_gap, foresees=True), block)
        ignoring = self._estimated(game.comparison.orders, block)
        effect = np.abs(game.mean(found.draw_values - ignoring.draw_values))
        effect = np.fmax(effect, np.fmax.reduce(effect, axis=0) / 2) * (effect > 0)
        return replace(found, allowance=found.allowance + effect * min(1, 3 / is_gap.sum()))

    def _estimated(self, orders: Orders, block: Block) -> Estimate:
        weights = self.kind(orders)
        nothing = Estimate.blank(len(block.levels), 0, len(block.columns))
        found = self.estimator(block, weights) if len(weights.rows) else nothing
        return on_report_rows(found, weights, self.analysis.hierarchy)


def by_orders(block: Block, analysis: Analysis) -> Iterator[tuple[Bools, Orders]]:
    """The columns that have the same orders."""
    if not (analysis.rules.feasible_orders and block.is_gap.any()):
        yield np.ones(len(block.columns), np.bool_), block.game.comparison.orders
        return
    patterns, which = np.unique(block.is_gap, axis=1, return_inverse=True)
    for number, is_gap in enumerate(patterns.T):
        yield which.ravel() == number, feasible_orders(block.game, is_gap)


def _has_a_change(block: Block) -> Bools:
    """By column: both endpoints are known, or holding a group has moved one to an untried mix."""
    game = block.game
    is_known = ~np.isnan(game.mean(block.totals))
    if is_known.any() or game.comparison.endpoints == game.comparison.finest.endpoints:
        return is_known
    has_failed = block.is_gap[game.endpoints[game.endpoints >= 0]].any(axis=0)
    return np.asarray(~(has_failed | np.isnan(game.mean(block.of(game.finest).totals))))
