"""Sharp bounds in closed form, from limits on steps and on single coalitions.

With lo_i <= f(S + i) - f(S) <= hi_i, the feasible games are closed under pointwise min and max.
So there is a greatest one, U, and a least one, L, and one game attains every term at once of

    SUB_i = sum over S without i of w(S, i) min(hi_i, U(S + i) - L(S))
    SLB_i = sum over S without i of w(S, i) max(lo_i, L(S + i) - U(S))

whatever the weights w of the steps. For a nest, lo and hi are the sums of its members'.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.estimators.bounds.assumptions import Assumptions, Constraint
from shapmill.estimators.bounds.known import Column
from shapmill.estimators.bounds.valuation import Valuation

MAX_CURVATURE_GROUPS = 18  # a shape costs n more passes; past this only the end steps use it


@dataclass(frozen=True)
class Residual:
    """A constraint with the known levels put in: sum of weights[S] f(S) <= limit, S unknown."""

    constraint: Constraint
    weights: dict[int, float]
    limit: float


@dataclass(frozen=True)
class Envelopes:
    """The least and greatest level that each mask can have."""

    least: Floats
    greatest: Floats
    rounding: float

    @property
    def crossed(self) -> Bools:
        """The masks that no level fits."""
        return self.least > self.greatest + self.rounding


def residuals(column: Column, assumptions: Assumptions) -> list[Residual]:
    if not assumptions.constraints:
        return []
    masks = list({mask for each in assumptions.constraints for mask in each.weights})
    levels = zip(masks, column.at(masks).tolist(), strict=True)
    known = {mask: level for mask, level in levels if not np.isnan(level)}
    return [
        Residual(
            each,
            {mask: weight for mask, weight in each.weights.items() if mask not in known},
            each.limit
            + assumptions.slack
            - sum(weight * known.get(mask, 0.0) for mask, weight in each.weights.items()),
        )
        for each in assumptions.constraints
    ]


def envelopes(column: Column, assumptions: Assumptions, rest: Sequence[Residual]) -> Envelopes:
    """Of the constraints, those with one unknown coalition count: they only limit its level."""
    floor, ceiling = assumptions.level_limits
    least, greatest = column.dense(floor - column.origin), column.dense(ceiling - column.origin)
    magnified = 1.0
    for residual in rest:
        if len(residual.weights) == 1:
            [(mask, weight)] = residual.weights.items()
            side, tighter = (greatest, min) if weight > 0 else (least, max)
            side[mask] = tighter(side[mask], residual.limit / weight)
            magnified = max(magnified, residual.constraint.size / abs(weight))
    step_limits = assumptions.step_limits
    return Envelopes(
        raise_to_fit(least, step_limits),
        lower_to_fit(greatest, step_limits),
        magnified * column.rounding,
    )


def lower_to_fit(levels: Floats, step_limits: Floats) -> Floats:
    """Make `levels`, in place, the greatest game below it whose steps are within the limits.

    The limit on f(T) - f(S) is a sum over groups, so one pass over the axes is enough.
    """
    for group, (least, most) in enumerate(step_limits.tolist()):
        without, within = faces(levels, group)
        if most < np.inf:
            np.minimum(within, without + most, out=within)
        if least > -np.inf:
            np.minimum(without, within - least, out=without)
    return levels


def raise_to_fit(levels: Floats, step_limits: Floats) -> Floats:
    """The mirror image of `lower_to_fit`."""
    lowered = lower_to_fit(np.negative(levels, out=levels), -step_limits[:, ::-1])
    return np.negative(lowered, out=lowered)


def faces(levels: Floats, group: int) -> tuple[Floats, Floats]:
    """Views of f(S) and f(S + i), for each S without i."""
    pairs = levels.reshape(-1, 2, 1 << group)
    return pairs[:, 0], pairs[:, 1]


def closed_form(
    least: Floats, greatest: Floats, valuation: Valuation, assumptions: Assumptions
) -> Floats:
    """SLB and SUB, shaped (figures, 2), from the envelopes of the coalitions that have weight.

    Under a shape they are valid but need not be sharp.
    """
    values, n_groups = valuation.values, len(assumptions.steps)
    is_curved = assumptions.shape and valuation.is_shapley and n_groups <= MAX_CURVATURE_GROUPS
    limits = np.empty((len(valuation.blocks), 2))
    for figure, (floor, ceiling) in enumerate(valuation.step_limits(assumptions).tolist()):
        low, high = values.steps(figure, least, greatest), values.steps(figure, greatest, least)
        np.maximum(low, floor, out=low)
        np.minimum(high, ceiling, out=high)
        if is_curved:
            # A shape says that a group's steps form a monotone game of the other groups.
            raise_to_fit(low, assumptions.curvature_limits[1:])
            lower_to_fit(high, assumptions.curvature_limits[1:])
        limits[figure] = values.mean(figure, low), values.mean(figure, high)
    return limits
