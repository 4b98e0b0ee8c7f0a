"""The values that are to be bounded, in terms of the groups that the assumptions are about."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints, Words
from shapmill.core.masks import MAX_DENSE_GROUPS, members_from_ints
from shapmill.core.table import places_of
from shapmill.estimators.bounds.assumptions import Assumptions
from shapmill.estimators.bounds.known import Coalitions, Column
from shapmill.games.shapley import every_coalition
from shapmill.games.values import Values, values_over
from shapmill.problems.comparisons import Comparison
from shapmill.problems.hierarchy import Hierarchy

MOST_BOUNDED = 2**20  # coalitions, where not every order counts


@dataclass(frozen=True, eq=False)
class Valuation:
    known: Coalitions
    assumed_of: Comparison  # whose coalitions those are
    valued: Comparison  # whose orders count: the same, or one with groups joined or held
    has_fixed_orders: bool = True  # not if a missing coalition may yet rule some out

    @property
    def hierarchy(self) -> Hierarchy:
        return self.valued.orders.hierarchy

    @property
    def values(self) -> Values:
        return values_over(self.valued.orders)

    @property
    def is_shapley(self) -> bool:
        """Whether they are the Shapley values of these very groups."""
        return self.valued.orders.is_free and self._lift.is_identity and self.has_fixed_orders

    @property
    def is_listed(self) -> bool:
        most = 2**MAX_DENSE_GROUPS if self.is_shapley else MOST_BOUNDED + len(self.known)
        return self.has_fixed_orders and self.values.n_coalitions <= most

    @cached_property
    def blocks(self) -> Bools:
        """Shaped (figures, groups): those that each figure's step switches."""
        leaves = members_from_ints(self._lift.flips, self._lift.n_bits)
        return np.array([leaves[members].any(axis=0) for members in self.hierarchy.members])

    @cached_property
    def masks(self) -> Words:
        """The coalitions that have weight."""
        return self._lift.stored_masks(self.values.coalitions)

    @cached_property
    def exists(self) -> Bools:
        """By mask: whether a coalition makes sense."""
        return self.assumed_of.makes_sense(every_coalition(self.known.n_groups))

    def of_cube(self, levels: Floats) -> Floats:
        """From a level for every mask, those of the coalitions that have weight."""
        return levels if self.is_shapley else levels[self.masks[:, 0]]

    def levels(self, column: Column) -> Floats:
        """Those of the coalitions that have weight, with NaN where unknown."""
        return np.append(column.levels, np.nan)[self._places]

    def is_known(self, column: Column) -> bool:
        if not self.is_listed or np.count_nonzero(column.known) < self.values.n_coalitions:
            return False
        return not np.isnan(self.levels(column)).any()

    def total(self, column: Column) -> float:
        start, end = column.at(self._lift.endpoints)
        return float(end - start)

    def step_limits(self, assumptions: Assumptions) -> Floats:
        """The least and most that each figure's step can add, shaped (figures, 2)."""
        return np.asarray(np.where(self.blocks[..., None], assumptions.step_limits, 0).sum(axis=1))

    @cached_property
    def _lift(self) -> Comparison:
        return self.valued.within(self.assumed_of)

    @cached_property
    def _places(self) -> Ints:
        return places_of(self.masks, self.known.masks)
