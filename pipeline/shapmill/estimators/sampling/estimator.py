"""From a partial table and the seed that chose it to values with standard errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.core.masks import coalition_name, ints_from_members
from shapmill.estimators.sampling.scheme import Fit, Scheme
from shapmill.estimators.sampling.stream import finished_prefix, stream_length
from shapmill.games.shapley import shapley_values


@dataclass(frozen=True)
class Estimate:
    """The values of the mean game over draws, shaped (groups, columns). NaN means none."""

    value: Floats
    half_width: Floats  # of the 95% interval for sampling error
    standard_error: Floats
    draw_values: Floats  # (draws, groups, columns)
    samples: int  # repeats included; 0 when the table is full
    note: str | None = None


@np.errstate(invalid="ignore")  # an infinite level is reported in the note
def estimate(
    scheme: Scheme, members: Bools, levels: Floats, seed: int, groups: Sequence[str]
) -> Estimate:
    """`levels` is shaped (draws, coalitions, columns), with NaN where a simulation failed."""
    masks = ints_from_members(members)
    row_of = {mask: row for row, mask in enumerate(masks)}
    everyone = (1 << scheme.n_groups) - 1
    if len(row_of) > everyone:
        used = np.argsort(masks)
        result = _exact(levels[:, used])
    else:
        rows = finished_prefix(scheme, seed, row_of)
        if len(rows) < scheme.least_samples or not {0, everyone} <= row_of.keys():
            return _too_little(scheme, levels, len(rows))
        endpoints = row_of[0], row_of[everyone]
        used = np.union1d(endpoints, np.flatnonzero(np.bincount(rows.ravel())))
        result = _sampled(scheme, members, levels, rows, endpoints)

    undefined = ~np.isfinite(levels)[:, used]
    if not undefined.any():
        return result
    culprits = [masks[row] for row in used[undefined.any(axis=(0, 2))]]
    return _without(
        result, np.asarray(undefined.any(axis=(0, 1))), _undefined_note(culprits, groups)
    )


def _exact(levels: Floats) -> Estimate:
    draw_values = shapley_values(levels.swapaxes(0, 1)).swapaxes(0, 1)
    value = draw_values.mean(axis=0)
    return Estimate(value, np.zeros_like(value), np.zeros_like(value), draw_values, samples=0)


def _sampled(
    scheme: Scheme, members: Bools, levels: Floats, rows: Ints, endpoints: tuple[int, int]
) -> Estimate:
    """Fits the mean game and each draw's game at once, as columns side by side."""
    empty, full = endpoints
    games = levels - levels[:, [empty]]
    if len(games) > 1:
        games = np.concatenate([games.mean(axis=0, keepdims=True), games])
    changes = games.swapaxes(0, 1).reshape(len(members), -1)
    total = changes[full]
    if scheme.antithetic:
        complement = np.arange(len(members))
        complement[rows] = rows[:, ::-1]
        changes = (changes - changes[complement] + total) / 2

    fit = scheme.fit(members, changes, total, rows[:, 0])
    value, error, half_width = (
        part.reshape(scheme.n_groups, len(games), -1).swapaxes(0, 1) for part in fit
    )
    note = _sampling_note(scheme, fit, len(rows))
    return Estimate(value[0], half_width[0], error[0], value[-len(levels) :], len(rows), note)


def _sampling_note(scheme: Scheme, fit: Fit, n_samples: int) -> str | None:
    if np.isnan(fit.value).all():
        return "The sampled coalitions do not yet tell every group apart. Raise the budget."
    if np.isnan(fit.half_width).all():
        return "There is no interval yet, as a value rests on one coalition. Raise the budget."
    if n_samples == stream_length(scheme):
        return (
            "Sampling has ended, as it now mostly repeats itself. "
            f"A budget of {1 << scheme.n_groups:,} gives the exact values."
        )
    return None


def _too_little(scheme: Scheme, levels: Floats, n_samples: int) -> Estimate:
    n_draws, _, n_columns = levels.shape
    nothing = np.full((n_draws, scheme.n_groups, n_columns), np.nan)
    note = (
        "There is too little for an estimate: this method needs the first "
        f"{scheme.least_budget:,} coalitions that its seed picks."
    )
    return Estimate(nothing[0], nothing[0], nothing[0], nothing, n_samples, note)


def _undefined_note(culprits: Sequence[int], groups: Sequence[str]) -> str:
    others = f" and {len(culprits) - 1:,} more" if len(culprits) > 1 else ""
    return (
        f"Among the sampled coalitions, {coalition_name(culprits[0], groups)}{others} failed or "
        "left an output undefined. Such an output has no estimate, as dropping them would bias it. "
        "Retry what failed, or use the default method, which extrapolates."
    )


def _without(result: Estimate, columns: Bools, note: str) -> Estimate:
    arrays = result.value, result.half_width, result.standard_error, result.draw_values
    value, half_width, error, draw_values = (np.where(columns, np.nan, part) for part in arrays)
    return Estimate(value, half_width, error, draw_values, result.samples, note)
