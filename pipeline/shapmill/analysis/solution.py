"""Values and intervals for every column of a game: exact where it can be, else estimated."""

from bisect import bisect
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.core.decomposition import Convergence, is_blank, pieces
from shapmill.estimators import noise
from shapmill.estimators.gaps import allowance
from shapmill.estimators.gaussian_process.budget import least_budget
from shapmill.estimators.sampling.methods import method_named
from shapmill.games.game import Game
from shapmill.games.measures import measures
from shapmill.games.owen import owen_values
from shapmill.games.shapley import shapley_values

_MOST_TRACED_COLUMNS = 16
_LEAST_PIECE = 256  # columns; numpy is slow along shorter rows
_NEGLIGIBLE = 4  # times smaller than the tolerance


class Solution:
    """Each output's arrays, whose last axis is the cell. Groups are the game's, parents included.

    An array takes no room until it has a number, so a large output pays only for what it has.
    """

    def __init__(self, game: Game) -> None:
        self._layout = layout = game.table.layout
        self._starts = [span.start for span in layout.columns.values()]
        n_groups = len(game.comparison.grouping.groups)
        self.arrays = {o.name: {"value": _blank(n_groups, o.size)} for o in layout.outputs}
        self.is_exact: Bools = np.zeros(layout.width, np.bool_)
        self.is_masked: Bools = np.zeros(layout.width, np.bool_)
        # By column: the coalitions that returned NaN, and the draws of the parameters with a value.
        self.undefined = np.zeros(layout.width, np.min_scalar_type(len(game.coalitions)))
        self.draws_used = np.zeros(layout.width, np.min_scalar_type(len(game.rows)))
        self.convergence: Convergence | None = None
        self.notes: list[str] = []

    def put(self, name: str, columns: Ints, values: Floats) -> None:
        """`columns` are the table's, in rising order."""
        first, last = (bisect(self._starts, column) for column in columns[[0, -1]].tolist())
        cuts = [0, *np.searchsorted(columns, self._starts[first:last]).tolist(), len(columns)]
        for at, (start, stop) in enumerate(pairwise(cuts), first - 1):
            output, own = self._layout.outputs[at], values[..., start:stop]
            arrays = self.arrays[output.name]
            if name not in arrays:
                arrays[name] = _blank(*values.shape[:-1], output.size)
            if not is_blank(own):
                if not arrays[name].flags.writeable:
                    arrays[name] = arrays[name].copy()
                arrays[name][..., columns[start:stop] - self._starts[at]] = own

    def has(self, name: str) -> bool:
        return any(name in arrays for arrays in self.arrays.values())

    def joined(self, name: str) -> Floats:
        """For all the table's columns."""
        shape = next(arrays[name].shape[:-1] for arrays in self.arrays.values() if name in arrays)
        parts = (
            self.arrays[o.name].get(name, _blank(*shape, o.size)) for o in self._layout.outputs
        )
        return np.concatenate(list(parts), axis=-1)

    def is_within(self, tolerance: float, columns: Bools) -> bool:
        """Whether each half-width is below a fraction of its column's sum of absolute values."""
        if not self.has("interval"):
            return False
        from shapmill.estimators.gaussian_process.estimate import Estimate
        from shapmill.estimators.gaussian_process.stopping import within_tolerance

        value, interval = self.joined("value")[..., columns], self.joined("interval")[..., columns]
        reach = np.abs(interval - value[:, None]).max(axis=1)
        if self.has("sampling_error"):
            # Once only noise and failures widen an interval, more coalitions cannot narrow it.
            reach = np.minimum(reach, _NEGLIGIBLE * self.joined("sampling_error")[..., columns])
        return within_tolerance(Estimate(value, reach, value[None]), tolerance)


def _blank(*shape: int) -> Floats:
    return np.broadcast_to(np.nan, shape)


def solve(game: Game, analysis: Analysis, is_brief: bool = False) -> Solution:
    """`is_brief` gives only values and intervals, and what a tolerance needs to judge them."""
    layout, solution = game.table.layout, Solution(game)
    is_detailed = np.zeros(layout.width, np.bool_)
    for output in () if is_brief else layout.outputs:
        is_detailed[layout.columns[output.name]] = not analysis.is_too_large_for_detail(output)
    for block in game.table.column_blocks():
        _Block(game, analysis, solution, is_brief, is_detailed).solve(block)
    # A cell that never has a number, such as the sea on a map of the land, is no gap in the table.
    for span in layout.columns.values():
        is_masked, is_exact = solution.is_masked[span], solution.is_exact[span]
        is_masked &= not is_masked.all()
        is_exact[is_masked] = is_exact.all(where=~is_masked)
        solution.undefined[span][is_masked] = 0
    return solution


@dataclass
class _Block:
    game: Game
    analysis: Analysis
    solution: Solution
    is_brief: bool
    is_detailed: Bools  # by column

    def solve(self, block: slice) -> None:
        game, solution = self.game, self.solution
        levels, columns = game.levels(block), np.arange(block.start, block.stop)
        for name, size in (("baseline", 0), ("counterfactual", game.comparison.n_groups)):
            solution.put(name, columns, self._mean(game.endpoint(levels, size)))
        solution.put("total", columns, self._mean(self._totals(levels)))
        is_missing = np.isnan(levels[: game.replicates])
        has_gaps = is_missing.any(axis=(0, 1))
        if has_gaps.any():
            has_returned = game.table.done[game.rows[: game.replicates]].all(axis=0)
            solution.undefined[block] = np.asarray(is_missing.any(axis=0))[has_returned].sum(axis=0)
            solution.is_masked[block] = is_missing.all(axis=(0, 1))

        is_exact = np.asarray(game.is_full & ~has_gaps)
        if game.comparison.grouping.is_nested:
            self._owen(levels, columns)
        elif is_exact.all():
            self._exact(levels, columns)
        else:
            if is_exact.any():
                self._exact(levels.compress(is_exact, axis=2), columns[is_exact])
            if not (is_exact | solution.is_masked[block]).all():
                self._estimate(levels[..., ~is_exact], columns[~is_exact])

    def _exact(self, levels: Floats, columns: Ints) -> None:
        order, by_coalition = self.game.by_mask, levels.swapaxes(0, 1)
        parts = [
            shapley_values(by_coalition[order, :, piece])
            for piece in pieces(len(columns), len(order) * len(levels), _LEAST_PIECE)
        ]
        self._put_values(np.concatenate(parts, axis=2).swapaxes(0, 1), levels, columns)
        self.solution.is_exact[columns] = True
        if (is_detailed := self.is_detailed[columns]).any():
            wanted = levels if is_detailed.all() else levels[..., is_detailed]
            found = measures(self._mean(wanted)[order])
            for name, values in (found.by_group | {"interactions": found.interactions}).items():
                self.solution.put(name, columns[is_detailed], values)

    def _owen(self, levels: Floats, columns: Ints) -> None:
        nest = self.game.comparison.grouping.nest
        values = owen_values(nest, lambda masks: self.game.look_up(levels, masks)).swapaxes(0, 1)
        self._put_values(values, levels, columns)
        self.solution.is_exact[columns] = np.isfinite(self._mean(values)).all(axis=0)

    def _estimate(self, levels: Floats, columns: Ints) -> None:
        game, analysis = self.game, self.analysis
        n_groups = game.comparison.n_groups
        if len(game.coalitions) < least_budget(n_groups):
            return
        # A draw of the parameters that failed somewhere must not cost the point estimate a row.
        spoils = np.isnan(levels) & ~np.isnan(levels[: game.replicates]).any(axis=0)
        levels = levels[~spoils.any(axis=(1, 2))]
        if analysis.method and analysis.regroup is None:
            method = method_named(analysis.method)
            sampled = method.estimate(game.members, levels, analysis.seed, game.comparison.names)
            self._put_values(sampled.draw_values, levels, columns, sampled.half_width)
            self._put_sampling_error(columns, sampled.half_width)
            self.solution.put("standard_error", columns, sampled.standard_error)
            self.solution.notes += filter(None, [sampled.note])
            return
        from shapmill.estimators.gaussian_process.diagnostics import convergence
        from shapmill.estimators.gaussian_process.estimate import estimate

        found = estimate(game.members, levels)
        half_width = found.half_width + allowance(game.members, self._mean(levels))
        self._put_values(found.draw_values, levels, columns, half_width)
        self._put_sampling_error(columns, found.half_width)
        is_whole = len(columns) == len(self.solution.is_exact) <= _MOST_TRACED_COLUMNS
        # With every coalition tried, a trace would show only the order in which they arrived.
        if is_whole and not (self.is_brief or game.is_full) and np.isfinite(found.value).any():
            trace = convergence(game.members, levels, found)
            simulations = trace.simulations * len(levels)
            self.solution.convergence = Convergence(simulations, trace.value, trace.half_width)

    def _put_values(
        self, values: Floats, levels: Floats, columns: Ints, half_width: Floats | None = None
    ) -> None:
        """`values` is shaped (draws, groups, columns)."""
        self.solution.put("value", columns, self._mean(values))
        replicates, totals = self.game.replicates, self._totals(levels)
        if self.analysis.spec.n_parameter_draws:
            self._put_percentiles(values[replicates:], totals[replicates:], columns, half_width)
        elif replicates > 1 or half_width is not None:
            self._put_intervals(noise.replicate_intervals(values, totals, half_width), columns)

    def _put_sampling_error(self, columns: Ints, half_width: Floats) -> None:
        if self.is_brief:
            self.solution.put("sampling_error", columns, half_width)

    def _put_percentiles(
        self, values: Floats, totals: Floats, columns: Ints, half_width: Floats | None
    ) -> None:
        is_usable = np.isfinite(values).all(axis=1)
        self.solution.draws_used[columns] = is_usable.sum(axis=0)
        patterns, which = np.unique(is_usable, axis=1, return_inverse=True)
        for index, draws in enumerate(patterns.T):
            if draws.sum() > 1:
                alike = which.ravel() == index
                own = None if half_width is None else half_width[:, alike]
                found = noise.percentile_intervals(
                    values[draws][..., alike], totals[draws][:, alike], own
                )
                self._put_intervals(found, columns[alike])

    def _put_intervals(self, intervals: noise.Intervals, columns: Ints) -> None:
        self.solution.put("interval", columns, intervals.value)
        self.solution.put("share_interval", columns, intervals.share)

    def _totals(self, levels: Floats) -> Floats:
        n_groups = self.game.comparison.n_groups
        return self.game.endpoint(levels, n_groups) - self.game.endpoint(levels, 0)

    def _mean(self, by_draw: Floats) -> Floats:
        replicates = self.game.replicates
        return by_draw[0] if replicates == 1 else np.asarray(by_draw[:replicates].mean(axis=0))
