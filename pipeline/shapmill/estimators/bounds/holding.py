"""Estimates, held inside bounds."""

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.problems.hierarchy import Hierarchy


def held_inside(value: Floats, limits: Floats, total: Floats, hierarchy: Hierarchy) -> Floats:
    """The nearest values within the limits in which siblings add up to their nest, or the total."""
    held = value.copy()
    for parent, rows in hierarchy.families.items():
        held[rows] = _with_sum(value[rows], limits[rows], total if parent is None else held[parent])
    return np.where(np.isnan(held), value, held)


def _with_sum(value: Floats, limits: Floats, total: Floats) -> Floats:
    """They are clip(value + shift), and the sum rises with the shift, so bisection finds it."""
    lower = np.where(np.isnan(limits[:, 0]), -np.inf, limits[:, 0])
    upper = np.where(np.isnan(limits[:, 1]), np.inf, limits[:, 1])
    reach = np.abs(np.clip(value, lower, upper) - value).sum(axis=0)
    reach += np.abs(total - value.sum(axis=0))
    low, high = -reach, reach
    for _ in range(60):
        shift = (low + high) / 2
        is_short = np.clip(value + shift, lower, upper).sum(axis=0) < total
        low, high = np.where(is_short, shift, low), np.where(is_short, high, shift)
    return np.asarray(np.clip(value + (low + high) / 2, lower, upper))


def interval_inside(interval: Floats, value: Floats, limits: Floats) -> Floats:
    """An interval cut to the limits, and widened to hold a value that they have moved."""
    cut = np.where(np.isnan(limits), interval, np.clip(interval, limits[:, :1], limits[:, 1:]))
    return np.stack([np.minimum(cut[:, 0], value), np.maximum(cut[:, 1], value)], axis=1)
