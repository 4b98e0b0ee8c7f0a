"""The weighted voting game: a step function."""

import numpy as np
from numpy.typing import ArrayLike

from shapmill_simulators.games.game import Bools, Floats, Game, arrival_times


class WeightedVoting(Game):
    """g(S) = 1 when the whole-number weights of S reach the quota, and 0 otherwise."""

    def __init__(self, weights: ArrayLike, quota: int) -> None:
        self.weights = np.array(weights, dtype=np.int64)
        self.quota = quota
        self.n_groups = len(self.weights)
        if (self.weights < 0).any() or not np.array_equal(self.weights, weights):
            raise ValueError("Every weight must be a whole number, zero or more.")
        if not 0 < quota <= self.weights.sum():
            raise ValueError(f"The quota must lie between 1 and {self.weights.sum()}.")

    def levels(self, members: Bools) -> Floats:
        return np.asarray(members @ self.weights >= self.quota, dtype=float)

    def shapley_values(self) -> Floats:
        """The chance of casting the deciding vote, integrated over the time of arrival.

        The recursion is stable up to t = 1/2. Deciding at a later t is the same as casting, at
        1 - t, the vote that blocks.
        """
        blocking_quota = int(self.weights.sum()) - self.quota + 1
        values = np.zeros(self.n_groups)
        for time, weight in zip(*arrival_times(self.n_groups), strict=True):
            quota = self.quota if time <= 0.5 else blocking_quota
            values += weight * self._chances_of_deciding(min(time, 1 - time), quota)
        return values

    def _chances_of_deciding(self, time: float, quota: int) -> Floats:
        """P(quota - w_i <= votes of the others < quota), each being present with chance t.

        With F the distribution function of all votes, the others' is
        F_i(x) = sum over k of (-t / (1 - t))^k F(x - k w_i) / (1 - t).
        """
        at_most = np.ones(quota)  # F(0) .. F(quota - 1), built one voter at a time
        for weight in self.weights:
            present = time * at_most[: max(quota - weight, 0)]
            at_most *= 1 - time
            at_most[weight:] += present
        chances = np.zeros(self.n_groups)
        for weight in np.unique(self.weights[self.weights > 0]):
            bands = -np.diff(at_most[::-weight], append=0)
            signs = (-time / (1 - time)) ** np.arange(len(bands))
            chances[self.weights == weight] = signs @ bands / (1 - time)
        return chances
