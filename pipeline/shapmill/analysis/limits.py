"""Bounds for a game, and estimates held inside them."""

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.core.arrays import Floats
from shapmill.estimators.bounds.result import Bounds
from shapmill.estimators.bounds.table import SOLVER_SECONDS, bound_table
from shapmill.games.game import Game

_BRIEF_SECONDS = 3.0


def bounds_of(game: Game, analysis: Analysis, is_brief: bool = False) -> dict[str, Bounds]:
    """`is_brief` skips minimum norm solutions, and soon settles for outer bounds."""
    return bound_table(
        game.coalitions,
        game.column_reader(),
        game.table.layout,
        analysis.assumed,
        min_norm=not is_brief,
        seconds=_BRIEF_SECONDS if is_brief else SOLVER_SECONDS,
    )


def held_inside(value: Floats, limits: Floats) -> Floats:
    """The nearest values within the limits that have the same sum, column by column.

    They are clip(value + shift), and the sum rises with the shift, so bisection finds it.
    """
    lower = np.where(np.isnan(limits[:, 0]), -np.inf, limits[:, 0])
    upper = np.where(np.isnan(limits[:, 1]), np.inf, limits[:, 1])
    reach = np.abs(np.clip(value, lower, upper) - value).sum(axis=0)
    low, high = -reach, reach
    for _ in range(60):
        shift = (low + high) / 2
        is_short = np.clip(value + shift, lower, upper).sum(axis=0) < value.sum(axis=0)
        low, high = np.where(is_short, shift, low), np.where(is_short, high, shift)
    return np.asarray(np.clip(value + (low + high) / 2, lower, upper))


def interval_inside(interval: Floats, value: Floats, limits: Floats) -> Floats:
    """An interval cut to the limits, and widened to hold a value that they have moved."""
    cut = np.where(np.isnan(limits), interval, np.clip(interval, limits[:, :1], limits[:, 1:]))
    return np.stack([np.minimum(cut[:, 0], value), np.maximum(cut[:, 1], value)], axis=1)
