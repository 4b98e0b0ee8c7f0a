"""Several kernels for each output, blended by how sure each is of the values."""

from collections.abc import Sequence

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.methods.surrogate.learning import Learned, learn, learning_sample
from shapmill.methods.surrogate.pairs import Sample
from shapmill.methods.surrogate.posterior import Posterior
from shapmill.methods.surrogate.prior import Family

# Most useful first. An anchor shifts the prior at random, so that fits spread over the settings
# that the data allow instead of all finding the same ones.
FAMILIES = (
    Family(odd=False, index=1, tilt=1),
    Family(odd=True, index=0, tilt=0),
    Family(odd=False, index=1, tilt=0),
    Family(odd=False, index=1, tilt=1, anchor=1),
    Family(odd=False, index=1, tilt=1, anchor=-1),
    Family(odd=True, index=1, tilt=0),
    Family(odd=False, index=0, tilt=1),
    Family(odd=False, index=1, tilt=1, anchor=2),
    Family(odd=False, index=1, tilt=1, anchor=-2),
    Family(odd=False, index=1, tilt=0, anchor=3),
)


def family_count(n_rows: int) -> int:
    """Averaging matters most for small samples, where it is also cheap."""
    return int(np.clip(2400 // n_rows, 2, len(FAMILIES)))


def learn_kernels(members: Bools, levels: Floats, count: int) -> list[Learned]:
    """The first `count` families, fitted to one column."""
    sample = learning_sample(members, levels)
    return [
        learn(family, sample, levels[sample.rows], 16)
        for family in FAMILIES[:count]
        if not family.odd or sample.is_mostly_paired
    ]


class Ensemble:
    """A weighted mean of posteriors, with weights of its own for each column of `levels`."""

    def __init__(self, kernels: Sequence[Learned], sample: Sample, levels: Floats) -> None:
        self.posteriors = [
            Posterior(learned, sample, levels)
            for learned in kernels
            if not learned.kernel.odd or sample.is_mostly_paired
        ]
        doubts = np.array([one.model_variance.sum(axis=0) for one in self.posteriors]) + 1e-300
        weights = (doubts.min(axis=0) / doubts) ** 1.5
        self.shares: Floats = weights / weights.sum(axis=0)
        each = np.array([one.values(levels) for one in self.posteriors])
        self.parts = [
            self._blend([one.model_variance for one in self.posteriors]),
            self._blend([one.jackknife_variance for one in self.posteriors]),
            self._blend(list((each - self._blend(list(each))) ** 2)),
            self._blend([one.fitted_share + 0 * each[0] for one in self.posteriors]),
        ]
        model, jackknife, between, fitted = self.parts
        self.variance: Floats = (model + jackknife) * (1 + 3 * fitted) + 2 * between

    def values(self, levels: Floats) -> Floats:
        return self._blend([one.values(levels) for one in self.posteriors])

    def _blend(self, each: Sequence[Floats]) -> Floats:
        return np.asarray(sum(share * one for share, one in zip(self.shares, each, strict=True)))
