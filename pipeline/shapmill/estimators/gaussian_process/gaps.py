"""What coalitions without a result could do to an estimate.

Mixes often fail because they are extreme, so a model fitted to the others says little about them.
"""

import math

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.estimators.gaussian_process.wanted import Part, Wanted
from shapmill.games.regions import in_any, unseen_regions
from shapmill.games.shapley import subset_coefficients


def allowance(members: Bools, levels: Floats, wanted: Wanted) -> Floats | float:
    """The error in each figure if NaN `levels` are off the model by the output's whole range.

    It is for all gaps straying the same way, or each on its own. `levels` is shaped
    (coalitions, columns), and the result (figures, columns).
    """
    if not (is_gap := np.isnan(levels)).any():
        return 0.0
    if wanted.subsets is not None:
        weight = _by_size(members, is_gap, wanted.subsets)
    else:
        patterns, which = np.unique(is_gap, axis=1, return_inverse=True)
        each = [_by_region(members, pattern, wanted.parts) for pattern in patterns.T]
        weight = np.column_stack(each)[:, which.ravel()]
    return np.asarray(weight * (np.fmax.reduce(levels) - np.fmin.reduce(levels)))


def _by_size(members: Bools, is_gap: Bools, subsets: Ints) -> Floats:
    """Each gap stands for its share of the coalitions of its size that have not been tried."""
    n_groups, sizes = members.shape[1], members.sum(axis=1)
    rows = np.flatnonzero(is_gap.any(axis=1) & (sizes > 0) & (sizes < n_groups))
    of_each_size = np.array([float(math.comb(n_groups, size)) for size in range(n_groups + 1)])
    stands_for = of_each_size[sizes[rows]] / np.bincount(sizes)[sizes[rows]]
    weights = subset_coefficients(members[rows], subsets) * stands_for[:, None]
    return np.asarray(
        np.maximum(np.abs(weights.T @ is_gap[rows]), np.sqrt(weights.T**2 @ is_gap[rows]))
    )


def _by_region(members: Bools, is_gap: Bools, parts: list[Part]) -> Floats:
    """What has not been tried is a gap in a failing region, and elsewhere as often as seen."""
    regions = unseen_regions(members, ~is_gap)
    rate = is_gap[~in_any(regions, members)].mean()
    together, apart = np.zeros((2, len(parts[0].weights.rows)))
    for part in parts if is_gap.any() else ():
        places = part.places_among(members)
        untried = np.flatnonzero(places < 0)
        chance = is_gap[places].astype(float)
        chance[untried] = np.where(in_any(regions, part.members(untried)), 1, rate)
        weights = part.weights.coefficients(doubtful := np.flatnonzero(chance))
        together += chance[doubtful] @ weights
        apart += chance[doubtful] @ weights**2
    return np.asarray(np.maximum(np.abs(together), np.sqrt(apart)) / len(parts))
