"""The shape that every reference game shares."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]


class Game(ABC):
    """A game with known Shapley values, and a simulator with one switch for each group.

    >>> shapmill.Study(game, game.baseline, game.counterfactual)
    """

    n_groups: int

    @abstractmethod
    def levels(self, members: Bools) -> Floats:
        """The level of each coalition, given as a row of `n_groups` booleans."""

    @abstractmethod
    def shapley_values(self) -> Floats:
        """The exact values, in time polynomial in the number of groups."""

    @property
    def names(self) -> list[str]:
        return [f"x{group}" for group in range(self.n_groups)]

    @property
    def baseline(self) -> dict[str, bool]:
        return dict.fromkeys(self.names, False)

    @property
    def counterfactual(self) -> dict[str, bool]:
        return dict.fromkeys(self.names, True)

    def __call__(self, params: Mapping[str, bool]) -> float:
        return float(self.levels(np.array([[params[name] for name in self.names]], bool))[0])


def arrival_times(n_groups: int) -> tuple[Floats, Floats]:
    """Nodes and weights that integrate every polynomial of degree below n over [0, 1].

    A group that arrives at time t finds each other group present with probability t, so its
    Shapley value is the integral over t of its expected step, which is such a polynomial.
    """
    nodes, weights = np.polynomial.legendre.leggauss(n_groups // 2 + 1)
    return (nodes + 1) / 2, weights / 2
