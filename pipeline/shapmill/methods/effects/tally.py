"""Statistics summed by scramble, and the estimates and intervals that follow from their spread."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shapmill.core.arrays import Floats, Ints
from shapmill.methods.effects.designs import EFFECT, Design
from shapmill.methods.noise import student_quantile
from shapmill.study.effects.points import SCRAMBLES

_NUMBERS_AT_A_TIME = 2**19
_LEAST_SCRAMBLES = 4  # with fewer, a spread says too little for an interval
_ROUNDING = 1e-12


class Estimate(NamedTuple):
    """Shaped (3, groups): effects, first-order and total indices. Reaches are 95% half-widths."""

    variance: float
    value: Floats
    value_reach: Floats
    share: Floats
    share_reach: Floats

    def times(self, factor: float) -> "Estimate":
        variance, value, reach = self.variance, self.value, self.value_reach
        return Estimate(factor * variance, factor * value, factor * reach, *self[3:])


def batches(rows: Ints, numbers_each: int) -> Iterator[Ints]:
    size = max(1, _NUMBERS_AT_A_TIME // numbers_each)
    return (rows[start : start + size] for start in range(0, len(rows), size))


@dataclass(frozen=True)
class Tally:
    """Both are shaped (scrambles, 3, groups). Scrambles are independent of each other."""

    sums: Floats
    counts: Floats

    @classmethod
    def of(cls, design: Design, draws: Ints, levels: Floats) -> "Tally":
        sums, counts = [], []
        for part in batches(np.arange(len(draws)), design.width):
            values, is_informed = design.statistics(draws[part], levels[part])
            scrambles = (draws[part] % SCRAMBLES == np.arange(SCRAMBLES)[:, None]).astype(float)
            sums.append(np.tensordot(scrambles, values * is_informed, axes=1))
            counts.append(np.tensordot(scrambles, is_informed, axes=1))
        return cls(np.sum(sums, axis=0), np.sum(counts, axis=0))

    def estimate(self, top_rows: list[int]) -> Estimate:
        """Means, with Student's intervals over the scrambles; the delta method gives shares'.

        The variance is the sum of the top groups' effects, so their shares add up to 1.
        """
        scrambles = (self.counts > 0).sum(axis=0)
        counts = np.where(scrambles > 0, self.counts.sum(axis=0), np.nan)
        value = self.sums.sum(axis=0) / counts
        errors = (self.sums - self.counts * value) / counts  # what each scramble adds to the error
        variance = float(value[EFFECT, top_rows].sum())
        variance_errors = errors[:, EFFECT, top_rows].sum(axis=1)[:, None, None]
        freedom = np.where(scrambles >= _LEAST_SCRAMBLES, scrambles - 1, np.nan)
        factor = student_quantile(freedom) * np.sqrt(scrambles / freedom)

        def reach(errors: Floats, centre: Floats) -> Floats:
            return np.asarray(factor * np.linalg.norm(errors, axis=0) + _ROUNDING * np.abs(centre))

        unit = variance if variance > 0 else np.nan
        share = value / unit
        share_errors = (errors - share * variance_errors) / unit
        return Estimate(variance, value, reach(errors, value), share, reach(share_errors, share))
