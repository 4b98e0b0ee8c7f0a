"""Estimates with a cross-fitted surrogate g as control variate.

No round meets a surrogate that was fitted to it, so a poor one costs precision, not correctness.
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.methods.effects.chaos import Chaos
from shapmill.methods.effects.crossfit import FOLDS, CrossFit, Sample
from shapmill.methods.effects.means import Mean
from shapmill.methods.effects.rounds import Rounds
from shapmill.methods.effects.tally import Tally, batches
from shapmill.study.effects.points import SCRAMBLES

_MOST_INPUTS = 64
_ROUNDS_TO_TRUST_A_ZERO = 32
_SPARE_INPUT_VALUES = 2**22  # drawn for the surrogate alone when inputs are dependent
_LEAST_SPARE_RATIO = 4
_CLEARLY_WORSE = 4  # keeping whichever merely looks better would make intervals too short


@dataclass(frozen=True)
class ControlVariate:
    """Shared by the outputs of a study, since they have the same rounds."""

    sample: Sample

    def mean(self, levels: Floats) -> Mean:
        """From levels shaped (rounds, width, columns)."""
        plain = Tally.of(self.sample.rounds.design, np.arange(len(levels)), levels)
        is_dependent = not self.sample.rounds.lone
        if is_dependent and self._spare.count < _LEAST_SPARE_RATIO * self.sample.count:
            return plain.mean()  # the surrogate's own effects would be no better known
        fits = self._cross_fit.fits(levels, self._most_active(plain))
        mean = self._by_sampling(fits, plain) if is_dependent else self._by_expansion(fits, levels)
        # A seed's noise, for one, cancels within a draw but not among lone points.
        does_harm = mean.squared_error > _CLEARLY_WORSE * plain.mean().squared_error
        return plain.mean() if does_harm else mean

    def _by_sampling(self, fits: list[Chaos], plain: Tally) -> Mean:
        """t(f) - t(g) + E t(g) for each statistic t, with the last from spare rounds of g alone."""
        count, columns = self.sample.count, plain.sums.shape[-1]
        spare_count = max(self._spare.count // columns, _LEAST_SPARE_RATIO * count, 2**10)
        here = _tally(self.sample, fits, count)
        spare = _tally(self._spare, fits, min(spare_count, self._spare.count))
        expected = spare.sums / spare.counts.clip(1)
        return Tally(plain.sums - here.sums + plain.counts * expected, plain.counts).mean()

    def _by_expansion(self, fits: list[Chaos], levels: Floats) -> Mean:
        """With g = sum c_k psi_k, orthonormal psi and r = f - g, an effect of f is exactly

            sum_k portion_k (c_k^2 + 2 c_k E[r psi_k]) + the same effect of r.

        The lone points estimate the expectations, and the mixes the effect of r.
        """
        rounds, residuals = self.sample.rounds, levels.copy()
        for part, predicted in self.sample.predictions(fits, len(levels)):
            residuals[part] -= predicted
        rest = Tally.of(rounds.design, np.arange(len(levels)), residuals)
        sums, counts = np.zeros_like(rest.sums), np.zeros_like(rest.counts)
        for scramble in range(min(SCRAMBLES, len(levels))):
            fit, own = fits[scramble % FOLDS], np.arange(scramble, len(levels), SCRAMBLES)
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
