"""Sentences that tell a reader how far to trust a table."""

from collections.abc import Iterator

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.analysis.solution import Solution
from shapmill.core.arrays import Floats
from shapmill.core.decomposition import is_blank
from shapmill.core.errors import listing
from shapmill.core.masks import coalition_name, ints_from_words
from shapmill.core.units import counted
from shapmill.estimators.noise import LEAST_PARAMETER_DRAWS
from shapmill.games.game import Game
from shapmill.games.owen import coalition_count

_MOST_DIAGNOSED_OUTPUTS = 16


def on_game(game: Game, solution: Solution, analysis: Analysis) -> Iterator[str]:
    spec = analysis.spec
    if (tried := len(game.coalitions)) < (needed := coalition_count(game.comparison.grouping.nest)):
        of = f"{needed:,}" if needed < 1e12 else f"2^{game.comparison.n_groups}"
        yield f"{tried:,} of {of} coalitions have been simulated."
    if game.replicates < spec.replicates:
        yield f"Values rest on {game.replicates} of {spec.replicates} replicates."
        if game.table.failed.any():
            yield "Replicates with failures are left out; if those are unusual, values are biased."
    elif spec.replicates > 1:
        yield f"Values are means over {spec.replicates} replicates with common random numbers."
    if spec.replicates > 1 and analysis.assumed:
        yield "Bounds take those means as exact, and leave out their noise."
    if spec.n_parameter_draws:
        yield "Intervals hold the middle 95% of the values over the draws of the parameters."
    if analysis.method and solution.has("standard_error"):
        yield f"Estimated by {analysis.method} sampling, with seed {analysis.seed}."
    yield from dict.fromkeys(solution.notes)


def on_output(game: Game, solution: Solution, analysis: Analysis, name: str) -> Iterator[str]:
    arrays, columns = solution.arrays[name], game.table.layout.columns[name]
    value = arrays["value"]
    is_scalar = value.shape[1] == 1
    is_diagnosed = is_scalar and len(game.table.layout.outputs) <= _MOST_DIAGNOSED_OUTPUTS
    if undefined := int(solution.undefined[columns].max()):
        which = f": {_undefined_names(game, columns)}" if is_diagnosed else ""
        yield f"Undefined (NaN or infinite) for {counted(undefined, 'coalition')}{which}."
    if masked := int(solution.is_masked[columns].sum()):
        yield f"No simulation gave a number for {counted(masked, 'cell')}."
    if is_blank(arrays["total"]):
        yield "There are no values until both the baseline and the counterfactual are known."
        return
    if is_blank(value):
        if not analysis.assumed:  # else the bounds are the answer
            yield "Too few coalitions are known to estimate the values."
        return
    if planned := analysis.spec.n_parameter_draws:
        used = solution.draws_used[columns][~solution.is_masked[columns]]
        yield from _on_draws(int(used.min()), planned)
    is_estimate = not (solution.is_exact[columns].all() or game.comparison.grouping.is_nested)
    if is_estimate and "interval" in arrays:
        if is_blank(arrays["interval"]) and not value.any():
            yield "It has not changed in any simulation, so there is no scale for an interval."
            return
        yield from _on_unseen_regions(game, solution, columns)
        if is_diagnosed:
            yield from _diagnostics(game, arrays, columns)


def _undefined_names(game: Game, column: slice) -> str:
    is_nan = np.isnan(game.levels(column)[: game.replicates, :, 0])
    returned = game.table.done[game.rows[: game.replicates]]
    masks = ints_from_words(game.coalitions[is_nan.any(axis=0) & returned.all(axis=0)])
    names = [coalition_name(mask, game.comparison.names) for mask in masks[:4]]
    return listing(names + [""] * (len(masks) - len(names)), most=4)


def _on_draws(used: int, planned: int) -> Iterator[str]:
    if used < planned:
        yield (
            f"Intervals rest on {used} of {planned} draws of the parameters. The others are "
            "unfinished or failed, and if extreme draws fail more often the intervals "
            "are too narrow."
        )
    if 1 < used < LEAST_PARAMETER_DRAWS:
        yield f"The range of {used} draws holds less than 95%; {LEAST_PARAMETER_DRAWS} are needed."


def _on_unseen_regions(game: Game, solution: Solution, columns: slice) -> Iterator[str]:
    known = game.table.done[game.rows[: game.replicates]].all(axis=0)
    if (
        solution.undefined[columns].any()
        and len(game.table.layout.outputs) <= _MOST_DIAGNOSED_OUTPUTS
    ):
        worst = columns.start + int(solution.undefined[columns].argmax())
        known = ~np.isnan(game.levels(slice(worst, worst + 1))[: game.replicates]).any(axis=(0, 2))
    if known.all():
        return
    from shapmill.estimators.gaussian_process.diagnostics import unseen_regions

    names = game.comparison.names
    regions = unseen_regions(game.members, np.asarray(known))
    for region in regions:
        where = region.describe(names)
        yield f"No coalition {where} gave a result, so the estimate extrapolates there."
    if not regions:
        missing = counted(int((~known).sum()), "coalition")
        yield f"The estimate extrapolates to {missing} that gave no result."
    yield "Intervals allow for those to be off by the output's range. Only bounds are certain."


def _diagnostics(game: Game, arrays: dict[str, Floats], column: slice) -> Iterator[str]:
    from shapmill.estimators.gaussian_process.diagnostics import interchangeable_groups, null_groups

    value, interval, total = (arrays[name][..., 0] for name in ("value", "interval", "total"))
    if abs(value.sum() - total) <= 1e-6 * np.abs(value).sum():
        yield "The estimates add up to the total (efficiency)."
    else:
        yield f"Efficiency fails: the estimates miss the total by {value.sum() - total:.3g}."
    levels = game.levels(column)[: game.replicates, :, 0].mean(axis=0)
    evidence = (game.members, levels, value, (interval[:, 1] - interval[:, 0]) / 2)
    names = game.comparison.names
    if null := null_groups(*evidence):
        yield f"Look null, with no effect seen so far: {listing(names[group] for group in null)}."
    for alike in interchangeable_groups(*evidence):
        yield f"Look interchangeable so far: {listing(names[group] for group in alike)}."
