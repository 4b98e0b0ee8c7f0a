"""Taking a study's games, block by block, through each kind of figure."""

from functools import partial

import numpy as np

from shapmill.analysis.analysis import Analysis, Scope
from shapmill.analysis.bounding import add_bounds
from shapmill.analysis.chain import add_links, add_up
from shapmill.analysis.figures import Figures, by_orders
from shapmill.analysis.intervals import Drawn, put_figures
from shapmill.analysis.rows import on_report_rows
from shapmill.analysis.solution import Solution
from shapmill.core.arrays import pieces
from shapmill.core.decomposition import Convergence
from shapmill.core.outputs import Output
from shapmill.estimators.estimate import Estimate, Estimator
from shapmill.estimators.exact import LEAST_PIECE, has_no_order
from shapmill.estimators.gaussian_process.estimate import GaussianProcess
from shapmill.estimators.methods import method_named
from shapmill.games.game import Block, Game
from shapmill.games.interactions import Interactions
from shapmill.games.measures import EXTREMES, MEASURES, are_too_many, extreme_steps
from shapmill.games.values import values_over
from shapmill.problems.orders import Orders

_MOST_TRACED_COLUMNS = 16
_ESTIMATE_OVERHEAD = 64  # arrays that an estimate holds at once, for each that an exact figure does


def solve(games: list[Game], analysis: Analysis, scope: Scope) -> list[Solution]:
    """One for each game, and if they form a chain, one more for their sum."""
    table = games[0].table
    new = partial(Solution, table.layout, len(analysis.grouping.groups), len(table.status))
    solutions, chained = [new() for _ in games], new() if analysis.is_chain else None
    solvers = [_Solver(*each, analysis, scope) for each in zip(games, solutions, strict=True)]
    for columns in table.column_blocks():
        if solvers[0].is_shown[columns].any():
            links = [solver.solve(solver.game.block(columns)) for solver in solvers]
            if chained:
                add_links(chained, links)
    for game, solution in zip(games, solutions, strict=True):
        _forgive_masked_cells(solution)
        add_bounds(solution, game, analysis, scope)
    if chained:
        add_up(chained, solutions)
    return [*solutions, chained] if chained else solutions


def add_detail(game: Game, solution: Solution, analysis: Analysis, scope: Scope) -> None:
    """The other measures, interactions and convergence, once the values are solved."""
    solver, layout = _Solver(game, solution, analysis, scope), solution.layout
    is_wanted = np.zeros(layout.width, np.bool_)
    for output in layout.outputs:
        is_wanted[layout.columns[output.name]] = not is_too_large_for_detail(output, game, analysis)
    for columns in game.table.column_blocks():
        if (is_wanted[columns] & solver.is_shown[columns]).any():
            solver.add_detail(game.block(columns).only(is_wanted[columns]))


def is_too_large_for_detail(output: Output, game: Game, analysis: Analysis) -> bool:
    is_partial = len(game.coalitions) < game.comparison.orders.n_coalitions
    cells = output.size * len(analysis.comparisons) * (_ESTIMATE_OVERHEAD if is_partial else 1)
    return are_too_many(len(analysis.grouping.leaves), cells)


class _Solver:
    def __init__(self, game: Game, solution: Solution, analysis: Analysis, scope: Scope) -> None:
        self.game, self.solution, self._analysis, self._scope = game, solution, analysis, scope
        self.is_shown = scope.shows(solution.layout)
        self._process = GaussianProcess(scope.store is not None, self.is_shown)

    def solve(self, block: Block) -> Drawn:
        game, solution, columns = self.game, self.solution, block.columns
        for name, levels in zip(("baseline", "counterfactual"), block.endpoints, strict=True):
            solution.put(name, columns, game.mean(levels))
        solution.put("total", columns, game.mean(block.totals))
        if block.is_gap.any():
            solution.undefined[columns] = block.is_gap[game.has_returned].sum(axis=0)
            solution.is_masked[columns] = np.isnan(block.levels[: game.replicates]).all(axis=(0, 1))
            for which, orders in by_orders(block, self._analysis):
                solution.is_blocked[columns[which]] = has_no_order(values_over(orders))

        figures = Figures(values_over, self._value_estimator, self._analysis)
        values, solution.is_exact[columns] = figures.of(block)
        drawn = Drawn.of(block, values)
        put_figures(solution, "value", drawn, solution.is_exact[columns])
        solution.notes += values.notes
        if self._scope.is_brief:
            solution.put("error", columns, values.half_width)
        return drawn

    @property
    def _value_estimator(self) -> Estimator:
        if name := self._analysis.method:
            return partial(method_named(name).estimate, seed=self._analysis.seed)
        return self._process

    def add_detail(self, block: Block) -> None:
        solution = self.solution
        for name, kind in (MEASURES | {"interactions": Interactions}).items():
            found, _ = Figures(kind, self._process, self._analysis).of(block)
            put_figures(solution, name, Drawn.of(block, found), solution.is_exact[block.columns])
        is_known = solution.is_exact[block.columns] & ~solution.is_masked[block.columns]
        for which, orders in by_orders(block, self._analysis):
            if (which := which & is_known).any():
                self._add_extremes(block.only(which), orders)
        analysis, is_open = self._analysis, ~solution.is_exact[block.columns]
        is_traced = analysis.estimates and not (analysis.method or analysis.rules.feasible_orders)
        if is_traced and is_open.sum() == len(solution.is_exact) <= _MOST_TRACED_COLUMNS:
            self._add_convergence(block)

    def _add_extremes(self, block: Block, orders: Orders) -> None:
        values = values_over(orders)
        places = block.places(values.coalitions)
        for run in pieces(len(block.columns), len(places) * len(block.levels), LEAST_PIECE):
            levels = self.game.mean(block.at(places, run).swapaxes(0, 1))
            ends = extreme_steps(values, np.ascontiguousarray(levels))
            found = on_report_rows(Estimate(ends, ends[0]), values, self._analysis.hierarchy)
            for name, end in zip(EXTREMES, found.draw_values, strict=True):
                self.solution.put(name, block.columns[run], end)

    def _add_convergence(self, block: Block) -> None:
        values, hierarchy = values_over(self.game.comparison.orders), self._analysis.hierarchy
        if self.solution.has("value") and (trace := self._process.convergence(block, values)):
            value, half_width = (
                on_report_rows(Estimate(part, part[-1]), values, hierarchy).draw_values
                for part in (trace.value, trace.half_width)
            )
            self.solution.convergence = Convergence(trace.simulations, value, half_width)


def _forgive_masked_cells(solution: Solution) -> None:
    """A cell that never has a number, such as the sea on a map of the land, is no gap."""
    for span in solution.layout.columns.values():
        is_masked, is_exact = solution.is_masked[span], solution.is_exact[span]
        is_masked &= not is_masked.all()
        is_exact[is_masked] = is_exact.all(where=~is_masked)
        solution.undefined[span][is_masked] = 0
        solution.is_blocked[span][is_masked] = False
