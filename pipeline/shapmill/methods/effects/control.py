"""A cross-fitted surrogate g as control variate: t(f) - t(g) + E t(g) for each statistic t.

No draw meets a surrogate that was fitted to it, so a poor one costs precision and adds no bias.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.methods.effects.basis import Bins, bins_of, polynomials
from shapmill.methods.effects.chaos import Chaos, Features, growing_fits
from shapmill.methods.effects.designs import Design, choose_design, scores_of
from shapmill.methods.effects.hierarchy import Hierarchy
from shapmill.methods.effects.tally import Tally, batches
from shapmill.study.effects.inputs import Inputs
from shapmill.study.effects.points import SCRAMBLES

FOLDS = 4
_MOST_INPUTS = 64
_MOST_FITTED_SIMULATIONS = 2**14
_MOST_TERMS = 240
_MOST_PRODUCTS = 2**26  # of terms and points: with very many draws the surrogate stays small
_MOST_ROUNDS, _PATIENCE = 20, 2
_LEAST_GAIN = 0.95  # a round counts as progress if it leaves less than this of the best error
_SPARE_INPUT_VALUES = 2**21  # drawn for the surrogate alone when inputs are dependent
_LEAST_SPARE_RATIO = 4


@dataclass(frozen=True)
class ControlVariate:
    """Shared by the outputs of a study, since they have the same draws."""

    inputs: Inputs
    seed: int
    draws: Ints

    @property
    def can_help(self) -> bool:
        """With dependent inputs E t(g) is itself sampled, and must be the better known."""
        is_sampled = bool(self.inputs.copula.blocks)
        return not is_sampled or len(self._spare_draws) >= _LEAST_SPARE_RATIO * len(self.draws)

    def correct(self, plain: Tally, levels: Floats) -> Tally:
        """`plain` is the tally of one output's `levels`, shaped (draws, width)."""
        fits = self._cross_fits(levels, plain)
        if not fits:
            return plain
        on_draws = self._tally(fits, self.draws, self._bins)
        if self.inputs.copula.blocks:
            spare = self._tally(fits, self._spare_draws, self._spare_bins, self._spare_seed)
            expected = spare.sums / spare.counts.clip(1)
        else:
            expected = np.array([self._effects_of(fits[s % FOLDS]) for s in range(SCRAMBLES)])
        return Tally(plain.sums - on_draws.sums + plain.counts * expected, plain.counts)

    @cached_property
    def _design(self) -> Design:
        return choose_design(self.inputs, self.seed)

    @property
    def _spare_seed(self) -> int:
        return -1 - self.seed  # no study has it

    @cached_property
    def _spare_draws(self) -> Ints:
        most = _SPARE_INPUT_VALUES // (self._design.width * max(8, len(self.inputs.marginals)))
        return np.arange(1 << most.bit_length() >> 1)

    @cached_property
    def _bins(self) -> Bins:
        return self._bins_at(self.seed, self.draws)

    @cached_property
    def _spare_bins(self) -> Bins:
        return self._bins_at(self._spare_seed, self._spare_draws)

    def _bins_at(self, seed: int, draws: Ints) -> Bins:
        """Shaped (inputs, draws, width)."""
        parts = batches(np.arange(len(draws)), self._design.width * len(self.inputs.marginals))
        bins = [bins_of(scores_of(self.inputs, seed, draws[part])).T for part in parts]
        return np.hstack(bins).reshape(-1, len(draws), self._design.width)

    def _tally(self, fits: list[Chaos], draws: Ints, bins: Bins, seed: int | None = None) -> Tally:
        levels = np.empty(bins.shape[1:])
        for fold, fit in enumerate(fits):
            for part in batches(np.flatnonzero(draws % FOLDS == fold), 16 * self._design.width):
                levels[part] = fit.at(_points(bins, part)).reshape(len(part), -1)
        design = self._design if seed is None else choose_design(self.inputs, seed)
        return Tally.of(design, draws, levels)

    def _effects_of(self, fit: Chaos) -> Floats:
        """With independent inputs, each term is an interaction of variance coefficient^2."""
        hierarchy = Hierarchy(self.inputs.grouping)
        portions = hierarchy.portions(fit.involved(self.inputs.bits, hierarchy.n_bits))
        return np.asarray(np.einsum("t,t...->...", fit.coefficients**2, portions))

    def _cross_fits(self, levels: Floats, plain: Tally) -> list[Chaos]:
        """One fit for each fold, all from the round that predicts best. None if none predicts."""
        design, best = self._design, list[Chaos]()
        used = np.arange(len(levels))[: max(SCRAMBLES, _MOST_FITTED_SIMULATIONS // design.width)]
        features = self._features(plain, len(used))
        if not features.tables:
            return best
        held_out = [self.draws[used] % FOLDS == fold for fold in range(FOLDS)]
        rounds = zip(*(self._grow(features, used[~out], levels) for out in held_out), strict=True)
        least, stalled = self._error(levels[used]), 0
        for fits in islice(rounds, _MOST_ROUNDS):
            error = sum(
                self._error(levels[used[out]].ravel() - fit.at(_points(self._bins, used[out])))
                for fit, out in zip(fits, held_out, strict=True)
            )
            stalled = 0 if error < _LEAST_GAIN * least else stalled + 1
            if error < least:
                best, least = list(fits), error
            if stalled == _PATIENCE:
                break
        return best

    def _grow(self, features: Features, rows: Ints, levels: Floats) -> Iterator[Chaos]:
        most_terms = min(_MOST_TERMS, levels[rows].size // 6, _MOST_PRODUCTS // levels.size)
        bins = _points(self._bins, rows)
        return growing_fits(features, bins, levels[rows], self._design.contrasts, most_terms)

    def _error(self, residuals: Floats) -> float:
        steps = residuals.reshape(-1, self._design.width) @ self._design.contrasts
        return float((steps**2).sum())

    def _features(self, plain: Tally, n_draws: int) -> Features:
        most_kurtosis = max(4.0, n_draws / 2)
        chosen = zip(self.inputs.marginals.values(), self._most_active(plain), strict=True)
        return Features(
            [polynomials(each.quantiles * is_active, most_kurtosis) for each, is_active in chosen],
            most_kurtosis,
        )

    def _most_active(self, plain: Tally) -> Bools:
        """A group that never moves the output is left out, and so keeps its exact zero."""
        by_group = np.abs(plain.sums).sum(axis=(0, 1))
        activity = by_group[Hierarchy(self.inputs.grouping).leaf_rows][self.inputs.bits]
        ranks = np.argsort(np.argsort(-activity, kind="stable"))
        return np.asarray((activity > 0) & (ranks < _MOST_INPUTS))


def _points(bins: Bins, rows: Ints) -> Bins:
    return bins[:, rows].reshape(len(bins), -1)
