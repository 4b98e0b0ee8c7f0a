"""What an interval must allow for beyond the errors that the sample shows."""

import numpy as np
from scipy.special import comb, stdtrit

from shapmill.core.arrays import Bools, Floats
from shapmill.methods.surrogate.pairs import Sample


def half_widths(variance: Floats, members: Bools, sample: Sample, levels: Floats) -> Floats:
    """95% half-widths. `levels`, whose range is 1, are those of a sample of `members`."""
    n_groups = sample.n_groups
    counts = np.bincount(members.sum(axis=1), minlength=n_groups + 1)
    gap = _longest_gap(counts) / n_groups
    usual = stdtrit(sample.spare, 0.975) * np.sqrt(variance)
    # The rule of three: m draws may well miss a step that covers 3 / m of the coalitions.
    unseen = np.mean(1 - counts[1:-1] / comb(n_groups, np.arange(1, n_groups)))
    step = 3 * unseen / len(members) + gap**2
    return np.asarray(np.maximum(usual, step * _may_hide_steps(sample, levels)))


def _longest_gap(counts: Floats) -> int:
    """The longest run of sizes with no coalition."""
    return int(np.diff(np.flatnonzero(counts)).max()) - 1


def _may_hide_steps(sample: Sample, levels: Floats) -> Bools:
    """Whether each column has been flat in places, or additive: its residuals then say nothing."""
    ties = np.diff(np.sort(levels, axis=0), axis=0) <= 1e-12
    signs, data = sample.observed(levels, odd=sample.is_mostly_paired)
    regressors = np.column_stack([signs, np.ones(len(signs))])
    misfit = data - regressors @ np.linalg.lstsq(regressors, data)[0]
    return np.asarray((ties.mean(axis=0) > 0.5) | (np.abs(misfit).max(axis=0) < 1e-6))
