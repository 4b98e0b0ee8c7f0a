"""From a comparison's groups to the report's, where one that does not change has figures of 0."""

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.estimators.estimate import Estimate
from shapmill.games.weights import Weights
from shapmill.problems.hierarchy import Hierarchy


def on_report_rows(found: Estimate, weights: Weights, report: Hierarchy) -> Estimate:
    """Pairs of outermost groups come in the order of `numpy.triu_indices`."""
    own = weights.orders.hierarchy
    plays = playing(own, report)
    if weights.rows.ndim == 1:
        places, is_idle = np.flatnonzero(plays)[weights.rows], ~plays
    else:
        plays = plays[report.top_rows]
        first, second = np.triu_indices(len(plays), 1)
        numbers = np.zeros((len(plays),) * 2, dtype=np.int64)
        numbers[first, second] = range(len(first))
        places = numbers[tuple(np.flatnonzero(plays)[weights.rows].T)]
        is_idle = ~(plays[first] & plays[second])
    if len(places) == len(is_idle):
        return found
    # Where nothing else is known, neither is a zero worth showing.
    is_unknown = np.isnan(found.draw_values).all(axis=1, keepdims=True) & (len(own.members) > 1)
    zeros = np.where(is_unknown | ~is_idle[:, None], np.nan, 0.0)
    return Estimate(zeros, zeros[0]).overlaid((places, slice(None)), found)


def playing(own: Hierarchy, report: Hierarchy) -> Bools:
    names = {group.name for group in own.grouping.groups}
    return np.array([group.name in names for group in report.grouping.groups])


def with_idle_rows(array: Floats, plays: Bools, fill: Floats | float) -> Floats:
    if plays.all():
        return array
    zeros = np.where(np.isnan(array).all(axis=0), np.nan, fill)
    filled = np.repeat(zeros[None], len(plays), axis=0)
    filled[plays] = array
    return filled


def as_square(pairs: Floats, size: int) -> Floats:
    """A symmetric matrix from the figures of pairs, with NaN on its diagonal."""
    square = np.full((size, size, *pairs.shape[1:]), np.nan)
    upper: tuple[Ints, ...] = np.triu_indices(size, 1)
    square[upper] = square[upper[::-1]] = pairs
    return square
