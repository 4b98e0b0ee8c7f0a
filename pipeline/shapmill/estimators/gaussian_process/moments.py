"""Prior moments of the Shapley values under a kernel, without listing the coalitions.

A Gaussian in w.(x - y) is the mean of exp(i f w.(x - y)) over a standard normal frequency f. At
each frequency a term is a product over groups, and by Owen's multilinear extension a product
game prod_j F_j(x_j) has the values

    phi_i = (F_i(+) - F_i(-)) int_0^1 prod_{j != i} (u F_j(+) + (1 - u) F_j(-)) du.
"""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Floats
from shapmill.estimators.gaussian_process.kernel import Kernel, Term
from shapmill.games.shapley import size_weights

Factors = NDArray[np.complex128]
TAIL = 7.5  # standard deviations beyond which a Gaussian is lost in rounding


def covariance_with_values(kernel: Kernel, signs: Floats) -> Floats:
    """Cov(observation at each row, phi_i), shaped (rows, groups)."""
    total = 2 * signs * kernel.additive + kernel.white * shapley_coefficients(signs)
    for term in kernel.terms:
        total += _term_covariance(term, signs)
    return np.asarray(total * math.sqrt(len(kernel.reflections)))


def variance_of_values(kernel: Kernel) -> Floats:
    n_groups = len(kernel.additive)
    white = 2 * kernel.white * size_weights(n_groups).sum() / n_groups
    return np.asarray(4 * kernel.additive + white + sum(map(_term_variance, kernel.terms)))


def shapley_coefficients(signs: Floats) -> Floats:
    """The weight of g(S) in phi_i: w(|S| - 1) for a member, and -w(|S|) for the others."""
    weights = np.append(size_weights(signs.shape[1]), 0.0)
    sizes = (signs > 0).sum(axis=1, keepdims=True)
    return np.asarray(np.where(signs > 0, weights[sizes - 1], -weights[sizes]))


def _term_covariance(term: Term, signs: Floats) -> Floats:
    u, weights = _switch_probabilities(term)
    inside = signs > 0
    design = np.column_stack([inside, np.ones(len(signs))])
    total = np.zeros((len(signs), 2 * signs.shape[1]))
    for weight, on, off, flip in _factors(term):
        mean_on, mean_off = u * on + (1 - u) * flip.conj(), u * flip + (1 - u) * off
        logs = np.column_stack([np.log(mean_on / mean_off), np.log(mean_off).sum(axis=1)])
        products = np.exp((design @ _as_real(logs.T)).view(np.complex128))
        steps = np.hstack([(on - flip.conj()) / mean_on, (flip - off) / mean_off])
        total += _as_real(products) @ _as_real(steps.T.conj() * weight * weights).T
    for_members, for_others = np.hsplit(total, 2)
    return np.where(inside, for_members, for_others)


def _term_variance(term: Term) -> Floats:
    u, weights = _switch_probabilities(term)
    total = np.zeros(len(term.index))
    for weight, on, off, flip in _factors(term):
        mean_on, mean_off = u * on + (1 - u) * flip.conj(), u * flip + (1 - u) * off
        means = u[:, None] * mean_on + (1 - u[:, None]) * mean_off
        others = weights @ (weights @ (means.prod(axis=2, keepdims=True) / means))
        total += weight * (on + off - 2 * flip.real) * others.real
    return total


def _factors(term: Term) -> Iterator[tuple[float, Floats, Floats, Factors]]:
    """Each frequency's weight, and the factors of each group at (+, +), (-, -) and (+, -).

    The trapezoid rule is exact to rounding once its period clears the index's range.
    """
    reach = 2 * np.abs(term.index).sum()
    step = 2 * math.pi / (reach + TAIL)
    frequencies = np.arange(0, TAIL if reach else step / 2, step)
    weights = np.exp(-(frequencies**2) / 2) * np.where(frequencies > 0, 2, 1)
    weights *= math.exp(term.log_variance) / weights.sum()
    on, off = np.exp(2 * term.tilt), np.exp(-2 * term.tilt)
    for frequency, weight in zip(frequencies, weights, strict=True):
        yield weight, on, off, np.exp(2j * frequency * term.index - 2 * term.roughness)


def _switch_probabilities(term: Term) -> tuple[Floats, Floats]:
    """Nodes u as a column, and weights. n / 2 are exact; a gentle term needs far fewer."""
    decay = term.roughness.sum() + np.abs(term.tilt).sum()
    enough = 8 + math.ceil(4 * np.abs(term.index).sum() + 4 * math.sqrt(decay))
    return _gauss_legendre(min(len(term.index) // 2 + 1, enough))


@cache
def _gauss_legendre(count: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes[:, None] + 1) / 2, weights / 2


def _as_real(numbers: Factors) -> Floats:
    """Real and imaginary parts side by side, so that real matrix products do the work."""
    return np.ascontiguousarray(numbers).view(np.float64)
