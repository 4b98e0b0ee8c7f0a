"""Blends several kernels' answers by how sure each is of the values."""

from collections.abc import Iterable, Sequence

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.estimators.gaussian_process.directions import is_one_step
from shapmill.estimators.gaussian_process.learning import Learned
from shapmill.estimators.gaussian_process.pairs import Sample
from shapmill.estimators.gaussian_process.posterior import Posterior
from shapmill.estimators.gaussian_process.targets import Target

SELECTIVITY = 1.5  # a kernel's weight is its total variance to the minus this power
# A step kernel misses only beside the step, but its variance assumes such misses everywhere.
STEP_CREDIT = 100


class Ensemble:
    """A weighted mean of posteriors, with weights of its own for each column of `levels`.

    Its variance is the mean of theirs, plus their disagreement. A posterior treats its fitted
    settings as known, so its variance is raised with the share of the data that they used up.
    The constants make 95% intervals hold on the games that the priors were tuned on.
    """

    def __init__(
        self, kernels: Sequence[Learned], sample: Sample, levels: Floats, target: Target
    ) -> None:
        self.sample = sample
        self.posteriors = [Posterior(learned, sample, target) for learned in kernels]
        variances = [
            0.75 * one.variance(levels) / (1 - min(one.fitted_share, 0.8)) ** 3
            for one in self.posteriors
        ]
        doubts = np.sum(variances, axis=1) + 1e-100
        for doubt, learned in zip(doubts, kernels, strict=True):
            if learned.family.step:
                index = sample.signs @ learned.kernel.terms[0].index
                doubt[is_one_step(index, levels)] /= STEP_CREDIT
        weights = (doubts.min(axis=0) / doubts) ** SELECTIVITY
        self._shares = weights / weights.sum(axis=0)
        each = np.array([one.values(levels) for one in self.posteriors])
        disagreement = (each - self._blend(each)) ** 2
        self.variance = self._blend(variances + 1.5 * disagreement)
        if not any(learned.family.step for learned in kernels):  # steps have their own floor
            self.variance = self._heeding_dissent(disagreement)

    def values(self, levels: Floats, other: Target | None = None) -> Floats:
        """(draws, rows, columns) to (draws, figures, columns), for its target or another."""
        return self._blend(one.values(levels, other) for one in self.posteriors)

    def predicted(self, levels: Floats, members: Bools) -> Floats:
        """The levels of other coalitions, shaped (draws, rows, columns) like the sample's."""
        side_by_side, shape = np.hstack(list(levels)), (len(members), *levels.shape[::2])
        each = (one.predicted(side_by_side, members).reshape(shape) for one in self.posteriors)
        return self._blend(each).swapaxes(0, 1)

    def _heeding_dissent(self, disagreement: Floats) -> Floats:
        """A kernel that is wrongly sure takes all the weight, so give the others a voice."""
        voices = self._shares ** (1 / 3)
        dissent = np.einsum("kc,kgc->gc", voices / voices.sum(axis=0), disagreement)
        return np.asarray(np.clip(4 * dissent, self.variance, 16 * self.variance))

    def _blend(self, each: Iterable[Floats]) -> Floats:
        return np.asarray(sum(share * one for share, one in zip(self._shares, each, strict=True)))
