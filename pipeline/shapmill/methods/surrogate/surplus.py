"""Uses the rows beyond those that a Gaussian process can hold, at a cost linear in their number.

Over the coalitions S of one size s, with x_i marking the members,

    phi_i = total / n + sum_s n / (s (n - s)) mean_S (x_i - s / n) g(S).

The surrogate's values are known exactly, so only its residual is put through this formula, with
means over the rows that were seen. The sum is exact once every coalition is.
"""

import numpy as np
from scipy.special import comb

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.methods.surrogate.ensemble import Ensemble
from shapmill.methods.surrogate.kernel import signs_of

CHUNK_ENTRIES = 2**18  # of a kernel matrix; small enough to stay in the processor's cache


def corrected(
    ensemble: Ensemble, members: Bools, levels: Floats, surplus: Ints
) -> tuple[Floats, Floats]:
    """Each draw's values, and their variance. No kernel of the ensemble may be odd."""
    sample = ensemble.posteriors[0].sample
    n_groups = sample.n_groups
    residuals = levels[:, surplus] - _predicted(ensemble, levels[:, sample.rows], members[surplus])
    sizes = members.sum(axis=1)
    own = sizes[surplus]
    weights = n_groups / (own * (n_groups - own) * np.bincount(sizes)[own])
    weighted = residuals * weights[:, None]
    correction = np.einsum("rg,drc->dgc", members[surplus], weighted)
    correction -= correction.mean(axis=1, keepdims=True)

    # The variance falls as the sample's cover of each size improves. Twice, for pairs err alike.
    noise = 2 * np.average(residuals.mean(axis=0) ** 2, axis=0, weights=weights)
    implied = ensemble.variance / _exposure(members[sample.rows])
    variance = np.minimum(ensemble.variance, _exposure(members) * np.maximum(noise, implied))
    return ensemble.values(levels[:, sample.rows]) + correction, variance


def _predicted(ensemble: Ensemble, levels: Floats, members: Bools) -> Floats:
    draws, rows, columns = levels.shape
    total = np.zeros((len(members), draws, columns))
    side_by_side = np.hstack(list(levels))
    for shares, posterior in zip(ensemble.shares, ensemble.posteriors, strict=True):
        weights = posterior.weights_for(side_by_side) * np.tile(shares, draws)
        step = CHUNK_ENTRIES // rows
        for start in range(0, len(members), step):
            signs = signs_of(members[start : start + step])
            part = posterior.kernel.between(signs, posterior.sample.signs) @ weights
            total[start : start + step] += part.reshape(-1, draws, columns)
    return total.swapaxes(0, 1)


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
