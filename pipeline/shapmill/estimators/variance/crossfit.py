"""A surrogate for each fold of the rounds, fitted to the other folds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.estimators.variance.basis import NONE, Bins, bins_of, polynomials
from shapmill.estimators.variance.chaos import Chaos, Features, Regression
from shapmill.estimators.variance.rounds import Rounds
from shapmill.estimators.variance.tally import batches

FOLDS = 4
_MOST_FITTED_SIMULATIONS = 2**14
_MOST_TERMS = 240
_MOST_PRODUCTS = 2**26  # of terms and points: with very many rounds the surrogate stays small
_MOST_GROWTHS, _PATIENCE = 20, 2
_LEAST_GAIN = 0.95  # a growth counts as progress if it leaves less than this of the best error


@dataclass(frozen=True)
class Sample:
    """The points of the first `count` rounds."""

    rounds: Rounds
    count: int

    def bins(self, rounds: Ints, start: int = 0) -> Bins:
        """Of each round's simulations from `start` on, shaped (inputs, points)."""
        return self._bins[:, :, start:].take(rounds, axis=1).reshape(len(self._bins), -1)

    def predictions(self, fits: list[Chaos], count: int) -> Iterator[tuple[Ints, Floats]]:
        """Batches of the first `count` rounds, and their levels by their own fold's surrogate."""
        for fold, fit in enumerate(fits):
            size = self.rounds.width * sum(fit.coefficients.shape)
            for part in batches(np.arange(fold, count, FOLDS), size):
                yield part, fit.at(self.bins(part)).reshape(len(part), self.rounds.width, -1)

    @cached_property
    def _bins(self) -> Bins:
        size = self.rounds.width * len(self.rounds.inputs.marginals)
        parts = [bins_of(self.rounds.scores(part)) for part in batches(np.arange(self.count), size)]
        return np.ascontiguousarray(np.moveaxis(np.concatenate(parts), 2, 0))


@dataclass(frozen=True)
class CrossFit:
    sample: Sample

    def fits(self, levels: Floats, is_active: Bools) -> list[Chaos]:
        """The columns of `levels` share their terms, which are chosen for the middle one."""
        features = self._features(is_active)
        taught = [self._fitted[self._fitted % FOLDS != fold] for fold in range(FOLDS)]
        contrasts = self.sample.rounds.contrasts
        regressions = [Regression(features, self.sample.bins(rows), contrasts) for rows in taught]
        middle = levels.shape[2] // 2
        best = self._best_growth(regressions, taught, levels[:, :, middle : middle + 1])
        return [
            regression.fit(fit.terms, levels[rows])
            for regression, fit, rows in zip(regressions, best, taught, strict=True)
        ]

    @cached_property
    def _fitted(self) -> Ints:
        most = max(2 * FOLDS, _MOST_FITTED_SIMULATIONS // self.sample.rounds.width)
        return np.arange(min(most, self.sample.count))

    def _features(self, is_active: Bools) -> Features:
        most_kurtosis = max(4, len(self._fitted) * (2 + self.sample.rounds.lone) / 4)
        marginals = zip(self.sample.rounds.inputs.marginals.values(), is_active, strict=True)
        return Features(
            [
                polynomials(each.quantiles).up_to(most_kurtosis) if on else NONE
                for each, on in marginals
            ],
            most_kurtosis,
        )

    def _best_growth(
        self, regressions: list[Regression], taught: list[Ints], levels: Floats
    ) -> list[Chaos]:
        """All folds grow in step, so that held-out rounds decide no more than when to stop."""
        most_terms = min(_MOST_TERMS, levels[taught[0]].size // 4, _MOST_PRODUCTS // levels.size)
        pairs = list(zip(regressions, taught, strict=True))
        best = [regression.fit([()], levels[rows]) for regression, rows in pairs]
        if not len(best[0].features.owners):
            return best
        growths = [regression.growing_fits(levels[rows], most_terms) for regression, rows in pairs]
        least, stalled = self._error(best, levels), 0
        for fits in map(list, islice(zip(*growths, strict=True), _MOST_GROWTHS)):
            error = self._error(fits, levels)
            stalled = 0 if error < _LEAST_GAIN * least else stalled + 1
            if error < least:
                best, least = fits, error
            if stalled == _PATIENCE:
                break
        return best

    def _error(self, fits: list[Chaos], levels: Floats) -> float:
        contrasts = self.sample.rounds.contrasts
        return sum(
            float((((levels[part] - predicted)[:, :, 0] @ contrasts) ** 2).sum())
            for part, predicted in self.sample.predictions(fits, len(self._fitted))
        )
