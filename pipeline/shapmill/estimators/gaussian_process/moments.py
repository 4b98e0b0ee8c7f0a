"""Prior moments of Shapley values and interactions under a kernel, without listing the coalitions.

A Gaussian in w.(x - y) is the mean of exp(i f w.(x - y)) over a standard normal frequency f. At
each frequency a term is a product over groups, and by Owen's multilinear extension a product
game prod_j F_j(x_j) has the values

    phi_i = (F_i(+) - F_i(-)) int_0^1 prod_{j != i} (u F_j(+) + (1 - u) F_j(-)) du.

For an interaction, each of its groups takes the place of i.
"""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Floats, Ints
from shapmill.estimators.gaussian_process.kernel import Kernel, Term
from shapmill.games.shapley import size_weights, subset_coefficients

Factors = NDArray[np.complex128]
TAIL = 7.5  # standard deviations beyond which a Gaussian is lost in rounding


def covariance(kernel: Kernel, signs: Floats, subsets: Ints) -> Floats:
    """Cov(observation at each row, interaction of each subset), shaped (rows, subsets)."""
    total = kernel.white * subset_coefficients(signs > 0, subsets)
    if subsets.shape[1] == 1:
        total += 2 * (signs * kernel.additive)[:, subsets[:, 0]]
    for term in kernel.terms:
        total += _term_covariance(term, signs, subsets)
    return np.asarray(total * math.sqrt(len(kernel.reflections)))


def variance(kernel: Kernel, subsets: Ints) -> Floats:
    order = subsets.shape[1]
    white = 2**order * kernel.white * size_weights(len(kernel.additive) - order + 1).mean()
    additive = 4 * kernel.additive[subsets[:, 0]] * (order == 1)
    return np.asarray(additive + white + sum(_term_variance(t, subsets) for t in kernel.terms))


def _term_covariance(term: Term, signs: Floats, subsets: Ints) -> Floats:
    """Worked out for each way in which a row can hold a subset's groups, and then picked."""
    u, weights = _switch_probabilities(term)
    inside, bits = signs > 0, np.arange(subsets.shape[1])
    ways = np.arange(1 << len(bits))[:, None, None] >> bits & 1
    design = np.column_stack([inside, np.ones(len(signs))])
    total = np.zeros((len(signs), len(ways) * len(subsets)))
    for weight, on, off, flip in _factors(term):
        mean_on, mean_off = u * on + (1 - u) * flip.conj(), u * flip + (1 - u) * off
        logs = np.column_stack([np.log(mean_on / mean_off), np.log(mean_off).sum(axis=1)])
        products = np.exp((design @ _as_real(logs.T)).view(np.complex128))
        steps = np.stack([(flip - off) / mean_off, (on - flip.conj()) / mean_on], axis=1)
        steps = steps[:, ways, subsets].prod(axis=3).reshape(len(u), -1)
        total += _as_real(products) @ _as_real(steps.T.conj() * weight * weights).T
    picked = (inside[:, subsets] << bits).sum(axis=2) * len(subsets) + np.arange(len(subsets))
    return np.take_along_axis(total, picked, axis=1)


def _term_variance(term: Term, subsets: Ints) -> Floats:
    u, weights = _switch_probabilities(term)
    total = np.zeros(len(subsets))
    for weight, on, off, flip in _factors(term):
        mean_on, mean_off = u * on + (1 - u) * flip.conj(), u * flip + (1 - u) * off
        means = u[:, None] * mean_on + (1 - u[:, None]) * mean_off
        others = means.prod(axis=2, keepdims=True) / means[..., subsets].prod(axis=3)
        own = (on + off - 2 * flip.real)[subsets].prod(axis=1)
        total += weight * own * (weights @ (weights @ others)).real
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
