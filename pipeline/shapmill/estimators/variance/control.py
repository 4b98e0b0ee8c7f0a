"""Estimates with a cross-fitted surrogate g as control variate.

No round meets a surrogate that was fitted to it, so a poor one costs precision, not correctness.
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.estimators.variance.chaos import Chaos
from shapmill.estimators.variance.crossfit import FOLDS, CrossFit, Sample
from shapmill.estimators.variance.means import Indices, Mean
from shapmill.estimators.variance.rounds import Rounds
from shapmill.estimators.variance.tally import Tally, batches
from shapmill.problems.effects.points import SCRAMBLES

_MOST_INPUTS = 64
_ROUNDS_TO_TRUST_A_ZERO = 32
_SPARE_INPUT_VALUES = 2**22  # drawn for the surrogate alone when inputs are dependent
_LEAST_SPARE_RATIO = 4
_MOST_UNSEEN_EXTREMES = 8
_CLEARLY_WORSE = 4  # keeping whichever merely looks better would make intervals too short


@dataclass(frozen=True)
class ControlVariate:
    """Shared by the outputs of a study, since they have the same rounds."""

    sample: Sample

    def estimate(self, levels: Floats, unit: Floats) -> Indices:
        """From levels shaped (rounds, width, columns). Variances are multiplied by `unit`."""
        mean, residuals = self._mean(levels - levels.mean(axis=(0, 1)))
        points = len(levels) * (2 + self.sample.rounds.lone)
        unseen = _unseen_variance(levels, residuals) / points
        return mean.estimate(self.sample.rounds.hierarchy, unit, unseen)

    def _mean(self, levels: Floats) -> tuple[Mean, Floats]:
        """And what the surrogate, if one is used, leaves of the levels."""
        plain = Tally.of(self.sample.rounds.design, np.arange(len(levels)), levels)
        is_dependent = not self.sample.rounds.lone
        if is_dependent and self._spare.count < _LEAST_SPARE_RATIO * self.sample.count:
            return plain.mean(), levels  # the surrogate's own effects would be no better known
        fits, rest = self._cross_fit.fits(levels, self._most_active(plain)), levels.copy()
        for part, predicted in self.sample.predictions(fits, len(levels)):
            rest[part] -= predicted
        mean = self._by_sampling(fits, plain) if is_dependent else self._by_expansion(fits, rest)
        # A seed's noise, for one, cancels within a draw but not among lone points.
        does_harm = mean.squared_error > _CLEARLY_WORSE * plain.mean().squared_error
        return (plain.mean(), levels) if does_harm else (mean, rest)

    def _by_sampling(self, fits: list[Chaos], plain: Tally) -> Mean:
        """t(f) - t(g) + E t(g) for each statistic t, with the last from spare rounds of g alone."""
        count, columns = self.sample.count, plain.sums.shape[-1]
        spare_count = max(self._spare.count // columns, _LEAST_SPARE_RATIO * count, 2**10)
        here = _tally(self.sample, fits, count)
        spare = _tally(self._spare, fits, min(spare_count, self._spare.count))
        expected = spare.sums / spare.counts.clip(1)
        return Tally(plain.sums - here.sums + plain.counts * expected, plain.counts).mean()

    def _by_expansion(self, fits: list[Chaos], residuals: Floats) -> Mean:
        """With g = sum c_k psi_k, orthonormal psi and r = f - g, an effect of f is exactly

            sum_k portion_k (c_k^2 + 2 c_k E[r psi_k]) + the same effect of r.

        The lone points estimate the expectations, and the mixes the effect of r.
        """
        rounds, count = self.sample.rounds, self.sample.count
        rest = Tally.of(rounds.design, np.arange(count), residuals)
        sums, counts = np.zeros_like(rest.sums), np.zeros_like(rest.counts)
        for scramble in range(min(SCRAMBLES, count)):
            fit, own = fits[scramble % FOLDS], np.arange(scramble, count, SCRAMBLES)
            overlaps = self._overlaps(fit, own, residuals)
            variances = fit.coefficients * (fit.coefficients + 2 * overlaps)
            involved = fit.features.involved(fit.terms, rounds.inputs.bits)
            portions = rounds.hierarchy.portions(involved)
            sums[scramble] = len(own) * np.tensordot(portions, variances, axes=(0, 0))
            counts[scramble] = len(own)
        of_residual = rest.mean().with_first_orders_bounded().with_effects_shrunk(rounds.hierarchy)
        return Tally(sums, counts).mean() + of_residual

    def _overlaps(self, fit: Chaos, rounds: Ints, residuals: Floats) -> Floats:
        """The mean of r psi_k over the lone points of some rounds."""
        lone, sums = self.sample.rounds.lone, np.zeros_like(fit.coefficients)
        for part in batches(rounds, len(fit.terms) * lone):
            products = fit.features.products(fit.terms, self.sample.bins(part, start=-lone))
            sums += products @ residuals[part, -lone:].reshape(len(part) * lone, -1)
        return sums / (len(rounds) * lone)

    @cached_property
    def _cross_fit(self) -> CrossFit:
        return CrossFit(self.sample)

    @cached_property
    def _spare(self) -> Sample:
        inputs, seed = self.sample.rounds.inputs, self.sample.rounds.seed
        most = _SPARE_INPUT_VALUES // (self.sample.rounds.width * max(8, len(inputs.marginals)))
        return Sample(Rounds(inputs, -1 - seed), 1 << most.bit_length() >> 1)  # no study's seed

    def _most_active(self, plain: Tally) -> Bools:
        """A group that never moves the output is left out, and so keeps its exact zero."""
        rounds = self.sample.rounds
        by_group = np.abs(plain.sums).sum(axis=(0, 1, 3))
        activity = by_group[rounds.hierarchy.leaf_rows][rounds.inputs.bits]
        ranks = np.argsort(np.argsort(-activity, kind="stable"))
        may_matter = (activity > 0) | (self.sample.count < _ROUNDS_TO_TRUST_A_ZERO)
        return np.asarray(may_matter & (ranks < _MOST_INPUTS))


def _tally(sample: Sample, fits: list[Chaos], count: int) -> Tally:
    parts = (Tally.of(sample.rounds.design, *batch) for batch in sample.predictions(fits, count))
    return reduce(Tally.__add__, parts)


def _unseen_variance(levels: Floats, residuals: Floats) -> Floats:
    """What a heavy tail may hold beyond the sample, times the number of points.

    Most samples miss their share of the far tail, and show no spread for it. The allowance is the
    largest |f^2 - g^2| seen, times the excess kurtosis up to a cap that was set on lognormals.
    """
    centred = levels - levels.mean(axis=(0, 1))
    squares = centred**2
    excess = (squares**2).mean(axis=(0, 1)) / squares.mean(axis=(0, 1)) ** 2 - 3
    largest = np.abs(squares - (centred - residuals) ** 2).max(axis=(0, 1))
    return np.asarray(excess.clip(0, _MOST_UNSEEN_EXTREMES) * largest)
