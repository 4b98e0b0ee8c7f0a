"""Sentences that tell a reader how far to trust a table."""

from collections.abc import Iterator

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.analysis.rows import playing
from shapmill.analysis.solution import Solution
from shapmill.core.arrays import Floats, is_blank
from shapmill.core.errors import listing
from shapmill.core.masks import coalition_name, ints_from_words
from shapmill.core.units import counted
from shapmill.estimators.gaussian_process.budget import most_useful
from shapmill.estimators.gaussian_process.diagnostics import interchangeable_groups, null_groups
from shapmill.estimators.noise import LEAST_PARAMETER_DRAWS
from shapmill.games.game import Game
from shapmill.games.regions import unseen_regions

_MOST_DIAGNOSED_OUTPUTS = 16


def on_game(game: Game, solution: Solution, analysis: Analysis) -> Iterator[str]:
    spec, orders = analysis.spec, game.comparison.orders
    is_exact = len(solution.is_exact) and solution.is_exact.any()
    if (tried := len(game.coalitions)) < (needed := orders.n_coalitions) and not is_exact:
        many = f"2^{orders.n_groups}" if orders.is_free else f"{needed:.1e}"
        others = len(game.finest.coalitions) - tried
        yield (
            f"{tried:,} of {f'{needed:,}' if needed < 1e12 else many} coalitions have been "
            f"simulated{f', and {others:,} that these values do not need' * (others > 0)}."
        )
        if tried >= (most := most_useful(orders)) and not analysis.method:
            yield (
                f"Over these orders the default estimator gains little past {most:,} coalitions, "
                "so a run stops there. --method permutation, or an exact run, goes further."
            )
        if ignored := _against_the_rules(game):
            yield f"{counted(ignored, 'stored result')} against [after] had to be left out."
    if game.replicates < spec.replicates:
        yield f"Values rest on {game.replicates} of {spec.replicates} replicates."
        if game.table.failed.any():
            yield "Replicates with failures are left out; if those are unusual, values are biased."
    elif spec.replicates > 1:
        yield f"Values are means over {spec.replicates} replicates with common random numbers."
    if spec.replicates > 1 and analysis.assumed:
        yield "Bounds take those means as exact, and leave out their noise."
    if solution.draws_used.max(initial=0) > 1:
        yield "Intervals hold the middle 95% of the values over the draws of the parameters."
    if analysis.method and solution.has("standard_error"):
        yield f"Estimated by {analysis.method} sampling, with seed {analysis.seed}."
    yield from dict.fromkeys(solution.notes)


def on_output(game: Game, solution: Solution, analysis: Analysis, name: str) -> Iterator[str]:
    yield from _on_values(game, solution, analysis, name)
    yield from solution.bounds[name].notes if name in solution.bounds else ()


def on_chain(solutions: list[Solution], analysis: Analysis, name: str) -> Iterator[str]:
    path = [analysis.spec.compare[0][0], *(second for _, second in analysis.spec.compare)]
    yield f"These are the sums along {' → '.join(path)}. Another path would give other values."
    if any(name in each.bounds and not each.bounds[name].sharp for each in solutions):
        yield "These are outer bounds, as some of those that they add up are."


def _on_values(game: Game, solution: Solution, analysis: Analysis, name: str) -> Iterator[str]:
    arrays, columns = solution.arrays[name], solution.layout.columns[name]
    value = arrays["value"]
    is_diagnosed = value.shape[1] == 1 and len(solution.arrays) <= _MOST_DIAGNOSED_OUTPUTS
    if undefined := int(solution.undefined[columns].max()):
        which = f": {_undefined_names(game, columns)}" if is_diagnosed else ""
        yield f"Undefined (NaN or infinite) for {counted(undefined, 'coalition')}{which}."
    if masked := int(solution.is_masked[columns].sum()):
        yield f"No simulation gave a number for {counted(masked, 'cell')}."
    if solution.is_blocked[columns].any():
        yield "No order is left where there are no values: each meets a coalition with no result."
    if is_blank(arrays["total"]):
        lacking = "values" if is_blank(value) else "shares"
        yield f"There are no {lacking} until both the baseline and the counterfactual are known."
        if analysis.rules.hold:
            yield "`shapmill next` with the same --hold lists them first."
        return
    if is_blank(value):
        if not (analysis.assumed or solution.is_blocked[columns].all()):
            how = "to estimate the values" if analysis.estimates else "for exact values"
            yield f"Too few coalitions are known {how}."
        return
    if planned := analysis.spec.n_parameter_draws:
        used = solution.draws_used[columns][~solution.is_masked[columns]]
        yield from _on_draws(int(used.min()), planned)
    if solution.is_exact[columns].all() or "value interval" not in arrays:
        return
    widths = np.ptp(arrays["value interval"], axis=1)
    if not value.any() and np.isnan(widths).any():
        yield "It has not changed in any simulation, so there is no scale for an interval."
    elif np.isnan(value).any() and not widths.any(where=~np.isnan(value)):
        yield "The values that are given are exact. The others need coalitions that are missing."
    else:
        yield from _on_gaps(game, solution, analysis, columns)
        if is_diagnosed:
            yield from _diagnostics(game, arrays, analysis, columns)


def _against_the_rules(game: Game) -> int:
    if not (finest := game.comparison.finest).needs:
        return 0
    _, coalitions = finest.coalitions(game.table.tasks.masks[game.table.done])
    return int((~finest.makes_sense(coalitions)).sum())


def _undefined_names(game: Game, column: slice) -> str:
    masks = ints_from_words(game.coalitions[game.block(column).is_gap[:, 0] & game.has_returned])
    names = [coalition_name(mask, game.comparison.names) for mask in masks[:4]]
    return listing(names + [""] * (len(masks) - len(names)), most=4)


def _on_draws(used: int, planned: int) -> Iterator[str]:
    if used < planned:
        yield (
            f"Intervals rest on {used * (used > 1)} of {planned} draws of the parameters. The "
            "others are unfinished or failed, and if extreme draws fail more often the intervals "
            "are too narrow."
        )
    if 1 < used < LEAST_PARAMETER_DRAWS:
        yield f"The range of {used} draws holds less than 95%; {LEAST_PARAMETER_DRAWS} are needed."


def _on_gaps(game: Game, solution: Solution, analysis: Analysis, columns: slice) -> Iterator[str]:
    is_gap = ~game.has_returned
    if solution.undefined[columns].any() and len(solution.arrays) <= _MOST_DIAGNOSED_OUTPUTS:
        worst = columns.start + int(solution.undefined[columns].argmax())
        is_gap = game.block(slice(worst, worst + 1)).is_gap[:, 0]
    if analysis.rules.feasible_orders:
        yield "Which orders are feasible is judged from the coalitions that have been tried."
    elif is_gap.any():
        regions = unseen_regions(game.members, ~is_gap)
        for region in regions:
            where = region.describe(game.comparison.names)
            yield f"No coalition {where} gave a result, so the estimate extrapolates there."
        if not regions:
            missing = counted(int(is_gap.sum()), "coalition")
            yield f"The estimate extrapolates to {missing} that gave no result."
        yield "Intervals allow for those to be off by the output's range. Only bounds are certain."


def _diagnostics(
    game: Game, arrays: dict[str, Floats], analysis: Analysis, column: slice
) -> Iterator[str]:
    hierarchy, names = game.comparison.orders.hierarchy, game.comparison.names
    rows = np.flatnonzero(playing(hierarchy, analysis.hierarchy))[hierarchy.leaf_rows]
    value, interval = (arrays[name][rows, ..., 0] for name in ("value", "value interval"))
    if abs(miss := value.sum() - arrays["total"][0]) <= 1e-6 * np.abs(value).sum():
        yield "The estimates add up to the total (efficiency)."
    else:
        yield f"Efficiency fails: the estimates miss the total by {miss:.3g}."
    levels = game.mean(game.block(column).levels)[:, 0]
    evidence = (game.members, levels, value, (interval[:, 1] - interval[:, 0]) / 2)
    if null := null_groups(*evidence):
        yield f"Look null, with no effect seen so far: {listing(names[group] for group in null)}."
    for alike in interchangeable_groups(*evidence):
        yield f"Look interchangeable so far: {listing(names[group] for group in alike)}."
