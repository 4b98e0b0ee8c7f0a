"""Bounds that are valid at any size, though they may be wider than the sharp ones."""

from dataclasses import replace

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.masks import members_from_words
from shapmill.estimators.bounds.assumptions import Assumptions
from shapmill.estimators.bounds.envelopes import closed_form
from shapmill.estimators.bounds.known import Column
from shapmill.estimators.bounds.valuation import Valuation
from shapmill.games.shapley import size_weights
from shapmill.problems.hierarchy import Hierarchy

_ROWS_AT_A_TIME = 4096


def with_end_steps(column: Column, assumptions: Assumptions) -> Assumptions:
    """Under a shape, every step of group i lies between g(i) and g(N) - g(N - i)."""
    if not assumptions.shape:
        return assumptions
    n_groups = column.coalitions.n_groups
    everyone, bits = (1 << n_groups) - 1, [1 << group for group in range(n_groups)]
    first = column.at(bits) - column.at([0])
    last = column.at([everyone]) - column.at([everyone - bit for bit in bits])
    low, high = (first, last) if assumptions.shape == "supermodular" else (last, first)
    drift = (n_groups - 1) * assumptions.slack
    least, most = np.transpose(assumptions.steps)
    # Sorted, because rounding can swap the ends of a span that is a single point.
    spans = np.sort([np.fmax(least, low - drift), np.fmin(most, high + drift)], axis=0)
    return replace(assumptions, steps=tuple(zip(*spans.tolist(), strict=True)))


def from_known_steps(column: Column, assumptions: Assumptions) -> Floats:
    """Limits for Shapley values, from the steps with two known ends, with one, and with none.

    The cost is the number of known coalitions times the number of groups.
    """
    floor, ceiling = _level_span(column, assumptions)
    coalitions, levels = column.coalitions, column.levels
    n_groups = coalitions.n_groups
    weights = np.append(size_weights(n_groups), 0.0)
    limits = np.empty((n_groups, 2))
    for group, (least, most) in enumerate(assumptions.step_limits.tolist()):
        below, above = coalitions.neighbours(group)
        both = column.known[below] & column.known[above]
        below, above = below[both], above[both]
        inside = coalitions.masks[:, group // 64] >> np.uint64(group % 64) & np.uint64(1) == 1
        low = np.where(inside, levels - ceiling, floor - levels)
        high = np.where(inside, levels - floor, ceiling - levels)
        low[below] = high[below] = levels[above] - levels[below]
        counted = column.known
        counted[above] = False
        share = weights[(coalitions.sizes - inside)[counted]]
        # So many steps are untouched that rounding must not make their weight 0.
        untouched = max(1 - share.sum(), np.finfo(float).tiny)
        limits[group] = (
            share @ np.maximum(low[counted], least) + untouched * max(least, floor - ceiling),
            share @ np.minimum(high[counted], most) + untouched * min(most, ceiling - floor),
        )
    return limits


def from_spans(column: Column, valuation: Valuation, assumptions: Assumptions) -> Floats:
    """Limits for any values, from those that hold for every level and every step."""
    floor, ceiling = _level_span(column, assumptions)
    if not valuation.is_listed:
        return valuation.step_limits(assumptions).clip(floor - ceiling, ceiling - floor)
    levels = valuation.levels(column)
    least, greatest = (np.where(np.isnan(levels), end, levels) for end in (floor, ceiling))
    return closed_form(least, greatest, valuation, assumptions)


def with_efficiency(limits: Floats, total: float, hierarchy: Hierarchy) -> Floats:
    """A value is that of its nest, or the total, less those of its siblings."""
    limits, whole = limits.copy(), (-np.inf, np.inf) if np.isnan(total) else (total, total)
    for parent, rows in hierarchy.families.items():
        least, most = whole if parent is None else limits[parent]
        others = ~np.eye(len(rows), dtype=bool)[:, :, None]
        least_of_others, most_of_others = np.where(others, limits[rows], 0.0).sum(axis=1).T
        limits[rows, 0] = np.maximum(limits[rows, 0], least - most_of_others)
        limits[rows, 1] = np.minimum(limits[rows, 1], most - least_of_others)
    return limits


def _level_span(column: Column, assumptions: Assumptions) -> tuple[float, float]:
    """Limits on every level: the range, and how far the steps can lead from each known one."""
    floor, ceiling = np.subtract(assumptions.level_limits, column.origin).tolist()
    least, most = assumptions.step_limits.T
    rows = np.flatnonzero(column.known)
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        some = rows[start : start + _ROWS_AT_A_TIME]
        members = members_from_words(column.coalitions.masks[some], len(least))
        rise = np.where(members, -least, most).clip(min=0).sum(axis=1)
        fall = np.where(members, most, -least).clip(min=0).sum(axis=1)
        floor = max(floor, (column.levels[some] - fall).max())
        ceiling = min(ceiling, (column.levels[some] + rise).min())
    return floor, ceiling
