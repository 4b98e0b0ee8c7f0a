"""How the figures that are wanted covary with a game's levels, under a kernel."""

from typing import Protocol

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints, pieces
from shapmill.estimators.gaussian_process import moments
from shapmill.estimators.gaussian_process.kernel import Kernel, signs_of
from shapmill.estimators.gaussian_process.wanted import Part, Wanted


class Target(Protocol):
    def covariance(self, kernel: Kernel, signs: Floats) -> Floats:
        """With the observation at each row, shaped (rows, figures)."""

    def variance(self, kernel: Kernel) -> Floats: ...


class ClosedForm:
    """Shapley values or interactions, over all coalitions."""

    def __init__(self, subsets: Ints) -> None:
        self._subsets = subsets

    def covariance(self, kernel: Kernel, signs: Floats) -> Floats:
        return moments.covariance(kernel, signs, self._subsets)

    def variance(self, kernel: Kernel) -> Floats:
        return moments.variance(kernel, self._subsets)


class Unknown:
    """What the coalitions that are not among `known` add to listed weights."""

    def __init__(self, part: Part, known: Bools) -> None:
        self._part, self._places = part, part.places_among(known)
        unknown = np.flatnonzero(self._places < 0)
        self._signs = signs_of(part.members(unknown))
        self._coefficients = part.weights.coefficients(unknown)

    @property
    def share(self) -> Floats:
        """Of each figure's weight, which is 1 at either end of a mean step."""
        return np.asarray(np.minimum(np.abs(self._coefficients).sum(axis=0) / 2, 1))

    def known_part(self, levels: Floats) -> Floats:
        """What the others add: from (draws, known, columns) to (draws, figures, columns)."""
        by_coalition, is_known = levels.swapaxes(0, 1), (self._places >= 0)[:, None, None]
        parts = [
            self._part.weights.of(np.where(is_known, by_coalition[self._places, :, run], 0))
            for run in pieces(levels.shape[2], len(is_known) * len(levels), 64)
        ]
        return np.concatenate(parts, axis=2).swapaxes(0, 1)

    def covariance(self, kernel: Kernel, signs: Floats) -> Floats:
        total = np.zeros((len(signs), self._coefficients.shape[1]))
        own, coefficients = self._seen_by(kernel)
        for run in pieces(len(own), len(signs) + 1, 128):
            total += kernel.between(signs, own[run]) @ coefficients[run]
        return total

    def variance(self, kernel: Kernel) -> Floats:
        signs, coefficients = self._seen_by(kernel)
        spread = self.covariance(kernel, signs) + kernel.white * coefficients
        return np.asarray(np.einsum("cf,cf->f", coefficients, spread))

    def _seen_by(self, kernel: Kernel) -> tuple[Floats, Floats]:
        if not kernel.odd:
            return self._signs, self._coefficients
        half = self._signs[:, 0] > 0
        return self._signs[half], np.sqrt(2) * self._coefficients[half]


def sketch_of(wanted: Wanted, known: Bools) -> Target:
    if wanted.subsets is not None:
        return ClosedForm(wanted.subsets)
    assert wanted.sketch
    return Unknown(wanted.sketch, known)
