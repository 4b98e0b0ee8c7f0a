"""Bounds on values, and what they settle."""

from dataclasses import dataclass

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.problems.hierarchy import Hierarchy


@dataclass(frozen=True)
class Bounds:
    """Arrays end in the output's shape. An open side is infinite; an infeasible cell is NaN."""

    limits: Floats  # (groups, 2, *shape)
    hierarchy: Hierarchy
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
        """No further result can reverse the order of two siblings, though they may end in a tie."""
        return not self.infeasible and all(map(self._is_ranked, self.hierarchy.families.values()))

    def narrower_than(self, tolerance: float) -> Bools:
        """By cell: each width is at most `tolerance` times the least that sum |phi_i| can be."""
        least_sizes = np.maximum(self.lower, -self.upper).clip(min=0)[self.hierarchy.leaf_rows]
        least_sum = np.fmax(least_sizes.sum(axis=0), np.abs(self.total))
        return np.asarray((self.upper - self.lower <= tolerance * least_sum).all(axis=0))

    def _is_ranked(self, rows: list[int]) -> bool:
        order = np.lexsort((self.upper[rows], self.lower[rows]), axis=0)
        lower, upper = (np.take_along_axis(s[rows], order, 0) for s in (self.lower, self.upper))
        return bool((upper[:-1] <= lower[1:]).all())
