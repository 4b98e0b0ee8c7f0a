"""Fits kernels to some columns of a partial table, and conditions them on it."""

from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.estimators.gaussian_process.budget import SPARE_PAIRS
from shapmill.estimators.gaussian_process.calibration import half_widths, pooled, unseen_share
from shapmill.estimators.gaussian_process.ensemble import Ensemble
from shapmill.estimators.gaussian_process.families import Effort, learn_kernels
from shapmill.estimators.gaussian_process.learning import Learned
from shapmill.estimators.gaussian_process.pairs import Sample, spread_order
from shapmill.estimators.gaussian_process.residual_correction import corrected
from shapmill.estimators.gaussian_process.targets import ClosedForm, Unknown, sketch_of
from shapmill.estimators.gaussian_process.wanted import Wanted
from shapmill.estimators.noise import student_quantile


def fit(members: Bools, levels: Floats, wanted: Wanted, quick: bool) -> tuple[Floats, Floats]:
    """Each draw's figures; and half-widths, for the unknown levels and for sampled weights."""
    values = np.full((len(levels), wanted.n_figures, levels.shape[2]), np.nan)
    errors = np.full((2, *values.shape[1:]), np.nan)
    levels = np.where(np.isfinite(levels).all(axis=0), levels, np.nan)
    # Threads only slow matrices this small, and would change the last digits.
    with threadpool_limits(1):
        table = _Table(members, levels, wanted, quick)
        for rows, columns in table.usable_parts:
            values[..., columns], errors[..., columns] = table.estimate(rows, columns)
    return values, errors


class _Table:
    """Columns that share their kernels, with the rows that any of them knows in `spread_order`."""

    def __init__(self, members: Bools, levels: Floats, wanted: Wanted, quick: bool) -> None:
        rows = np.flatnonzero(np.isfinite(levels[0]).any(axis=1))
        rows = rows[spread_order(members[rows])]
        self._members, self._levels = members[rows], levels[:, rows]
        self._wanted, self._quick = wanted, quick
        self._kernels: dict[frozenset[bool], list[Learned]] = {}
        self.usable_parts = list(self._find_usable_parts())

    def _find_usable_parts(self) -> Iterator[tuple[Bools, Ints]]:
        """Each set of known rows that is enough for an estimate, with the columns that have it."""
        known = np.isfinite(self._levels[0]).T
        patterns: dict[bytes, list[int]] = {}
        for column, rows in enumerate(known):
            patterns.setdefault(rows.tobytes(), []).append(column)
        for columns in patterns.values():
            if self._is_enough(self._members[known[columns[0]]]):
                yield known[columns[0]], np.array(columns)

    def _is_enough(self, members: Bools) -> bool:
        """More pairs or lone rows than slopes alone would need; and the endpoints, which lead."""
        if not len(members) or Sample.leading(members, len(members)).spare < SPARE_PAIRS:
            return False
        return self._wanted.subsets is None or bool(members[1].all() and not members[0].any())

    def estimate(self, rows: Bools, columns: Ints) -> tuple[Floats, Floats]:
        members, levels = self._members[rows], self._levels[:, :, columns][:, rows]
        wanted, changes = self._wanted, levels - levels[:, :1]
        spread = np.ptp(changes.mean(axis=0), axis=0)
        unit = np.where(spread > 0, spread, 1)
        values = np.zeros((len(levels), wanted.n_figures, len(columns)))
        errors = np.zeros((2, *values.shape[1:]))
        if spread.any():
            centred = changes - changes.mean(axis=1, keepdims=True)
            values, errors = self._from_surrogate(members, centred / unit)
        values = values * unit
        if wanted.subsets is not None and wanted.is_odd:
            # The endpoints are interpolated, so this only removes rounding.
            values += (changes[:, 1:2] - values.sum(axis=1, keepdims=True)) / wanted.n_figures
        return values, np.where(spread > 0, errors * unit, np.nan)

    def _from_surrogate(self, members: Bools, levels: Floats) -> tuple[Floats, Floats]:
        wanted = self._wanted
        effort = Effort.of(members, self._quick, wanted.is_odd)
        if effort.parities not in self._kernels:
            usable = np.concatenate([columns for _, columns in self.usable_parts])
            mean = self._levels[:, :, usable].mean(axis=0)
            self._kernels[effort.parities] = learn_kernels(self._members, mean, effort)
        kernels, sample = self._kernels[effort.parities], Sample.leading(members, effort.rows)
        held = levels[:, sample.rows]
        if wanted.subsets is None:
            values, variance, unseen, sampling = _summed(kernels, sample, members, levels, wanted)
        else:
            ensemble = Ensemble(kernels, sample, held.mean(axis=0), ClosedForm(wanted.subsets))
            values, variance = ensemble.values(held), ensemble.variance
            if effort.rows < len(members) and wanted.is_odd:
                values, variance = corrected(ensemble, members, levels)
            unseen, sampling = np.array([unseen_share(members)]), np.zeros_like(variance)
        own = half_widths(variance, unseen, members, sample, held.mean(axis=0))
        return values, np.stack([own, sampling])


def _summed(
    kernels: list[Learned], sample: Sample, members: Bools, levels: Floats, wanted: Wanted
) -> tuple[Floats, Floats, Floats, Floats]:
    """Known levels count as they are, and the process gives only the rest.

    Returns each draw's figures, their variance, the share of their weight that is unknown, and
    the half-width that comes from sampling the orders.
    """
    known = np.arange(len(members))
    if any(learned.kernel.odd for learned in kernels):  # these can take only whole pairs as known
        every = Sample.leading(members, len(members))
        known = every.rows[: 2 * every.n_pairs]
    parts = [Unknown(part, members[known]) for part in wanted.parts]
    held = levels[:, sample.rows]
    ensemble = Ensemble(kernels, sample, held.mean(axis=0), sketch_of(wanted, members[known]))
    each = np.array([p.known_part(levels[:, known]) + ensemble.values(held, p) for p in parts])
    freedom = max(len(parts) - 1, 1)
    # One sample of orders errs in all figures at once, so this half-width is half as wide again.
    sampling = 1.5 * student_quantile(freedom) * each.mean(axis=1).std(axis=0) / np.sqrt(freedom)
    unseen = np.mean([part.share for part in parts], axis=0)
    return each.mean(axis=0), pooled(ensemble.variance, unseen), unseen, sampling
