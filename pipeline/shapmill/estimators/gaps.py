"""What coalitions without a result could do to an estimate.

Mixes often fail because they are extreme, so a model fitted to the others says little about them.
"""

import numpy as np

from shapmill.core.arrays import Bools, Floats


def allowance(members: Bools, levels: Floats) -> Floats:
    """The error in each value if NaN `levels` are off the model by the output's whole range.

    With t coalitions of its size s tried, a level counts 1 / (s t) towards each member's value and
    -1 / ((n - s) t) towards the others'. The allowance is for all gaps straying the same way, or
    each on its own. `levels` is shaped (coalitions, columns), and the result (groups, columns).
    """
    n_groups, sizes = members.shape[1], members.sum(axis=1)
    is_gap = np.isnan(levels)
    rows = np.flatnonzero(is_gap.any(axis=1) & (sizes > 0) & (sizes < n_groups))
    size = sizes[rows, None]
    weights = np.where(members[rows], 1 / size, -1 / (n_groups - size)) / np.bincount(sizes)[size]
    together, apart = np.abs(weights.T @ is_gap[rows]), np.sqrt(weights.T**2 @ is_gap[rows])
    spread = np.fmax.reduce(levels) - np.fmin.reduce(levels)
    return np.asarray(np.maximum(together, apart) * spread)
