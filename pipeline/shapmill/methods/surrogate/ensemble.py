"""Blends several kernels' answers by how sure each is of the values."""

from collections.abc import Iterable, Sequence

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.methods.surrogate.learning import Learned
from shapmill.methods.surrogate.pairs import Sample
from shapmill.methods.surrogate.posterior import Posterior

SELECTIVITY = 1.2  # a kernel's weight is its total variance to the minus this power


class Ensemble:
    """A weighted mean of posteriors, with weights of its own for each column of `levels`."""

    def __init__(self, kernels: Sequence[Learned], sample: Sample, levels: Floats) -> None:
        self.sample = sample
        self.posteriors = [Posterior(learned, sample, levels) for learned in kernels]
        doubts = np.array([one.model_variance.sum(axis=0) for one in self.posteriors]) + 1e-100
        weights = (doubts.min(axis=0) / doubts) ** SELECTIVITY
        self._shares = weights / weights.sum(axis=0)
        each = [one.values(levels) for one in self.posteriors]
        mean = self._blend(each)
        self.variance = _calibrated(
            self._blend(one.model_variance for one in self.posteriors),
            self._blend(one.jackknife_variance for one in self.posteriors),
            self._blend((values - mean) ** 2 for values in each),
            self._blend(np.array(one.fitted_share) for one in self.posteriors),
        )

    def values(self, levels: Floats) -> Floats:
        """(draws, rows, columns) to (draws, groups, columns)."""
        return self._blend(one.values(levels) for one in self.posteriors)

    def predicted(self, levels: Floats, members: Bools) -> Floats:
        """The levels of other coalitions, shaped (draws, rows, columns) like the sample's."""
        side_by_side, shape = np.hstack(list(levels)), (len(members), *levels.shape[::2])
        each = (one.predicted(side_by_side, members).reshape(shape) for one in self.posteriors)
        return self._blend(each).swapaxes(0, 1)

    def _blend(self, each: Iterable[Floats]) -> Floats:
        return np.asarray(sum(share * one for share, one in zip(self._shares, each, strict=True)))


def _calibrated(model: Floats, jackknife: Floats, between: Floats, fitted: Floats) -> Floats:
    return (model + jackknife) / 2 * (1 + 3 * fitted) + between
