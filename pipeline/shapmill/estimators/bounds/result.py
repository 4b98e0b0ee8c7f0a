"""Bounds on Shapley values, and what they settle."""

from dataclasses import dataclass

import numpy as np

from shapmill.core.arrays import Floats


@dataclass(frozen=True)
class Bounds:
    """Arrays end in the output's shape. An open side is infinite; an infeasible cell is NaN."""

    limits: Floats  # (groups, 2, *shape)
    total: Floats  # (*shape); NaN without both endpoints
    min_norm: Floats | None = None  # (groups, *shape)
    sharp: bool = True
    notes: tuple[str, ...] = ()

    @property
    def lower(self) -> Floats:
        return self.limits[:, 0]

    @property
    def upper(self) -> Floats:
        return self.limits[:, 1]

    @property
    def infeasible(self) -> bool:
        return bool(np.isnan(self.limits).any())

    @property
    def ranking_settled(self) -> bool:
        """No further result can reverse the order of two groups, though they may end in a tie."""
        order = np.lexsort((self.upper, self.lower), axis=0)
        lower, upper = (np.take_along_axis(side, order, 0) for side in (self.lower, self.upper))
        return not self.infeasible and bool((upper[:-1] <= lower[1:]).all())

    def narrower_than(self, tolerance: float) -> bool:
        """Each width is at most `tolerance` times the least that the sum of |phi_i| can be."""
        least_sizes = np.maximum(self.lower, -self.upper).clip(min=0)
        least_sum = np.fmax(least_sizes.sum(axis=0), np.abs(self.total))
        return bool((self.upper - self.lower <= tolerance * least_sum).all())
