"""Uses the rows beyond those that a Gaussian process can hold, at a cost linear in their number.

Over the coalitions S of one size s, with x_i marking the members,

    phi_i = total / n + sum_s n / (s (n - s)) mean_S (x_i - s / n) g(S).

The surrogate's values are known exactly, so only its residual is put through this formula, with
means over the rows that were seen. The sum is exact once every coalition is.
"""

import numpy as np
from scipy.special import comb

from shapmill.core.arrays import Bools, Floats
from shapmill.estimators.gaussian_process.ensemble import Ensemble
from shapmill.estimators.gaussian_process.pairs import pair_starts


def corrected(ensemble: Ensemble, members: Bools, levels: Floats) -> tuple[Floats, Floats]:
    """Each draw's values, and their variance, when the ensemble holds only the first rows.

    Its kernels must all be odd, and then only whole pairs are used, or all not.
    """
    held = ensemble.sample.rows
    n_groups, odd = members.shape[1], ensemble.posteriors[0].kernel.odd
    rows = len(held) + pair_starts(members[len(held) :]) if odd else slice(len(held), None)
    surplus = members[rows]
    targets = (levels[:, rows] - levels[:, 1:][:, rows]) / 2 if odd else levels[:, rows]
    residuals = targets - ensemble.predicted(levels[:, held], surplus)
    used = np.vstack([members[held], surplus, ~surplus] if odd else [members[held], surplus])

    sizes = surplus.sum(axis=1)
    counts = np.bincount(used.sum(axis=1))[sizes]
    # A complement's residual is the negative, and adds as much again.
    weights = (1 + odd) * n_groups / (sizes * (n_groups - sizes) * counts)
    correction = np.einsum("rg,drc->dgc", surplus, residuals * weights[:, None])
    correction -= correction.mean(axis=1, keepdims=True)

    noise = 2 * weights @ residuals.mean(axis=0) ** 2 / (weights.sum() or 1)
    implied = ensemble.variance / _exposure(members[held])
    variance = np.minimum(ensemble.variance, _exposure(used) * np.maximum(noise, implied))
    return ensemble.values(levels[:, held]) + correction, variance


def _exposure(members: Bools) -> float:
    """The formula's variance for a residual of variance 1: sum_s (1/m_s - 1/N_s) / (s (n - s)).

    A sample that favours some groups is no random one. For it the squared imbalance, whose mean
    under random sampling is 1/m_s - 1/N_s, takes that factor's place.
    """
    n_groups, sizes = members.shape[1], members.sum(axis=1)
    total = 0.0
    for size in range(1, n_groups):
        seen, share = members[sizes == size], size / n_groups
        factor = 1.0
        if len(seen):
            imbalance = np.mean((seen.mean(axis=0) - share) ** 2) / (share * (1 - share))
            factor = max(1 / len(seen) - 1 / comb(n_groups, size), imbalance)
        total += factor / (size * (n_groups - size))
    return total
