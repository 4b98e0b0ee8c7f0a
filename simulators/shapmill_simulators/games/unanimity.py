"""The unanimity game: one pure interaction."""

from collections.abc import Iterable

import numpy as np

from shapmill_simulators.games.game import Bools, Floats, Game


class Unanimity(Game):
    """g(S) = 1 when S holds every group of the carrier, and 0 otherwise."""

    def __init__(self, n_groups: int, carrier: Iterable[int]) -> None:
        self.n_groups = n_groups
        self.carrier = sorted(set(carrier))
        if not self.carrier or self.carrier[0] < 0 or self.carrier[-1] >= n_groups:
            raise ValueError(f"The carrier must hold one or more of groups 0 to {n_groups - 1}.")

    def levels(self, members: Bools) -> Floats:
        return np.asarray(members[:, self.carrier].all(axis=1), dtype=float)

    def shapley_values(self) -> Floats:
        """The carrier's groups share 1 equally."""
        values = np.zeros(self.n_groups)
        values[self.carrier] = 1 / len(self.carrier)
        return values
