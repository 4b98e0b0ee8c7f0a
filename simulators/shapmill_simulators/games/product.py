"""The product game: smooth, with interactions of every order."""

import numpy as np
from numpy.typing import ArrayLike

from shapmill_simulators.games.game import Bools, Floats, Game, arrival_times


class Product(Game):
    """g(S) = the product of the factors of S. A factor may be zero or negative."""

    def __init__(self, factors: ArrayLike) -> None:
        self.factors = np.array(factors, dtype=float)
        self.n_groups = len(self.factors)

    def levels(self, members: Bools) -> Floats:
        return np.asarray(np.where(members, self.factors, 1.0).prod(axis=1))

    def shapley_values(self) -> Floats:
        """phi_i = (f_i - 1) times the integral over t of prod_{j != i} (1 + t (f_j - 1))."""
        times, weights = arrival_times(self.n_groups)
        expected = 1 + np.outer(times, self.factors - 1)
        others = [np.delete(expected, i, axis=1).prod(axis=1) for i in range(self.n_groups)]
        return np.asarray((self.factors - 1) * (np.array(others) @ weights))
