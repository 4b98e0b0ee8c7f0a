"""One kernel conditioned on a sample: a linear map from any output's levels to its figures."""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from shapmill.core.arrays import Bools, Floats
from shapmill.estimators.gaussian_process.evidence import cholesky_factor
from shapmill.estimators.gaussian_process.kernel import JITTER, signs_of
from shapmill.estimators.gaussian_process.learning import Learned
from shapmill.estimators.gaussian_process.pairs import Sample
from shapmill.estimators.gaussian_process.targets import Target

CHUNK_ENTRIES = 2**17  # of a kernel matrix; few enough to stay in the processor's cache


class Posterior:
    """phi = C' K^-1 y, with C the covariance of the observations y with phi.

    Levels are centred, and have one row for each row of the sample.
    """

    def __init__(self, learned: Learned, sample: Sample, target: Target) -> None:
        self.kernel, self._sample = learned.kernel, sample
        self._signs = sample.signs_seen(self.kernel.odd)
        self._factor = cholesky_factor(self.kernel.among(self._signs))
        covariance = target.covariance(self.kernel, self._signs)
        self._influence = cho_solve((self._factor, True), covariance)
        prior = target.variance(self.kernel)
        left = prior - (self._influence * covariance).sum(axis=0)
        self._unit_variance = np.maximum(left, 1e-3 * JITTER * np.abs(prior))
        self.fitted_share = learned.freedom / len(self._signs)

    def values(self, levels: Floats, other: Target | None = None) -> Floats:
        """(..., rows, columns) to (..., figures, columns), for its target or another."""
        influence = self._influence
        if other:
            influence = cho_solve((self._factor, True), other.covariance(self.kernel, self._signs))
        return np.asarray(influence.T @ self._sample.data(levels, self.kernel.odd))

    def variance(self, levels: Floats) -> Floats:
        """(Var(phi) - C' K^-1 C) y' K^-1 y / m: the variance at each column's likeliest scale."""
        data = self._sample.data(levels, self.kernel.odd)
        whitened = solve_triangular(self._factor, data, lower=True, check_finite=False)
        return np.outer(self._unit_variance, (whitened**2).mean(axis=0))

    def predicted(self, levels: Floats, members: Bools) -> Floats:
        """The levels of other coalitions, (rows, columns); only their odd part, if that is all."""
        data = self._sample.data(levels, self.kernel.odd)
        weights = cho_solve((self._factor, True), data) / np.sqrt(len(self.kernel.reflections))
        chunks = np.array_split(members, 1 + len(members) * len(data) // CHUNK_ENTRIES)
        return np.vstack(
            [self.kernel.between(signs_of(chunk), self._signs) @ weights for chunk in chunks]
        )
