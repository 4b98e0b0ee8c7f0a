"""What an interval must allow for beyond the errors that the sample shows."""

import numpy as np
from scipy.special import comb

from shapmill.core.arrays import Bools, Floats
from shapmill.estimators.gaussian_process.directions import has_plateau
from shapmill.estimators.gaussian_process.pairs import Sample
from shapmill.estimators.noise import student_quantile

POOLING = 0.85  # of the typical half-width; lifts a threshold's coverage from 78% to 88%


def unseen_share(members: Bools) -> float:
    """Of the coalitions, with every size counting alike."""
    n_groups = members.shape[1]
    counts = np.bincount(members.sum(axis=1), minlength=n_groups + 1)
    return float(np.mean(1 - counts[1:-1] / comb(n_groups, np.arange(1, n_groups))))


def half_widths(
    variance: Floats, unseen: Floats, members: Bools, sample: Sample, levels: Floats
) -> Floats:
    """95% half-widths, for figures with an `unseen` share of their weight on unknown coalitions.

    `levels`, on a scale whose range is 1, are a sample of `members`.
    Kernels are too sure of sizes that they never saw, of rows that lack their complement, and
    of samples with under four pairs a group.
    """
    n_groups = sample.n_groups
    gap = (np.diff(np.unique(members.sum(axis=1))).max(initial=1) - 1) / n_groups
    lone = 1 - 2 * sample.n_pairs / len(sample.rows)
    scant = np.clip(3 * n_groups / sample.spare, 1, 2)
    usual = student_quantile(sample.spare) * scant * (1 + 3 * gap**2 + lone / 2) * np.sqrt(variance)

    # The rule of three: m draws may well miss a step that covers 3 / m of the coalitions, and
    # one that was seen is placed little better. Where the output has plateaus, a step may span
    # its range. Where it has only looked additive, one is allowed twice a mean group's effect.
    seen = np.diff(np.sort(levels, axis=0), axis=0).max(axis=0)
    flat = [has_plateau(column) for column in levels.T]
    height = np.where(flat, 1.0, _is_additive(sample, levels) * 2 / n_groups)
    least = height * ((3 + 4 * seen) * unseen[:, None] / len(members) + gap**2)
    return np.asarray(np.maximum(usual, least) * (unseen[:, None] > 0))


def pooled(variance: Floats, unseen: Floats) -> Floats:
    """No figure is far surer than the others, for its share of unknown coalitions.

    Under restricted orders some groups are seldom seen to switch beside a step, and kernels then
    take them for groups that never matter there.
    """
    typical = variance.sum(axis=0) / (unseen.sum() or 1)
    return np.asarray(np.maximum(variance, POOLING**2 * np.outer(unseen, typical)))


def _is_additive(sample: Sample, levels: Floats) -> Bools:
    """Whether slopes alone explain all that matters to the values, leaving no residual to judge."""
    odd = sample.is_mostly_paired
    signs, data = sample.signs_seen(odd), sample.data(levels, odd)
    basis = np.linalg.qr(np.column_stack([signs, np.ones(len(signs))])).Q
    return np.asarray(np.abs(data - basis @ (basis.T @ data)).max(axis=0) < 1e-6)
