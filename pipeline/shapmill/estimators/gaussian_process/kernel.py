"""The prior covariance of a game, with coalitions coded as rows of signs x in {-1, +1}^n."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapmill.core.arrays import Bools, Floats

JITTER = 1e-11  # of each variance; keeps the Cholesky factor real


def signs_of(members: Bools) -> Floats:
    return np.where(members, 1.0, -1.0)


@dataclass(frozen=True)
class Term:
    """k(x, y) = exp(s + v.(x + y) - sum_j b_j (x_j - y_j)^2 / 2 - (w.(x - y))^2 / 2).

    The roughness b says how much each group interacts. The index w lets the output bend along
    one weighted sum of the groups. The tilt v lets groups multiply the effects of the others.
    """

    log_variance: float
    roughness: Floats
    index: Floats
    tilt: Floats

    def matrix(self, left: Floats, right: Floats) -> Floats:
        along_left, along_right = left @ self.index, right @ self.index
        own_left = left @ self.tilt - along_left**2 / 2 + self.log_variance - self.roughness.sum()
        own_right = right @ self.tilt - along_right**2 / 2
        # The whole exponent is one matrix product, which saves passes over the result.
        exponent: Floats = (
            np.column_stack([left * self.roughness, along_left, own_left, np.ones(len(left))])
            @ np.column_stack([right, along_right, np.ones(len(right)), own_right]).T
        )
        # Subnormal numbers would slow every later product.
        return np.exp(np.maximum(exponent, -200, out=exponent), out=exponent)


@dataclass(frozen=True)
class Kernel:
    """The sum of some terms, an additive game, a constant and a game of independent values.

    With `odd` it describes g(x) - g(-x) instead, over sqrt(2). Shapley values depend on
    nothing else, so such a model is blind to interactions of even order, however wild.
    """

    terms: tuple[Term, ...]
    additive: Floats  # the variance of each group's slope
    white: float
    odd: bool

    @property
    def reflections(self) -> tuple[int, ...]:
        """The signs r for which r k(x, r y) is part of the covariance."""
        return (1, -1) if self.odd else (1,)

    def pieces(self, left: Floats, right: Floats) -> list[Floats]:
        """k(x, r y) for each term and reflection r."""
        return [term.matrix(left, r * right) for term in self.terms for r in self.reflections]

    def between(self, left: Floats, right: Floats, pieces: list[Floats] | None = None) -> Floats:
        """The covariance of different coalitions."""
        total = (left * (self.additive * len(self.reflections))) @ right.T
        if not self.odd:
            total += 10.0
        signs = self.reflections * len(self.terms)
        for sign, piece in zip(signs, pieces or self.pieces(left, right), strict=True):
            (np.add if sign > 0 else np.subtract)(total, piece, out=total)
        return total

    def among(self, signs: Floats, pieces: list[Floats] | None = None) -> Floats:
        total = self.between(signs, signs, pieces)
        # An odd kernel is a difference, so rounding goes with the size of its terms.
        sizes = sum(np.exp(term.log_variance + 2 * signs @ term.tilt) for term in self.terms)
        own = total.diagonal()
        np.fill_diagonal(total, own + JITTER * np.maximum(own, sizes) + self.white)
        return total


def mixture(kernels: Sequence[Kernel], weights: Floats) -> Kernel:
    """The weighted sum of kernels that are all odd, or all not."""
    terms = tuple(
        replace(term, log_variance=term.log_variance + np.log(weight))
        for kernel, weight in zip(kernels, weights, strict=True)
        for term in kernel.terms
    )
    additive = weights @ np.array([kernel.additive for kernel in kernels])
    white = float(weights @ [kernel.white for kernel in kernels])
    return Kernel(terms, additive, white, kernels[0].odd)
