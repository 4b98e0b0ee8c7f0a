"""One column's bounds, by the cheapest method that is sharp, or else by one that is valid."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.masks import MAX_DENSE_GROUPS
from shapmill.estimators.bounds import conflicts, outer
from shapmill.estimators.bounds.allowance import Unsolved, reckoned_work
from shapmill.estimators.bounds.assumptions import Assumptions
from shapmill.estimators.bounds.envelopes import (
    Envelopes,
    Residual,
    closed_form,
    envelopes,
    residuals,
)
from shapmill.estimators.bounds.holding import held_inside
from shapmill.estimators.bounds.known import Column
from shapmill.estimators.bounds.valuation import Valuation

if TYPE_CHECKING:
    from shapmill.estimators.bounds.solver import Programme

MAX_NAMED_IN_CONFLICT = 6


@dataclass(frozen=True)
class Finding:
    limits: Floats  # (figures, 2)
    outer_because: str | None = None


class Contradiction(Exception):
    """No game fits both the data and the assumptions. The message names the conflict."""


@dataclass(frozen=True)
class Problem:
    column: Column
    assumptions: Assumptions
    valuation: Valuation
    work: float  # that a solver may do

    def bounds(self) -> Finding:
        column, assumptions, valuation = self.column, self.assumptions, self.valuation
        if assumptions:
            _refute(conflicts.with_range(column, assumptions))
            _refute(conflicts.with_constraints(column, self._rest))
            _refute(conflicts.with_shape(column, assumptions))
        if valuation.is_known(column):
            _refute(conflicts.with_steps(column, assumptions))
            return Finding(valuation.values.of(valuation.levels(column))[:, None].repeat(2, axis=1))
        if not assumptions:
            return Finding(np.tile([-np.inf, np.inf], (len(valuation.blocks), 1)))
        if column.coalitions.listable and valuation.is_listed:
            return self._by_envelopes()
        _refute(conflicts.with_steps(column, assumptions))
        tighter = outer.with_end_steps(column, assumptions)
        if valuation.is_shapley:
            return self._outer(outer.from_known_steps(column, tighter), self._why_unlisted)
        return self._outer(outer.from_spans(column, valuation, tighter), self._why_unlisted)

    def minimum_norm(self, limits: Floats) -> Floats:
        """SMNS of the innermost groups; a nest has the sum of its members'."""
        if (limits[:, 1] - limits[:, 0] <= self.column.rounding).all():
            return np.asarray(limits.mean(axis=1))
        if np.isnan(total := self.valuation.total(self.column)):
            raise Unsolved("it needs both endpoints")
        values = self._programme(linear=0).minimum_norm(total)
        # The solver's error must leave them neither outside the limits nor short of the total.
        return held_inside(
            values[:, None], limits[..., None], np.array([total]), self.valuation.hierarchy
        )[:, 0]

    @cached_property
    def _rest(self) -> list[Residual]:
        return residuals(self.column, self.assumptions)

    @property
    def _why_unlisted(self) -> str:
        if not self.valuation.has_fixed_orders:
            return "it is not yet known which orders are feasible"
        if not self.column.coalitions.listable:
            return f"there are more than {MAX_DENSE_GROUPS} groups"
        return "the orders pass through too many coalitions to list"

    def _by_envelopes(self) -> Finding:
        column, assumptions, rest = self.column, self.assumptions, self._rest
        fit = envelopes(column, assumptions, rest)
        if fit.crossed.any():
            _refute(conflicts.with_steps(column, assumptions))
            try:
                _refute(_joint_conflict(self._programme(linear=1)))
            except Unsolved:
                raise Contradiction(conflicts.at_crossing(column, fit, rest)) from None
        if not assumptions.shape and all(len(residual.weights) < 2 for residual in rest):
            return Finding(np.sort(self._closed_form(fit, assumptions)))
        tighter = outer.with_end_steps(column, assumptions)
        fit = envelopes(column, tighter, rest)
        limits = self._closed_form(fit, tighter)
        try:
            programme = self._programme(linear=1 + limits.size)
            _refute(_joint_conflict(programme))
            return Finding(np.sort(programme.limits(limits)))
        except Unsolved as reason:
            if fit.crossed.any():
                raise Contradiction(conflicts.at_crossing(column, fit, rest)) from None
            return self._outer(limits, str(reason))

    def _closed_form(self, fit: Envelopes, assumptions: Assumptions) -> Floats:
        least, greatest = map(self.valuation.of_cube, (fit.least, fit.greatest))
        return closed_form(least, greatest, self.valuation, assumptions)

    def _outer(self, limits: Floats, reason: str) -> Finding:
        hierarchy = self.valuation.hierarchy
        limits = outer.with_efficiency(limits, self.valuation.total(self.column), hierarchy)
        excess = limits[:, 0] - limits[:, 1]
        if excess.max() > 4 * len(limits) * self.column.rounding:
            name = hierarchy.grouping.groups[int(excess.argmax())].name
            raise Contradiction(f"no value of {name} fits all the assumptions and the total change")
        return Finding(np.sort(limits), reason)

    def _programme(self, linear: int) -> "Programme":
        column, valuation = self.column, self.valuation
        if not (column.coalitions.listable and valuation.is_listed):
            raise Unsolved(self._why_unlisted)
        missing = int(valuation.exists.sum() - column.known.sum())
        has_shape = bool(self.assumptions.shape)
        if reckoned_work(missing, column.coalitions.n_groups, has_shape, linear) > self.work:
            raise Unsolved("the solver would take too long")
        from shapmill.estimators.bounds.solver import Programme  # cvxpy takes a second to import

        return Programme(column, self.assumptions, valuation)


def _joint_conflict(programme: "Programme") -> str | None:
    if not (named := programme.conflict()):
        return None
    unnamed = len(named) - MAX_NAMED_IN_CONFLICT
    shown = named[:MAX_NAMED_IN_CONFLICT] + [f"and {unnamed:,} more"] * (unnamed > 0)
    return "these cannot all hold: " + "; ".join(shown)


def _refute(conflict: str | None) -> None:
    if conflict:
        raise Contradiction(conflict)
