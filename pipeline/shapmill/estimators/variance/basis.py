"""Orthonormal polynomials of one input, tabulated over bins of its normal score.

They are orthonormal as step functions, so a surrogate's variances are known exactly whatever
the distribution. The steps leave only a residual, which the control variate corrects for.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from shapmill.core.arrays import Floats
from shapmill.problems.effects.marginals import KNOTS

Bins = NDArray[np.int16]

_BINS = 2**13
_MOST_DEGREE = 16
_EDGES = np.linspace(KNOTS[0], KNOTS[-1], _BINS + 1)
_SCORES = (_EDGES[1:] + _EDGES[:-1]) / 2
_WEIGHTS = np.diff(ndtr(np.r_[-np.inf, _EDGES[1:-1], np.inf]))
_LIGHT_TAILS = 10  # the kurtosis of an exponential distribution is 9


class Polynomials(NamedTuple):
    values: Floats  # (degrees from 1, bins)
    kurtosis: Floats

    def up_to(self, most_kurtosis: float) -> "Polynomials":
        is_tame = self.kurtosis <= most_kurtosis
        return Polynomials(self.values[is_tame], self.kurtosis[is_tame])


NONE = Polynomials(np.empty((0, _BINS)), np.empty(0))


def bins_of(scores: Floats) -> Bins:
    places = (scores - KNOTS[0]) * (_BINS / np.ptp(KNOTS))
    return np.asarray(places.clip(0, _BINS - 1), dtype=np.int16)


def polynomials(quantiles: Floats) -> Polynomials:
    """In the input itself or, if its tails are heavy, in its normal score."""
    found = _orthonormal(np.interp(_SCORES, KNOTS, quantiles - np.median(quantiles)))
    if len(found) > 1 and _WEIGHTS @ found[0] ** 4 > _LIGHT_TAILS:
        found = _orthonormal(_SCORES)
    return Polynomials(found, np.square(found**2) @ _WEIGHTS)


def _orthonormal(variable: Floats) -> Floats:
    """Stieltjes's procedure: multiply by the variable, and take out all lower degrees."""
    variable = variable / (np.abs(variable).max() or 1)
    found = np.ones((1, _BINS))
    for _ in range(_MOST_DEGREE):
        raised = rest = found[-1] * variable
        for _ in range(2):  # once leaves rounding errors that grow with the degree
            rest = rest - (found @ (_WEIGHTS * rest)) @ found
        if _WEIGHTS @ rest**2 <= 1e-12 * (_WEIGHTS @ raised**2):
            break
        found = np.vstack([found, rest / np.sqrt(_WEIGHTS @ rest**2)])
    return found[1:]
