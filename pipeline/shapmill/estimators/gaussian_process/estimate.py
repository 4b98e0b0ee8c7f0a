"""Shapley values, with 95% intervals, from any partial table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.estimators.gaussian_process.budget import SPARE_PAIRS, least_budget
from shapmill.estimators.gaussian_process.calibration import half_widths
from shapmill.estimators.gaussian_process.ensemble import Ensemble
from shapmill.estimators.gaussian_process.families import Effort, learn_kernels
from shapmill.estimators.gaussian_process.learning import Learned
from shapmill.estimators.gaussian_process.pairs import Sample, spread_order
from shapmill.estimators.gaussian_process.residual_correction import corrected
from shapmill.games.shapley import shapley_values

MOST_OWN_FITS = 8  # more columns than this share the kernels of a few representatives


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
    levels = np.where(np.isfinite(levels).all(axis=0), levels, np.nan)
    blocks = np.arange(n_columns).reshape(-1, 1 if n_columns <= MOST_OWN_FITS else n_columns)
    # Threads only slow matrices this small, and would change the last digits.
    with threadpool_limits(1):
        for block in blocks:
            table = _Table(members, levels[:, :, block], quick)
            for rows, columns in table.usable_parts:
                found = table.estimate(rows, columns)
                draw_values[:, :, block[columns]], half_width[:, block[columns]] = found
    return Estimate(draw_values.mean(axis=0), half_width, draw_values)


class _Table:
    """Columns that share their kernels, with the rows that any of them knows in `spread_order`."""

    def __init__(self, members: Bools, levels: Floats, quick: bool) -> None:
        rows = np.flatnonzero(np.isfinite(levels[0]).any(axis=1))
        rows = rows[spread_order(members[rows])]
        self._members, self._levels, self._quick = members[rows], levels[:, rows], quick
        self._kernels: dict[frozenset[bool], list[Learned]] = {}
        self.usable_parts = list(self._find_usable_parts())

    def _find_usable_parts(self) -> Iterator[tuple[Bools, Ints]]:
        """Each set of known rows that is enough for an estimate, with the columns that have it."""
        known = np.isfinite(self._levels[0]).T
        patterns: dict[bytes, list[int]] = {}
        for column, rows in enumerate(known):
            patterns.setdefault(rows.tobytes(), []).append(column)
        for columns in patterns.values():
            if _is_enough(self._members[known[columns[0]]]):
                yield known[columns[0]], np.array(columns)

    def estimate(self, rows: Bools, columns: Ints) -> tuple[Floats, Floats]:
        """Each draw's values, and the half-widths."""
        members, levels = self._members[rows], self._levels[:, :, columns][:, rows]
        n_groups, changes = members.shape[1], levels - levels[:, :1]
        if len(members) == 1 << n_groups:
            by_mask = changes.swapaxes(0, 1)[np.argsort(members @ (1 << np.arange(n_groups)))]
            return shapley_values(by_mask).swapaxes(0, 1), np.zeros(len(columns))
        spread = np.ptp(changes.mean(axis=0), axis=0)
        unit = np.where(spread > 0, spread, 1)
        values, half_width = np.zeros((len(levels), n_groups, len(columns))), np.zeros(len(columns))
        if spread.any():
            centred = changes - changes.mean(axis=1, keepdims=True)
            values, half_width = self._from_surrogate(members, centred / unit)
        values *= unit
        # The endpoints are interpolated, so this only removes rounding.
        values += (changes[:, 1:2] - values.sum(axis=1, keepdims=True)) / n_groups
        return values, np.where(spread > 0, half_width * unit, np.nan)

    def _from_surrogate(self, members: Bools, levels: Floats) -> tuple[Floats, Floats]:
        effort = Effort.of(members, self._quick)
        if effort.parities not in self._kernels:
            usable = np.concatenate([columns for _, columns in self.usable_parts])
            mean = self._levels[:, :, usable].mean(axis=0)
            self._kernels[effort.parities] = learn_kernels(self._members, mean, effort)
        sample = Sample.leading(members, effort.rows)
        held = levels[:, sample.rows]
        ensemble = Ensemble(self._kernels[effort.parities], sample, held.mean(axis=0))
        values, variance = ensemble.values(held), ensemble.variance
        if effort.rows < len(members):
            values, variance = corrected(ensemble, members, levels)
        return values, half_widths(variance, members, sample, held.mean(axis=0))


def _is_enough(members: Bools) -> bool:
    """Both endpoints, which lead, and more pairs or lone rows than the slopes alone would need."""
    n_rows, n_groups = members.shape
    if n_rows < 2 or members[0].any() or not members[1].all():
        return False
    return n_rows >= least_budget(n_groups) or Sample.leading(members, n_rows).spare >= SPARE_PAIRS
