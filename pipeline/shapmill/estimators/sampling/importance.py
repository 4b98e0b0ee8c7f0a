"""Permutation sampling with importance weights on a group's position."""

import numpy as np

from shapmill.core.arrays import Floats, Ints, Words
from shapmill.estimators.sampling.permutation import StepScheme


class WeightedPositions(StepScheme):
    """A sample is a random ordering, with each group in turn moved to one random position p.

    A group's first and last steps are simulated once for all, and the line L(p) between them
    takes out what they explain. What is left is zero at both ends, and is largest midway if it
    wanders like a Brownian bridge. So p is drawn with q(p) proportional to sqrt(p (n - 1 - p)):

        phi_i = (first + last) / 2 + E[(step - L(p)) / (n q(p))]
    """

    @property
    def n_uniforms(self) -> int:
        return 1 + self.n_groups

    @property
    def cost(self) -> int:
        return self.n_groups + 1

    @property
    def fixed_cost(self) -> int:
        return 2 + 2 * self.n_groups

    @property
    def proposal(self) -> Floats:
        positions = np.arange(self.n_groups)
        spread = np.sqrt(positions * positions[::-1])
        return np.asarray(spread / spread.sum())

    def predecessors(self, uniforms: Floats) -> Words:
        cumulative = np.cumsum(self.proposal)
        drawn = np.searchsorted(cumulative / cumulative[-1], uniforms[:, :1], side="right")
        orderings = uniforms[:, 1:].argsort(axis=1)
        # A group that stood before p leaves a gap, which the group at p fills.
        lengths = drawn + (orderings.argsort(axis=1) < drawn)
        moved = np.take_along_axis(self.prefixes(orderings), lengths[..., None], axis=1)
        everyone = np.bitwise_or.reduce(self.singletons)
        first_last_and_moved = [np.zeros_like(moved), np.full_like(moved, everyone), moved]
        return np.stack(first_last_and_moved, axis=1) & ~self.singletons

    def sample_values(self, steps: Floats, positions: Ints) -> Floats:
        first, last, moved = steps.swapaxes(0, 1)
        drawn = positions[:, -1, :, None]
        line = first + (last - first) * drawn / (self.n_groups - 1)
        weights = 1 / (self.n_groups * self.proposal[drawn])
        return np.asarray((first + last) / 2 + weights * (moved - line))

    def gaps(self, values: Floats, total: Floats) -> Floats:
        return np.asarray(total - values.sum(axis=1))
