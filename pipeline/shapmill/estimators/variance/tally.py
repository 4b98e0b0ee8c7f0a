"""Statistics summed by scramble."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from shapmill.core.arrays import Floats, Ints
from shapmill.estimators.variance.designs import Design
from shapmill.estimators.variance.means import Mean
from shapmill.problems.effects.points import SCRAMBLES

_NUMBERS_AT_A_TIME = 2**19


def batches(rows: Ints, numbers_each: int) -> Iterator[Ints]:
    size = max(1, _NUMBERS_AT_A_TIME // numbers_each)
    return (rows[start : start + size] for start in range(0, len(rows), size))


@dataclass(frozen=True)
class Tally:
    """Scrambles are independent of each other, so their spread is an honest error."""

    sums: Floats  # (scrambles, 3, groups, columns)
    counts: Floats  # (scrambles, 3, groups, 1)

    @classmethod
    def of(cls, design: Design, draws: Ints, levels: Floats) -> "Tally":
        """From levels shaped (draws, simulations, columns), in which the mixes come first."""

        def of_batch(part: Ints) -> Tally:
            values, is_informed = design.statistics(draws[part], levels[part, : design.width])
            scrambles = (draws[part] % SCRAMBLES == np.arange(SCRAMBLES)[:, None]).astype(float)
            weights = is_informed[..., None]
            return cls(*(np.tensordot(scrambles, x, axes=1) for x in (values * weights, weights)))

        return reduce(cls.__add__, map(of_batch, batches(np.arange(len(draws)), levels[0].size)))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.sums + other.sums, self.counts + other.counts)

    def mean(self) -> Mean:
        scrambles = (self.counts > 0).sum(axis=0)
        counts = np.where(scrambles > 0, self.counts.sum(axis=0), np.nan)
        value = self.sums.sum(axis=0) / counts
        errors = (self.sums - self.counts * value) / counts
        return Mean(value, errors, scrambles, np.zeros_like(value), np.zeros_like(value))
