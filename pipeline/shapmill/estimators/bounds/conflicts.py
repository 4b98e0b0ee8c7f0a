"""Sentences that name where the data contradict the assumptions. None means no contradiction."""

from collections.abc import Sequence

import numpy as np

from shapmill.core.errors import listing
from shapmill.core.masks import coalition_name, members_from_words
from shapmill.estimators.bounds.assumptions import Assumptions
from shapmill.estimators.bounds.describing import span_in_words
from shapmill.estimators.bounds.envelopes import Envelopes, Residual
from shapmill.estimators.bounds.known import Column
from shapmill.estimators.bounds.pairs import PairSearch, reach


def with_range(column: Column, assumptions: Assumptions) -> str | None:
    floor, ceiling = np.subtract(assumptions.level_limits, column.origin)
    outside = np.maximum(floor - column.levels, column.levels - ceiling) > column.rounding
    if not outside.any():
        return None
    row, others = int(outside.argmax()), int(outside.sum()) - 1
    return (
        f"the output is {column.levels[row] + column.origin:.12g} at "
        f"{column.coalitions.name(row)}, but is assumed to be {span_in_words(assumptions.range)}"
        + (f" ({others:,} more outside that range)" if others else "")
    )


def with_constraints(column: Column, rest: Sequence[Residual]) -> str | None:
    broken = {
        residual.constraint.text: -residual.limit
        for residual in rest
        if not residual.weights and -residual.limit > residual.constraint.size * column.rounding
    }
    misses = (f"{text} is missed by {amount:.4g}" for text, amount in broken.items())
    return listing(misses, most=3) or None


def with_steps(column: Column, assumptions: Assumptions) -> str | None:
    coalitions = column.coalitions
    if not (pair := PairSearch(coalitions, assumptions.step_limits).find(column)):
        return None
    start, end = sorted(pair, key=lambda row: coalitions.sizes[row])
    members = members_from_words(coalitions.masks[[start, end]], coalitions.n_groups)
    allowed = reach(members, members, assumptions.step_limits)
    return (
        f"from {coalitions.name(start)} to {coalitions.name(end)} the output changes by "
        f"{column.levels[end] - column.levels[start]:.6g}, but the change is assumed to be "
        f"{span_in_words((-allowed[1, 0], allowed[0, 1]))}"
    )


def with_shape(column: Column, assumptions: Assumptions) -> str | None:
    if not assumptions.shape:
        return None
    for group, name in enumerate(column.coalitions.groups):
        steps = column.steps(group)
        if pair := PairSearch(steps.coalitions, assumptions.curvature_limits).find(steps):
            small, large = sorted(pair, key=lambda row: steps.coalitions.sizes[row])
            return (
                f"{name} adds {steps.levels[small]:.6g} to {steps.coalitions.name(small)} and "
                f"{steps.levels[large]:.6g} to {steps.coalitions.name(large)}, which is not "
                f"{assumptions.shape}"
            )
    return None


def at_crossing(column: Column, fit: Envelopes, rest: Sequence[Residual]) -> str:
    """For a coalition whose level is squeezed out by several assumptions together."""
    crossed = fit.crossed
    constrained = (mask for each in rest for mask in each.weights if crossed[mask])
    mask = next(constrained, int(crossed.argmax()))
    texts = dict.fromkeys(each.constraint.text for each in rest if mask in each.weights)
    return (
        f"at {coalition_name(mask, column.coalitions.groups)} the output would have to be at "
        f"least {fit.least[mask] + column.origin:.12g} and at most "
        f"{fit.greatest[mask] + column.origin:.12g}"
        + (f", given {listing(texts, most=4)}" if texts else "")
    )
