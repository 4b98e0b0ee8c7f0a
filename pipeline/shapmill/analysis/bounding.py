"""Bounds for a game, and its estimates held inside them."""

from dataclasses import replace
from functools import cache

import numpy as np

from shapmill.analysis.analysis import Analysis, Scope
from shapmill.analysis.rows import playing, with_idle_rows
from shapmill.analysis.solution import Solution
from shapmill.core.arrays import Bools, Floats
from shapmill.estimators.bounds.allowance import BRIEF_WORK, SOLVER_WORK
from shapmill.estimators.bounds.holding import held_inside, interval_inside
from shapmill.estimators.bounds.known import Coalitions
from shapmill.estimators.bounds.result import Bounds
from shapmill.estimators.bounds.table import MOST_UNASSUMED_CELLS, bound_table
from shapmill.estimators.bounds.valuation import Valuation
from shapmill.games.feasible import feasible_orders
from shapmill.games.game import Game
from shapmill.problems.orders import Orders

_MOST_VALUES_HINTED = 2**22  # with nothing assumed, bounds only yield hints on what might be


def add_bounds(solution: Solution, game: Game, analysis: Analysis, scope: Scope) -> None:
    layout = solution.layout
    most_cells = min(MOST_UNASSUMED_CELLS, _MOST_VALUES_HINTED // max(len(game.coalitions), 1))
    is_hinted = layout.width <= most_cells and not solution.is_exact[scope.shows(layout)].all()
    if not (layout.outputs and (analysis.assumed or is_hinted)):
        return
    solution.bounds = _bounds(solution, game, analysis, scope)
    plays = playing(game.comparison.orders.hierarchy, analysis.hierarchy)
    # One closed pair among open ones is not worth a table.
    idle = 0.0 if analysis.assumed else np.array([[-np.inf], [np.inf]])
    for name, found in solution.bounds.items():
        arrays, is_exact = solution.arrays[name], solution.is_exact[layout.columns[name]]
        if analysis.assumed or not is_exact.all():
            arrays["bounds"] = with_idle_rows(
                found.limits.reshape(-1, 2, len(is_exact)), plays, idle
            )
        if found.min_norm is not None:
            arrays["min_norm"] = with_idle_rows(found.min_norm.reshape(-1, len(is_exact)), plays, 0)
        if analysis.assumed and "value interval" in arrays and not is_exact.all():
            _hold_estimates(arrays, is_exact, analysis, is_noisy=len(game.draws) > 1)


def _bounds(solution: Solution, game: Game, analysis: Analysis, scope: Scope) -> dict[str, Bounds]:
    valued, wider = game.comparison, analysis.assumed_of(game.comparison)
    known = game.finest if wider is valued.finest else game.widened(wider)
    coalitions, read_own = Coalitions(known.coalitions, tuple(wider.names)), game.column_reader()

    @cache
    def under(orders: Orders, is_fixed: bool) -> Valuation:
        return Valuation(coalitions, wider, replace(valued, orders=orders), is_fixed)

    def valuation_of(column: int) -> Valuation:
        if not analysis.rules.feasible_orders:
            return under(valued.orders, True)
        if not solution.is_exact[column] or solution.is_masked[column]:
            return under(valued.orders, False)
        return under(feasible_orders(game, np.isnan(read_own(column))), True)

    return bound_table(
        valuation_of,
        known.column_reader(),
        solution.layout,
        analysis.assumed.among(wider.names),
        names=scope.outputs,
        min_norm=analysis.estimates and not scope.is_brief,
        work=BRIEF_WORK if scope.is_brief else SOLVER_WORK,
    )


def _hold_estimates(
    arrays: dict[str, Floats], is_exact: Bools, analysis: Analysis, is_noisy: bool
) -> None:
    limits = np.where(is_exact, np.nan, arrays["bounds"])
    held = held_inside(arrays["value"], limits, arrays["total"], analysis.hierarchy)
    arrays["value"] = np.where(is_exact | np.isnan(limits[:, 0]), arrays["value"], held)
    if not is_noisy:  # bounds know nothing of noise, so they cannot cut an interval that holds it
        ends = arrays["value interval"] = interval_inside(
            arrays["value interval"], arrays["value"], limits
        )
        with np.errstate(all="ignore"):
            arrays["share interval"] = np.sort(ends / arrays["total"], axis=1)
