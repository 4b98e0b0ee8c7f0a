"""Permutation sampling: each group's mean step g(S + i) - g(S) over random orderings."""

from abc import abstractmethod

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints, Words
from shapmill.core.masks import words_from_members
from shapmill.estimators.noise import student_quantile
from shapmill.estimators.sampling.scheme import Fit, Scheme

STEPS_AT_A_TIME = 2**20
UNSEEN_JUMPS = 2


class StepScheme(Scheme):
    """A sample holds a few steps of every group, whose weighted mean is unbiased for its value."""

    @abstractmethod
    def predecessors(self, uniforms: Floats) -> Words:
        """The coalition that each group joins, shaped (samples, steps, groups, words)."""

    def sample_values(self, steps: Floats, positions: Ints) -> Floats:
        """Each sample's own estimate, from steps shaped (samples, steps, groups, columns)."""
        return np.asarray(steps.mean(axis=1))

    def gaps(self, values: Floats, total: Floats) -> Floats:
        """What each sample leaves of the total. The steps of a whole ordering leave nothing."""
        return np.zeros_like(values[:, 0])

    @property
    def singletons(self) -> Words:
        return words_from_members(np.eye(self.n_groups, dtype=bool))

    def prefixes(self, orderings: Ints) -> Words:
        """At each position of orderings shaped (..., groups), the mask of the groups before it."""
        arrivals = self.singletons[orderings]
        return np.bitwise_or.accumulate(arrivals, axis=-2) ^ arrivals

    def coalitions(self, uniforms: Floats) -> Words:
        before = self.predecessors(uniforms)
        return np.stack([before, before | self.singletons], axis=1)

    def fit(self, members: Bools, changes: Floats, total: Floats, rows: Ints) -> Fit:
        before, after = rows[:, 0], rows[:, 1]
        positions = members.sum(axis=1)[before]
        tree = self.orders.hierarchy.members
        fit = np.empty((3, len(tree), len(total)))
        width = 1 + STEPS_AT_A_TIME // before.size
        for start in range(0, len(total), width):
            columns = slice(start, start + width)
            steps = changes[after, columns] - changes[before, columns]
            values = self.sample_values(steps, positions)
            gaps = self.gaps(values, total[columns])
            fit[..., columns] = _mean(values if len(tree) == self.n_groups else tree @ values, gaps)
        return Fit(*fit)


class Orderings(StepScheme):
    """A sample is one of the orders that count, at random. Its partner is its reverse."""

    @property
    def n_uniforms(self) -> int:
        return self.orders.n_uniforms

    @property
    def cost(self) -> int:
        return self.n_groups - 1

    def orderings(self, uniforms: Floats) -> Ints:
        """Shaped (samples, orderings, groups)."""
        return self.orders.starts(uniforms)[:, self.orders.hierarchy.leaf_rows].argsort(axis=1)[
            :, None
        ]

    def predecessors(self, uniforms: Floats) -> Words:
        orderings = self.orderings(uniforms)
        positions = orderings.argsort(axis=2)
        return np.take_along_axis(self.prefixes(orderings), positions[..., None], axis=2)


class LatinSquares(Orderings):
    """Stratified by position: a sample is n orderings that put each group once in each place.

    They are the rows of a cyclic Latin square whose places and groups are both shuffled, so each
    is still uniformly random.
    """

    @property
    def n_uniforms(self) -> int:
        return 2 * self.n_groups

    @property
    def cost(self) -> int:
        return self.n_groups * (self.n_groups - 1)

    @property
    def least_samples(self) -> int:
        return 2

    def orderings(self, uniforms: Floats) -> Ints:
        places, groups = uniforms.reshape(-1, 2, self.n_groups).argsort(axis=2).swapaxes(0, 1)
        square = (places[:, None] + np.arange(self.n_groups)[:, None]) % self.n_groups
        return np.take_along_axis(groups[:, None], square, axis=2)


def _mean(samples: Floats, gaps: Floats) -> Fit:
    """Student's interval, widened for jumps that the samples may have missed.

    In a step function a group can show no spread at all before it is first decisive. So each
    interval allows for a few more samples as far out as any group's farthest, or as large as the
    change left unexplained. That term falls as 1 / samples, faster than the standard error.
    """
    count, n_groups, _ = samples.shape
    samples = samples + gaps[:, None] / n_groups  # gaps have mean zero, so this adds no bias
    value = samples.mean(axis=0)
    standard_error = samples.std(axis=0, ddof=1) / np.sqrt(count)
    jump = np.maximum(np.abs(samples - value).max(axis=(0, 1)), np.abs(gaps.mean(axis=0)))
    half_width = np.hypot(student_quantile(count - 1) * standard_error, UNSEEN_JUMPS * jump / count)
    return Fit(value, standard_error, half_width)
