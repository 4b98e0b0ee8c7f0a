"""Assembling a study's decomposition, output by output."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from shapmill.analysis import notes as notes_
from shapmill.analysis.analysis import Analysis
from shapmill.analysis.limits import bounds_of, held_inside, interval_inside
from shapmill.analysis.solution import Solution, solve
from shapmill.core.arrays import Bools, Floats
from shapmill.core.decomposition import (
    Attribution,
    Convergence,
    Decomposition,
    Standing,
    is_blank,
    pieces,
)
from shapmill.core.outputs import Axis, Output
from shapmill.core.table import Table
from shapmill.estimators.bounds.result import Bounds
from shapmill.estimators.bounds.table import MOST_UNASSUMED_CELLS
from shapmill.games.derived import with_derived
from shapmill.games.game import Game

_MEASURES = ("standard_error", "ceteris_paribus", "leave_one_out", "ordering_min", "ordering_max")
_LEVELS = ("baseline", "counterfactual", "total")
_MOST_VALUES_HINTED = 2**22  # with nothing assumed, bounds only yield hints on what might be


@dataclass(frozen=True)
class _Solved:
    game: Game
    solution: Solution
    bounds: dict[str, Bounds]


def reduce_study(table: Table, analysis: Analysis, is_brief: bool = False) -> Decomposition:
    """`is_brief` leaves out the slow extras: minimum norm solutions, measures and convergence."""
    table = with_derived(table, analysis)
    solved = [
        _solve(table, analysis, index, is_brief) for index in range(len(analysis.comparisons))
    ]
    notes = _labelled(solved, (notes_.on_game(s.game, s.solution, analysis) for s in solved))
    return Decomposition(
        groups=analysis.grouping.groups,
        attributions=tuple(_attribution(o, solved, analysis) for o in table.layout.outputs),
        simulations=int(table.done.sum()),
        failed=int(table.failed.sum()),
        assumptions=analysis.assumed.lines,
        notes=notes,
    )


def _solve(table: Table, analysis: Analysis, index: int, is_brief: bool) -> _Solved:
    game = Game.of(table, analysis.comparisons[index], analysis.spec)
    solution = solve(game, analysis, is_brief)
    can_assume = len(analysis.comparisons) == 1 and not analysis.grouping.is_nested
    most_cells = min(MOST_UNASSUMED_CELLS, _MOST_VALUES_HINTED // max(len(game.coalitions), 1))
    is_hinted = table.layout.width <= most_cells and not solution.is_exact.all()
    if not (table.layout.outputs and can_assume and (analysis.assumed or is_hinted)):
        return _Solved(game, solution, {})
    bounds = bounds_of(game, analysis, is_brief)
    for name, found in bounds.items():
        arrays, is_exact = solution.arrays[name], solution.is_exact[table.layout.columns[name]]
        if analysis.assumed or not is_exact.all():
            arrays["bounds"] = found.limits.reshape(-1, 2, len(is_exact))
        if found.min_norm is not None:
            arrays["min_norm"] = found.min_norm.reshape(-1, len(is_exact))
        if analysis.assumed and "interval" in arrays and not is_exact.all():
            _hold_estimates_inside_bounds(arrays, is_exact, is_noisy=analysis.spec.n_draws > 1)
    return _Solved(game, solution, bounds)


def _hold_estimates_inside_bounds(
    arrays: dict[str, Floats], is_exact: Bools, is_noisy: bool
) -> None:
    limits = np.where(is_exact, np.nan, arrays["bounds"])
    arrays["value"] = np.where(is_exact, arrays["value"], held_inside(arrays["value"], limits))
    if not is_noisy:  # bounds know nothing of noise, so they cannot cut an interval that holds it
        arrays["interval"] = interval_inside(arrays["interval"], arrays["value"], limits)
        with np.errstate(all="ignore"):
            arrays["share_interval"] = np.sort(arrays["interval"] / arrays["total"], axis=1)


def _for_all_groups(solved: _Solved, output: Output, analysis: Analysis) -> dict[str, Floats]:
    """The arrays that say anything, with zeros for each group that the comparison leaves out."""
    playing = {group.name for group in solved.game.comparison.grouping.groups}
    plays = np.array([group.name in playing for group in analysis.grouping.groups])
    arrays = {
        name: values
        for name, values in solved.solution.arrays[output.name].items()
        if name in (*_LEVELS, "value") or not is_blank(values)
    }
    for name, values in arrays.items():
        for axis in range(0 if name in _LEVELS or plays.all() else 1 + (name == "interactions")):
            values = values.swapaxes(0, axis)
            zeros = np.where(np.isnan(values).all(axis=0), np.nan, 0.0)
            filled = np.repeat(zeros[None], len(plays), axis=0)
            filled[plays] = values
            arrays[name] = values = filled.swapaxes(0, axis)
    if "bounds" in arrays and not analysis.assumed:  # one closed pair is not worth a table
        arrays["bounds"][~plays] = np.array([[-np.inf], [np.inf]])
    if "interactions" in arrays:
        arrays["interactions"][np.diag_indices(len(plays))] = np.nan
    return arrays


def _side_by_side(every: list[dict[str, Floats]]) -> dict[str, Floats]:
    """The cells of each comparison in turn."""
    if len(every) == 1:
        return every[0]
    like = {name: values for arrays in every for name, values in arrays.items()}
    return {
        name: np.concatenate([a.get(name, np.broadcast_to(np.nan, one.shape)) for a in every], -1)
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
        if "share_interval" in arrays:
            arrays["share_interval"][..., cells][..., is_zero] = np.nan
    if "share_interval" in arrays and is_blank(arrays["share_interval"]):
        del arrays["share_interval"]


def _attribution(output: Output, solved: list[_Solved], analysis: Analysis) -> Attribution:
    columns = solved[0].game.table.layout.columns[output.name]
    is_exact_anywhere = any(each.solution.is_exact[columns].any() for each in solved)
    has_detail = is_exact_anywhere and not analysis.grouping.is_nested
    is_too_large = has_detail and analysis.is_too_large_for_detail(output)
    flat = _side_by_side([_for_all_groups(each, output, analysis) for each in solved])
    _add_shares(flat)
    if len(solved) > 1:
        labels = tuple(each.game.comparison.label for each in solved)
        output = Output(output.name, (Axis("comparison", labels), *output.axes))
    arrays = {name: each.reshape((*each.shape[:-1], *output.shape)) for name, each in flat.items()}
    bounds = solved[0].bounds.get(output.name)
    notes = _labelled(
        solved, (notes_.on_output(s.game, s.solution, analysis, output.name) for s in solved)
    )
    return Attribution(
        output=output,
        status=_standing(solved, columns, bounds, analysis),
        baseline=arrays["baseline"],
        counterfactual=arrays["counterfactual"],
        total=arrays["total"],
        value=arrays["value"],
        share=arrays["share"],
        interval=arrays.get("interval"),
        share_interval=arrays.get("share_interval"),
        bounds=arrays.get("bounds"),
        min_norm=arrays.get("min_norm"),
        measures={name: arrays[name] for name in _MEASURES if name in arrays},
        interactions=arrays.get("interactions"),
        is_too_large_for_detail=is_too_large,
        convergence=_convergence(solved, columns, output, analysis),
        notes=notes + (bounds.notes if bounds else ()),
    )


def _standing(
    solved: list[_Solved], columns: slice, bounds: Bounds | None, analysis: Analysis
) -> Standing:
    if bounds and bounds.infeasible:
        return "infeasible"
    is_known = (s.solution.is_exact[columns].all() for s in solved)
    has_all_draws = (len(s.game.rows) == analysis.spec.n_draws for s in solved)
    return "exact" if all(is_known) and all(has_all_draws) else "partial"


def _convergence(
    solved: list[_Solved], columns: slice, output: Output, analysis: Analysis
) -> Convergence | None:
    trace = solved[0].solution.convergence
    if trace is None or len(solved) > 1:
        return None
    plays = np.isin(list(analysis.grouping.leaves), solved[0].game.comparison.names)
    value, half_width = np.zeros((2, len(trace.simulations), len(plays), *output.shape))
    for filled, found in ((value, trace.value), (half_width, trace.half_width)):
        filled[:, plays] = found[..., columns].reshape(len(found), -1, *output.shape)
    return Convergence(trace.simulations, value, half_width)


def _labelled(solved: list[_Solved], notes: Iterable[Iterable[str]]) -> tuple[str, ...]:
    """What holds for only some of the comparisons says for which."""
    lists = [list(each) for each in notes]
    labelled = (
        note if all(note in other for other in lists) else f"{each.game.comparison.label}: {note}"
        for each, own in zip(solved, lists, strict=True)
        for note in own
    )
    return tuple(dict.fromkeys(labelled))
