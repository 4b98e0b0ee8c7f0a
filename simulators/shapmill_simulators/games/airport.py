"""The airport game: a runway is as long as the largest aircraft needs."""

import numpy as np
from numpy.typing import ArrayLike

from shapmill_simulators.games.game import Bools, Floats, Game


class Airport(Game):
    """g(S) = the largest cost in S."""

    def __init__(self, costs: ArrayLike) -> None:
        self.costs = np.array(costs, dtype=float)
        self.n_groups = len(self.costs)
        if not (self.costs >= 0).all():
            raise ValueError("Every cost must be zero or more.")

    def levels(self, members: Bools) -> Floats:
        return np.asarray((members * self.costs).max(axis=1))

    def shapley_values(self) -> Floats:
        """Each stretch of runway is shared equally by the groups that need it."""
        order = np.argsort(self.costs)
        stretches = np.diff(self.costs[order], prepend=0)
        users = np.arange(self.n_groups, 0, -1)
        values = np.empty(self.n_groups)
        values[order] = np.cumsum(stretches / users)
        return values
