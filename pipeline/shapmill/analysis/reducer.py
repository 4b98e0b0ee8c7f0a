"""Assembling a study's decomposition, output by output."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from shapmill.analysis import notes
from shapmill.analysis.analysis import Analysis, Scope
from shapmill.analysis.remedies import remedies
from shapmill.analysis.rows import as_square
from shapmill.analysis.solution import Solution
from shapmill.analysis.solving import add_detail, is_too_large_for_detail, solve
from shapmill.core.arrays import Floats, blank, is_blank, pieces
from shapmill.core.decomposition import Attribution, Convergence, Decomposition, Standing
from shapmill.core.errors import InputError
from shapmill.core.outputs import Axis, Output
from shapmill.core.table import Table
from shapmill.games.game import Game
from shapmill.games.measures import EXTREMES, MEASURES

_LEVELS = ("baseline", "counterfactual", "total")


def reduce_study(table: Table, analysis: Analysis, scope: Scope | None = None) -> Decomposition:
    """Its detail is worked out, from the table, only when it is asked for."""
    games = analysis.games(table)
    scope = (scope or Scope()).among(games[0].table.layout)
    solutions = solve(games, analysis, scope)
    solutions, chained = solutions[: len(games)], solutions[len(games) :]
    layout, report = games[0].table.layout, _Report(games, solutions, analysis)
    if layout.outputs and all((each.is_blocked | each.is_masked).all() for each in solutions):
        raise InputError(
            "No order is left: each one meets a failed or undefined coalition. Join the groups "
            "that fail apart, with --join, or hold one, with --hold."
        )
    outputs = [o for o in layout.outputs if scope.outputs is None or o.name in scope.outputs]

    def in_detail() -> Iterable[Attribution]:
        for game, solution in report.solved:
            add_detail(game, solution, analysis, scope)
        return map(report.attribution, outputs)

    return Decomposition(
        groups=analysis.grouping.groups,
        attributions=tuple(map(report.attribution, outputs)),
        simulations=int(table.done.sum()),
        failed=int(table.failed.sum()),
        assumptions=analysis.assumed.lines,
        notes=report.labelled(notes.on_game(*each, analysis) for each in report.solved),
        orders=analysis.rules.in_words(analysis.grouping.is_nested),
        has_rules=bool(analysis.rules),
        chained=tuple(report.chained(each, output) for each in chained for output in outputs),
        lead=remedies(table, games, analysis, scope, solutions),
        store=scope.store,
        add_detail=in_detail,
    )


class _Report:
    def __init__(self, games: list[Game], solutions: list[Solution], analysis: Analysis) -> None:
        self._games, self._solutions, self._analysis = games, solutions, analysis
        self.solved = list(zip(games, solutions, strict=True))

    def attribution(self, output: Output) -> Attribution:
        name, analysis, shown = output.name, self._analysis, output
        if len(self._games) > 1:
            labels = tuple(game.comparison.label for game in self._games)
            shown = Output(name, (Axis("comparison", labels), *output.axes))
        return replace(
            self._of_arrays(
                shown, [each.arrays[name] for each in self._solutions], self._standing(name)
            ),
            is_too_large_for_detail=any(
                is_too_large_for_detail(output, g, analysis) for g in self._games
            ),
            convergence=self._convergence(output),
            notes=self.labelled(notes.on_output(*each, analysis, name) for each in self.solved),
        )

    def chained(self, solution: Solution, output: Output) -> Attribution:
        found = self._of_arrays(output, [solution.arrays[output.name]], self._standing(output.name))
        return replace(
            found, notes=tuple(notes.on_chain(self._solutions, self._analysis, output.name))
        )

    def labelled(self, each: Iterable[Iterable[str]]) -> tuple[str, ...]:
        """What holds for only some of the comparisons says for which."""
        lists = list(map(list, each))
        labelled = (
            note if all(note in other for other in lists) else f"{game.comparison.label}: {note}"
            for game, own in zip(self._games, lists, strict=True)
            for note in own
        )
        return tuple(dict.fromkeys(labelled))

    def _of_arrays(
        self, output: Output, every: Sequence[dict[str, Floats]], status: Standing
    ) -> Attribution:
        flat = _side_by_side(every)
        _add_shares(flat)
        arrays = {name: a.reshape((*a.shape[:-1], *output.shape)) for name, a in flat.items()}
        for name in arrays.keys() & {"interactions", "interactions interval"}:
            arrays[name] = as_square(arrays[name], len(self._analysis.hierarchy.top_rows))
        measures = [name for name in ("standard_error", *MEASURES, *EXTREMES) if name in arrays]
        intervals = {name: arrays.get(f"{name} interval") for name in measures}
        return Attribution(
            output=output,
            status=status,
            baseline=arrays["baseline"],
            counterfactual=arrays["counterfactual"],
            total=arrays["total"],
            value=arrays["value"],
            share=arrays["share"],
            interval=arrays.get("value interval"),
            share_interval=arrays.get("share interval"),
            bounds=arrays.get("bounds"),
            min_norm=arrays.get("min_norm"),
            measures={name: arrays[name] for name in measures},
            measure_intervals={name: ends for name, ends in intervals.items() if ends is not None},
            interactions=arrays.get("interactions"),
            interaction_intervals=arrays.get("interactions interval"),
        )

    def _standing(self, name: str) -> Standing:
        if any(name in s.bounds and s.bounds[name].infeasible for s in self._solutions):
            return "infeasible"
        is_known = all(s.is_exact[s.layout.columns[name]].all() for s in self._solutions)
        has_all_draws = all(len(g.draws) == self._analysis.spec.n_draws for g in self._games)
        return "exact" if is_known and has_all_draws else "partial"

    def _convergence(self, output: Output) -> Convergence | None:
        first, *others = self._solutions
        if others or (trace := first.convergence) is None:
            return None
        value, half_width = (
            part[..., first.layout.columns[output.name]].reshape(*part.shape[:2], *output.shape)
            for part in (trace.value, trace.half_width)
        )
        return Convergence(trace.simulations, value, half_width)


def _side_by_side(every: Sequence[dict[str, Floats]]) -> dict[str, Floats]:
    """The cells of each comparison in turn, in the arrays that say anything."""
    like = {
        name: values
        for arrays in every
        for name, values in arrays.items()
        if name in (*_LEVELS, "value") or not is_blank(values)
    }
    if len(every) == 1:
        return like
    return {
        name: np.concatenate([arrays.get(name, blank(*one.shape)) for arrays in every], -1)
        for name, one in like.items()
    }


def _add_shares(arrays: dict[str, Floats]) -> None:
    """None where the total is rounding error, either of the levels or of cancelling values."""
    arrays["share"] = np.empty(arrays["value"].shape)
    for cells in pieces(len(arrays["total"]), len(arrays["value"])):
        value, (start, end, total) = arrays["value"][:, cells], (arrays[k][cells] for k in _LEVELS)
        levels = np.maximum(np.abs(start), np.abs(end))
        rounding = np.maximum(8 * np.spacing(levels), 1e-9 * np.nansum(np.abs(value), axis=0))
        is_zero = ~(np.abs(total) > rounding)
        arrays["share"][:, cells] = value / np.where(is_zero, np.nan, total) + 0.0
        if "share interval" in arrays:
            arrays["share interval"][..., cells][..., is_zero] = np.nan
    if "share interval" in arrays and is_blank(arrays["share interval"]):
        del arrays["share interval"]
