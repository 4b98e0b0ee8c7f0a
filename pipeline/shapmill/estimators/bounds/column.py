"""One column's bounds, by the cheapest method that is sharp, or else by one that is valid."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.masks import MAX_DENSE_GROUPS
from shapmill.estimators.bounds import conflicts, outer
from shapmill.estimators.bounds.assumptions import Assumptions
from shapmill.estimators.bounds.deadline import Unsolved, seconds_left
from shapmill.estimators.bounds.envelopes import Residual, closed_form, envelopes, residuals
from shapmill.estimators.bounds.known import Column
from shapmill.games.shapley import shapley_values

if TYPE_CHECKING:
    from shapmill.estimators.bounds.solver import Programme

MAX_MISSING = 4096  # coalitions, for a solver
MAX_MISSING_UNDER_SHAPE = 1024
MAX_NAMED_IN_CONFLICT = 6


@dataclass(frozen=True)
class Finding:
    limits: Floats  # (groups, 2)
    outer_because: str | None = None


class Contradiction(Exception):
    """No game fits both the data and the assumptions. The message names the conflict."""


def bound_column(column: Column, assumptions: Assumptions, deadline: float) -> Finding:
    """`deadline`, on the monotonic clock, ends the wait for a solver."""
    rest = residuals(column, assumptions)
    if assumptions:
        _refute(conflicts.with_range(column, assumptions))
        _refute(conflicts.with_constraints(column, rest))
        _refute(conflicts.with_shape(column, assumptions))
    if not column.missing:
        _refute(conflicts.with_steps(column, assumptions))
        return Finding(shapley_values(column.dense(np.nan))[:, None].repeat(2, axis=1))
    if not assumptions:
        return Finding(np.tile([-np.inf, np.inf], (column.coalitions.n_groups, 1)))
    if column.coalitions.listable:
        return _bound_listed(column, assumptions, rest, deadline)
    _refute(conflicts.with_steps(column, assumptions))
    limits = outer.from_known_steps(column, outer.with_end_steps(column, assumptions))
    return _outer(column, limits, f"there are more than {MAX_DENSE_GROUPS} groups")


def minimum_norm(
    column: Column, assumptions: Assumptions, limits: Floats, deadline: float
) -> Floats:
    """SMNS, moved by no more than the solver's error to lie within `limits` and add up."""
    lower, upper = limits.T
    if (upper - lower <= column.rounding).all():
        return np.asarray(limits.mean(axis=1))
    if np.isnan(column.total):
        raise Unsolved("it needs both endpoints")
    values = _programme(column, assumptions, deadline).minimum_norm(column.total).clip(lower, upper)
    gap = column.total - values.sum()
    room = np.minimum(upper - values if gap > 0 else values - lower, abs(gap))
    return np.asarray(values + gap * room / max(room.sum(), abs(gap)) if gap else values)


def _bound_listed(
    column: Column, assumptions: Assumptions, rest: list[Residual], deadline: float
) -> Finding:
    fit = envelopes(column, assumptions, rest)
    if fit.crossed.any():
        _refute(conflicts.with_steps(column, assumptions))
        try:
            _refute(_joint_conflict(_programme(column, assumptions, deadline)))
        except Unsolved:
            raise Contradiction(conflicts.at_crossing(column, fit, rest)) from None
    if not assumptions.shape and all(len(residual.weights) < 2 for residual in rest):
        return Finding(np.sort(closed_form(fit, assumptions)))
    tighter = outer.with_end_steps(column, assumptions)
    fit = envelopes(column, tighter, rest)
    limits = closed_form(fit, tighter)
    try:
        programme = _programme(column, assumptions, deadline)
        _refute(_joint_conflict(programme))
        return Finding(np.sort(programme.limits(limits)))
    except Unsolved as reason:
        if fit.crossed.any():
            raise Contradiction(conflicts.at_crossing(column, fit, rest)) from None
        return _outer(column, limits, str(reason))


def _outer(column: Column, limits: Floats, reason: str) -> Finding:
    limits = outer.with_efficiency(limits, column.total)
    excess = limits[:, 0] - limits[:, 1]
    if excess.max() > 4 * len(limits) * column.rounding:
        name = column.coalitions.groups[int(excess.argmax())]
        raise Contradiction(f"no value of {name} fits all the assumptions and the total change")
    return Finding(np.sort(limits), reason)


def _programme(column: Column, assumptions: Assumptions, deadline: float) -> "Programme":
    most = MAX_MISSING_UNDER_SHAPE if assumptions.shape else MAX_MISSING
    if column.missing > most:
        raise Unsolved(f"more than {most:,} coalitions are missing")
    seconds_left(deadline)
    from shapmill.estimators.bounds.solver import Programme  # cvxpy takes a second to import

    return Programme(column, assumptions, deadline)


def _joint_conflict(programme: "Programme") -> str | None:
    if not (named := programme.conflict()):
        return None
    unnamed = len(named) - MAX_NAMED_IN_CONFLICT
    shown = named[:MAX_NAMED_IN_CONFLICT] + [f"and {unnamed:,} more"] * (unnamed > 0)
    return "these cannot all hold: " + "; ".join(shown)


def _refute(conflict: str | None) -> None:
    if conflict:
        raise Contradiction(conflict)
