"""One kernel conditioned on a sample: a linear map from any output's levels to its values."""

import numpy as np
from scipy.linalg import cho_solve

from shapmill.core.arrays import Bools, Floats
from shapmill.methods.surrogate.evidence import cholesky_factor, inverse_from_factor
from shapmill.methods.surrogate.kernel import JITTER, signs_of
from shapmill.methods.surrogate.learning import Learned
from shapmill.methods.surrogate.moments import covariance_with_values, variance_of_values
from shapmill.methods.surrogate.pairs import Sample

CHUNK_ENTRIES = 2**17  # of a kernel matrix; few enough to stay in the processor's cache


class Posterior:
    """phi = C' K^-1 y, with C the covariance of the observations y with phi.

    It judges its error on `levels`, centred and shaped (rows, columns), in two ways.
    `model_variance` is the Gaussian process's own, at each column's likeliest scale.
    `jackknife_variance` sums the squared changes in phi as each observation is left out, so it
    does not rest on the model being right, but it knows only of places that were sampled.
    """

    def __init__(self, learned: Learned, sample: Sample, levels: Floats) -> None:
        self.kernel, self.sample = learned.kernel, sample
        signs, data = sample.observed(levels, self.kernel.odd)
        factor = cholesky_factor(self.kernel.among(signs))
        covariance = covariance_with_values(self.kernel, signs)
        self.influence: Floats = cho_solve((factor, True), covariance)
        weights = cho_solve((factor, True), data)
        self.fitted_share = learned.freedom / len(data)

        prior = variance_of_values(self.kernel)
        left = prior - (self.influence * covariance).sum(axis=0)
        scales = np.abs((weights * data).mean(axis=0))
        self.model_variance = np.outer(np.maximum(left, 1e-3 * JITTER * prior), scales)
        self.jackknife_variance = self._jackknife(weights, inverse_from_factor(factor))
        self._factor = factor

    def values(self, levels: Floats) -> Floats:
        """(..., rows, columns) to (..., groups, columns)."""
        observed = self.sample.observed(np.moveaxis(levels, -2, 0), self.kernel.odd)[1]
        return np.moveaxis(np.tensordot(self.influence, observed, axes=(0, 0)), 0, -2)

    def predicted(self, levels: Floats, members: Bools) -> Floats:
        """The levels of other coalitions, (rows, columns); only their odd part, if that is all."""
        signs, data = self.sample.observed(levels, self.kernel.odd)
        weights = cho_solve((self._factor, True), data) / np.sqrt(len(self.kernel.reflections))
        chunks = np.array_split(members, 1 + len(members) * len(signs) // CHUNK_ENTRIES)
        return np.vstack([self.kernel.between(signs_of(one), signs) @ weights for one in chunks])

    def _jackknife(self, weights: Floats, precision: Floats) -> Floats:
        """Leaving out y_k moves phi by (K^-1 C)_k (K^-1 y)_k / (K^-1)_kk.

        A pair counts as its difference and its sum, since errors in the sum all but cancel.
        """
        influence, diagonal = self.influence, precision.diagonal().copy()
        if not self.kernel.odd:
            pairs = self.sample.n_pairs
            mean = (diagonal[:pairs] + diagonal[pairs : 2 * pairs]) / 2
            across = precision.diagonal(pairs)[:pairs]
            diagonal[: 2 * pairs] = np.concatenate([mean - across, mean + across])
            weights, influence = self.sample.rotated(weights), self.sample.rotated(influence)
        # The first is the total change, which no sample lacks.
        return np.asarray((influence[1:].T / diagonal[1:]) ** 2 @ weights[1:] ** 2)
