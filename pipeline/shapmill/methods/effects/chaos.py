"""A sparse polynomial chaos, grown greedily to fit the steps within each draw.

The estimators see only differences within a draw, so those are what the fit is to get right.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.methods.effects.basis import Bins, Polynomials

Term = tuple[int, ...]  # a product of features, each of another input, in ascending order

_MOST_PARENTS = 48
_LEAST_ADDED = 12
_SIGNIFICANCE = 12.0  # the least squared t-statistic of a term that stays
_RIDGE = 1e-9


@dataclass(frozen=True)
class Features:
    """Every polynomial of every input, numbered in one sequence."""

    by_input: Sequence[Polynomials]
    most_kurtosis: float  # a term more peaked than this is not pinned down by the draws

    @cached_property
    def owners(self) -> Ints:
        sizes = [len(each.values) for each in self.by_input]
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def tables(self) -> list[Floats]:
        return [table for each in self.by_input for table in each.values]

    @cached_property
    def kurtosis(self) -> Floats:
        return np.concatenate([each.kurtosis for each in self.by_input])

    def at(self, feature: int, bins: Bins) -> Floats:
        """`bins` is shaped (inputs, points)."""
        return self.tables[feature].take(bins[self.owners[feature]])


@dataclass(frozen=True)
class Chaos:
    features: Features
    terms: list[Term]
    coefficients: Floats

    def at(self, bins: Bins) -> Floats:
        used = {f: self.features.at(f, bins) for f in set().union(*self.terms)}
        total = np.zeros(bins.shape[1])
        for term, coefficient in zip(self.terms, self.coefficients, strict=True):
            product = coefficient * used[term[0]]
            for feature in term[1:]:
                product *= used[feature]
            total += product
        return total

    def involved(self, bits: Ints, n_bits: int) -> Bools:
        """The groups in each term, given the bit of each input."""
        involved = np.zeros((len(self.terms), n_bits), dtype=np.bool_)
        for row, term in enumerate(self.terms):
            involved[row, bits[self.features.owners[list(term)]]] = True
        return involved


def growing_fits(
    features: Features, bins: Bins, levels: Floats, contrasts: Floats, most_terms: int
) -> Iterator[Chaos]:
    """Ever richer fits to `levels`, shaped (draws, width). Each round adds terms, then prunes."""
    columns = np.array([features.at(f, bins) for f in range(len(features.owners))], np.float32)
    target = (levels @ contrasts).ravel()
    fit, residual = Chaos(features, [], np.empty(0)), target
    while True:
        pull = (residual.reshape(len(levels), -1) @ contrasts.T).ravel().astype(np.float32)
        count = max(_LEAST_ADDED, len(fit.terms) // 2)
        terms = fit.terms + _most_promising(fit, columns, pull, count)
        steps = _products(terms, columns).reshape(-1, len(contrasts)) @ contrasts
        steps = steps.reshape(len(terms), len(target))
        kept, coefficients = _pruned(steps, target, most_terms)
        fit = Chaos(features, [terms[index] for index in kept], coefficients)
        residual = target - coefficients @ steps[kept]
        yield fit


def _products(terms: list[Term], columns: Floats) -> Floats:
    products = np.ones((len(terms), columns.shape[1]), dtype=columns.dtype)
    for product, term in zip(products, terms, strict=True):
        for feature in term:
            product *= columns[feature]
    return products


def _most_promising(fit: Chaos, columns: Floats, pull: Floats, count: int) -> list[Term]:
    """New terms most like the residual: a large term, or part of one, times a feature."""
    features = fit.features
    largest = (fit.terms[index] for index in np.argsort(-np.abs(fit.coefficients)))
    parts = (t[:at] + t[at + 1 :] for t in largest for at in range(len(t) + 1))
    parents = list(dict.fromkeys([(), *parts]))[:_MOST_PARENTS]
    gains = ((_products(parents, columns) * pull) @ columns.T) ** 2
    for row, parent in zip(gains, map(list, parents), strict=True):
        row /= (1 + len(parent)) ** 2  # each factor adds steps, and candidates to be lucky among
        kurtosis = features.kurtosis * features.kurtosis[parent].prod()
        is_repeat = (features.owners[:, None] == features.owners[parent]).any(axis=1)
        row[is_repeat | (kurtosis > features.most_kurtosis)] = 0
    found, known = dict[Term, None](), set(fit.terms)
    for index in np.argsort(-gains, axis=None):
        place, feature = divmod(int(index), gains.shape[1])
        if len(found) == count or not gains[place, feature]:
            break
        if (term := tuple(sorted((*parents[place], feature)))) not in known:
            found[term] = None
    return list(found)


def _pruned(steps: Floats, target: Floats, most_terms: int) -> tuple[Ints, Floats]:
    """Least squares, less the weakest term for as long as that one is insignificant."""
    gram = steps @ steps.T
    inverse = np.linalg.inv(gram + _RIDGE * len(target) * np.eye(len(gram)))
    coefficients = inverse @ (steps @ target)
    noise = ((target - coefficients @ steps) ** 2).sum() / max(1, len(target) - len(gram))
    kept = np.arange(len(gram))
    while len(kept):
        losses = coefficients[kept] ** 2 / inverse.diagonal()[kept]
        if losses.min() > _SIGNIFICANCE * noise and len(kept) <= most_terms:
            break
        weakest = kept[losses.argmin()]
        slopes = inverse[weakest] / inverse[weakest, weakest]
        coefficients = coefficients - coefficients[weakest] * slopes
        inverse = inverse - np.outer(slopes, inverse[weakest])
        kept = kept[kept != weakest]
    return kept, coefficients[kept]
