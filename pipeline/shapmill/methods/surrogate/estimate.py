"""Shapley values, with 95% intervals, from any partial table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from threadpoolctl import threadpool_limits

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.methods.exact import shapley_values
from shapmill.methods.surrogate.budget import SPARE_PAIRS
from shapmill.methods.surrogate.caution import half_widths
from shapmill.methods.surrogate.ensemble import Ensemble, family_count, learn_kernels
from shapmill.methods.surrogate.learning import MOST_REPRESENTATIVES, Learned, representatives
from shapmill.methods.surrogate.pairs import Sample, spread_order
from shapmill.methods.surrogate.surplus import corrected

MOST_OWN_FITS = 8  # more columns than this share the kernels of a few representatives
MOST_ROWS = 4096  # that one Gaussian process holds


@dataclass(frozen=True)
class Estimate:
    """NaN means that there is too little to say.

    A column that has not changed yet has values of 0 and no half-width, for want of any scale.
    """

    value: Floats  # (groups, columns)
    half_width: Floats  # (groups, columns); 95%, for the unseen coalitions only
    draw_values: Floats  # (draws, groups, columns); the same linear map, applied to each draw


def estimate(members: Bools, levels: Floats, *, quick: bool = False) -> Estimate:
    """Fit to the mean of `levels`, shaped (draws, rows, columns), where NaN is unknown.

    The rows of `members` are distinct coalitions, in any order. `quick` gives up some accuracy
    for a fraction of the time.
    """
    draws, _, n_columns = levels.shape
    draw_values = np.full((draws, members.shape[1], n_columns), np.nan)
    half_width = draw_values[0].copy()
    order = spread_order(members)
    members, levels = members[order], levels[:, order]
    blocks = np.arange(n_columns).reshape(-1, 1 if 0 <= n_columns <= MOST_OWN_FITS else n_columns)
    with threadpool_limits(1):
        for block in blocks:
            for columns, found in _estimate_block(members, levels[:, :, block], quick):
                draw_values[:, :, block[columns]], half_width[:, block[columns]] = found
    return Estimate(draw_values.mean(axis=0), half_width, draw_values)


def _estimate_block(
    members: Bools, levels: Floats, quick: bool
) -> Iterator[tuple[Ints, tuple[Floats, Floats]]]:
    """Columns that share their kernels, split by which rows they lack."""
    known = np.isfinite(levels).all(axis=0)
    patterns: dict[bytes, list[int]] = {}
    for column, rows in enumerate(known.T):
        patterns.setdefault(rows.tobytes(), []).append(column)
    usable = [
        np.array(same) for same in patterns.values() if _is_enough(members[known[:, same[0]]])
    ]
    if usable:
        kernels = cache(partial(_kernels, members, levels[:, :, np.concatenate(usable)], quick))
    for columns in usable:
        rows = known[:, columns[0]]
        yield (
            columns,
            _estimate_alike(members[rows], levels[:, rows][:, :, columns], kernels, quick),
        )


def _is_enough(members: Bools) -> bool:
    n_rows, n_groups = members.shape
    if n_rows < 2 or members[0].any() or not members[1].all():
        return False
    if n_rows >= min(1 << n_groups, 2 * (n_groups + SPARE_PAIRS)):
        return True
    return Sample.of(members, np.arange(n_rows)).spare >= SPARE_PAIRS


def _kernels(members: Bools, levels: Floats, quick: bool) -> list[Learned]:
    mean = np.where(np.isfinite(levels), levels, np.nan).mean(axis=0)
    count = 2 if quick else family_count(len(members))
    return [
        learned
        for column in representatives(mean, MOST_REPRESENTATIVES)
        for learned in learn_kernels(members, mean[:, column], count)
    ]


def _estimate_alike(
    members: Bools, levels: Floats, kernels: Callable[[], list[Learned]], quick: bool
) -> tuple[Floats, Floats]:
    """Each draw's values and the half-widths, for columns known in every row."""
    n_rows, n_groups = members.shape
    changes = levels - levels[:, :1]
    if n_rows == 1 << n_groups:
        table = changes.swapaxes(0, 1)[np.argsort(members @ (1 << np.arange(n_groups)))]
        return shapley_values(table).swapaxes(0, 1), np.zeros((n_groups, levels.shape[2]))
    spread = np.ptp(changes.mean(axis=0), axis=0)
    unit = np.where(spread > 0, spread, 1)
    values, half_width = np.zeros((len(levels), n_groups, len(unit))), np.full(len(unit), np.nan)
    if spread.any():
        scaled = (changes - changes.mean(axis=1, keepdims=True)) / unit
        values, half_width = _from_surrogate(members, scaled, kernels(), quick)
    values *= unit
    values += (changes[:, 1:2] - values.sum(axis=1, keepdims=True)) / n_groups
    return values, np.where(spread > 0, half_width * unit, np.nan)


def _from_surrogate(
    members: Bools, levels: Floats, kernels: list[Learned], quick: bool
) -> tuple[Floats, Floats]:
    n_rows, n_groups = members.shape
    # Each surplus row meets each held one, so a huge table holds fewer.
    affordable = max(2**27 // n_rows, 8 * n_groups)
    held = min(affordable, max(1024, 4 * n_groups) if quick else MOST_ROWS)
    sample = Sample.of(members, np.arange(min(held, n_rows)))
    mean = levels[:, sample.rows].mean(axis=0)
    if n_rows <= held:
        ensemble = Ensemble(kernels, sample, mean)
        values, variance = ensemble.values(levels[:, sample.rows]), ensemble.variance
    else:
        ensemble = Ensemble([one for one in kernels if not one.kernel.odd], sample, mean)
        values, variance = corrected(ensemble, members, levels, np.arange(held, n_rows))
    return values, half_widths(variance, members, sample, mean)
