"""From a partial table and the seed that chose it to values with standard errors."""

from collections.abc import Sequence

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.core.masks import coalition_name, ints_from_members
from shapmill.estimators.estimate import Estimate
from shapmill.estimators.sampling.scheme import Fit, Scheme
from shapmill.estimators.sampling.stream import finished_prefix, stream_length


@np.errstate(invalid="ignore")  # an infinite level is reported in the note
def estimate(scheme: Scheme, members: Bools, levels: Floats, seed: int) -> Estimate:
    """`levels` is shaped (draws, coalitions, columns), with NaN where a simulation failed."""
    masks = ints_from_members(members)
    row_of = {mask: row for row, mask in enumerate(masks)}
    everyone, hierarchy = (1 << scheme.n_groups) - 1, scheme.orders.hierarchy
    rows = finished_prefix(scheme, seed, row_of)
    if len(rows) >= scheme.least_samples and {0, everyone} <= row_of.keys():
        endpoints = row_of[0], row_of[everyone]
        found, used = (
            _sampled(scheme, members, levels, rows, endpoints),
            np.union1d(endpoints, rows),
        )
    else:
        shape = len(levels), len(hierarchy.members), levels.shape[2]
        # A table that has been tried in full comes here only because of its gaps.
        is_full = len(masks) == scheme.orders.n_coalitions
        found, used = Estimate.blank(*shape, _too_little(scheme)), np.arange(len(masks) * is_full)

    undefined = ~np.isfinite(levels)[:, used]
    if not undefined.any():
        return found
    culprits = [masks[row] for row in used[undefined.any(axis=(0, 2))]]
    spoilt = np.where(undefined.any(axis=(0, 1)), np.nan, 1)
    return Estimate(
        found.draw_values * spoilt,
        found.half_width * spoilt,
        standard_error=found.standard_error * spoilt,
        notes=(_undefined_note(culprits, list(hierarchy.grouping.leaves)),),
    )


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
        part.reshape(len(part), len(games), -1).swapaxes(0, 1) for part in fit
    )
    notes = tuple(filter(None, [_sampling_note(scheme, fit, len(rows))]))
    return Estimate(value[-len(levels) :], half_width[0], standard_error=error[0], notes=notes)


def _sampling_note(scheme: Scheme, fit: Fit, n_samples: int) -> str | None:
    if np.isnan(fit.value).all():
        return "The sampled coalitions do not yet tell every group apart. Raise the budget."
    if np.isnan(fit.half_width).all():
        return "There is no interval yet, as a value rests on one coalition. Raise the budget."
    if n_samples == stream_length(scheme):
        return (
            "Sampling has ended, as it now mostly repeats itself. "
            f"A budget of {scheme.orders.n_coalitions:,} gives the exact values."
        )
    return None


def _too_little(scheme: Scheme) -> str:
    return (
        "There is too little for an estimate: this method needs the first "
        f"{scheme.least_budget:,} coalitions that its seed picks."
    )


def _undefined_note(culprits: Sequence[int], groups: Sequence[str]) -> str:
    others = f" and {len(culprits) - 1:,} more" if len(culprits) > 1 else ""
    return (
        f"Among the sampled coalitions, {coalition_name(culprits[0], groups)}{others} failed or "
        "left an output undefined. Such an output has no estimate, as dropping them would bias it. "
        "The default method extrapolates instead."
    )
