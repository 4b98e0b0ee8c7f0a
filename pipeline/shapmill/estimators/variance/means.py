"""Means over scrambles, and the estimates and intervals that follow from them.

Arrays end in (3, groups, columns): the effects, first-order variances and total variances.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shapmill.core.arrays import Floats, Ints
from shapmill.estimators.noise import student_quantile
from shapmill.estimators.variance.designs import EFFECT, FIRST_ORDER, TOTAL_ORDER
from shapmill.problems.hierarchy import Hierarchy

LEAST_SCRAMBLES = 4  # with fewer, a spread says too little for an interval
_ROUNDING = 1e-12


class Indices(NamedTuple):
    """Intervals are 95%, and have a first axis for their two ends."""

    variance: Floats  # (columns,)
    value: Floats
    interval: Floats
    share: Floats
    share_interval: Floats


@dataclass(frozen=True)
class Mean:
    value: Floats
    errors: Floats  # what each scramble adds to the value's error
    scrambles: Ints  # how many inform it
    slack: Floats  # a bound on any error beyond that of sampling
    drift: Floats  # a move that lowers the expected error; intervals do not follow it

    def __add__(self, other: "Mean") -> "Mean":
        return Mean(
            self.value + other.value,
            self.errors + other.errors,
            np.minimum(self.scrambles, other.scrambles),
            self.slack + other.slack,
            self.drift + other.drift,
        )

    @property
    def squared_error(self) -> float:
        return float((self.errors[:, EFFECT] ** 2).sum())

    def with_first_orders_bounded(self) -> "Mean":
        """For independent groups: where few draws inform it, it still lies from 0 to the effect."""
        mean = Mean(*(part.copy() for part in vars(self).values()))
        few = np.flatnonzero(self.scrambles[FIRST_ORDER] <= 0.75 * self.scrambles[EFFECT])
        mean.value[FIRST_ORDER, few] = self.value[EFFECT, few] / 2
        mean.slack[FIRST_ORDER, few] = np.abs(self.value[EFFECT, few]) / 2
        mean.errors[:, FIRST_ORDER, few] = self.errors[:, EFFECT, few]
        mean.scrambles[FIRST_ORDER, few] = self.scrambles[EFFECT, few]
        return mean

    def with_effects_shrunk(self, hierarchy: Hierarchy) -> "Mean":
        """James and Stein's move towards effects in proportion to the totals, which are less noisy.

        It goes the fraction (variance of the gap) / gap^2 of the way, so it fades as draws grow.
        """
        totals = self.value[TOTAL_ORDER, hierarchy.leaf_rows]
        weights = hierarchy.members @ _over(totals, totals.sum(axis=0), otherwise=0)
        gap, gap_errors = (
            weights * each[..., hierarchy.top_rows, :].sum(axis=-2, keepdims=True) - each
            for each in (self.value[EFFECT], self.errors[:, EFFECT])
        )
        fraction = _over((gap_errors**2).sum(axis=(0, 1)), (gap**2).sum(axis=0), otherwise=0)
        drift = np.zeros_like(self.value)
        drift[EFFECT] = fraction.clip(max=1) * gap
        return replace(self, drift=drift)

    def estimate(self, hierarchy: Hierarchy, unit: Floats, unseen: Floats | float = 0) -> Indices:
        """Student's intervals over the scrambles, and for shares the delta method.

        The variance is the sum of the top groups' effects, so their shares add up to 1. `unseen`
        is further variance that there may be: it raises the upper ends, but not those of shares.
        """
        variance = self.value[EFFECT, hierarchy.top_rows].sum(axis=0)
        variance_errors = self.errors[:, EFFECT, hierarchy.top_rows].sum(axis=1)[:, None, None]
        reach = self._reach(self.errors)
        share_reach = self._reach(self.errors - _over(self.value, variance) * variance_errors)
        # No estimate drifts out of its interval, and one fraction for all keeps their sums.
        room = _over(np.fmin(reach, share_reach), np.abs(self.drift), otherwise=1)
        value = self.value + room[EFFECT].min(axis=0).clip(max=1) * self.drift
        above = reach + unseen * _over(self.value, variance, otherwise=0).clip(0)
        return Indices(
            unit * variance,
            unit * value,
            unit * np.stack([self.value - reach, self.value + above]),
            _over(value, variance),
            _over(np.stack([self.value - share_reach, self.value + share_reach]), variance),
        )

    def _reach(self, errors: Floats) -> Floats:
        freedom = np.where(self.scrambles >= LEAST_SCRAMBLES, self.scrambles - 1, np.nan)
        standard_error = np.sqrt((errors**2).sum(axis=0) * self.scrambles / freedom)
        beyond = self.slack + _ROUNDING * np.abs(self.value)
        return np.asarray(student_quantile(freedom) * standard_error + beyond)


def _over(numerator: Floats, denominator: Floats, otherwise: float = np.nan) -> Floats:
    quotient = numerator / np.where(denominator > 0, denominator, np.nan)
    return np.where(denominator > 0, quotient, otherwise)
