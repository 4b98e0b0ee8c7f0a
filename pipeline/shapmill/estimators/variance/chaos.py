"""A sparse polynomial chaos: a sum of products of the inputs' orthonormal polynomials."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.estimators.variance.basis import Bins, Polynomials

Term = tuple[int, ...]  # features of different inputs, in ascending order; () is the constant

_MOST_PARENTS = 48
_LEAST_ADDED = 16
_SIGNIFICANCE = 6.0  # the least squared t-statistic of a term that stays
_RIDGE = 1e-9


@dataclass(frozen=True)
class Features:
    """Every polynomial of every input, numbered in one sequence."""

    by_input: Sequence[Polynomials]
    most_kurtosis: float  # a term more peaked than this is not pinned down by the sample

    @cached_property
    def owners(self) -> Ints:
        sizes = [len(each.values) for each in self.by_input]
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def kurtosis(self) -> Floats:
        return np.concatenate([each.kurtosis for each in self.by_input])

    @cached_property
    def linear_terms(self) -> list[Term]:
        """Always tried as parents, since an interaction may show in no main effect."""
        firsts = np.unique(self.owners, return_index=True)[1].tolist()
        pairs = list(combinations(firsts, 2))
        return [*((first,) for first in firsts), *(pairs if len(pairs) <= _MOST_PARENTS else ())]

    @cached_property
    def _tables(self) -> list[Floats]:
        return [table for each in self.by_input for table in each.values]

    def products(self, terms: Sequence[Term], bins: Bins) -> Floats:
        """Each term at each point, given `bins` shaped (inputs, points)."""
        factors = {f: self._tables[f].take(bins[self.owners[f]]) for f in set().union(*terms)}
        products = np.ones((len(terms), bins.shape[1]))
        for product, term in zip(products, terms, strict=True):
            for feature in term:
                product *= factors[feature]
        return products

    def involved(self, terms: Sequence[Term], bits: Ints) -> Bools:
        """The groups in each term, given the bit of each input."""
        involved = np.zeros((len(terms), bits.max() + 1), dtype=np.bool_)
        for row, term in zip(involved, terms, strict=True):
            row[bits[self.owners[list(term)]]] = True
        return involved


@dataclass(frozen=True)
class Chaos:
    features: Features
    terms: list[Term]
    coefficients: Floats  # (terms, columns)

    def at(self, bins: Bins) -> Floats:
        return self.features.products(self.terms, bins).T @ self.coefficients


@dataclass(frozen=True)
class Regression:
    """Least squares on the contrasts of some rounds. Levels are shaped (rounds, width, columns)."""

    features: Features
    bins: Bins  # (inputs, rounds x width)
    contrasts: Floats

    def fit(self, terms: list[Term], levels: Floats) -> Chaos:
        regressors = self._regressors(terms)
        coefficients = _inverse_gram(regressors) @ (regressors @ self._targets(levels))
        return Chaos(self.features, terms, coefficients)

    def growing_fits(self, levels: Floats, most_terms: int) -> Iterator[Chaos]:
        """Ever richer fits to one column: add the most promising terms, then prune the weak."""
        singles = [(feature,) for feature in range(len(self.features.owners))]
        columns = self.features.products(singles, self.bins).astype(np.float32)
        target = self._targets(levels)[:, 0]
        terms: list[Term] = [()]
        residual = target - self.fit(terms, levels).coefficients[:, 0] @ self._regressors(terms)
        while True:
            pull = (residual.reshape(len(levels), -1) @ self.contrasts.T).ravel()
            terms = terms + self._most_promising(terms, columns, pull)
            regressors = self._regressors(terms)
            kept, coefficients = _pruned(regressors, target, most_terms)
            terms, residual = (
                [terms[index] for index in kept],
                target - coefficients @ regressors[kept],
            )
            yield Chaos(self.features, terms, coefficients[:, None])

    def _regressors(self, terms: list[Term]) -> Floats:
        products = self.features.products(terms, self.bins)
        return (products.reshape(-1, len(self.contrasts)) @ self.contrasts).reshape(len(terms), -1)

    def _targets(self, levels: Floats) -> Floats:
        return (self.contrasts.T @ levels).reshape(-1, levels.shape[2])

    def _most_promising(
        self, terms: list[Term], columns: NDArray[np.float32], pull: Floats
    ) -> list[Term]:
        """New terms most like the residual: a large term, or part of one, times a feature."""
        features = self.features
        parts = (term[:at] + term[at + 1 :] for term in terms for at in range(len(term) + 1))
        largest = list(dict.fromkeys(parts))[:_MOST_PARENTS]
        parents = list(dict.fromkeys([*largest, *features.linear_terms]))
        pulls = (features.products(parents, self.bins) * pull).astype(np.float32)
        gains = (pulls @ columns.T) ** 2
        for row, parent in zip(gains, map(list, parents), strict=True):
            row /= 1 + len(parent)  # each factor adds candidates to be lucky among
            kurtosis = features.kurtosis * features.kurtosis[parent].prod()
            is_repeat = (features.owners[:, None] == features.owners[parent]).any(axis=1)
            row[is_repeat | (kurtosis > features.most_kurtosis)] = 0
        found, known = list[Term](), set(terms)
        for index in np.argsort(-gains, axis=None):
            place, feature = divmod(int(index), gains.shape[1])
            if len(found) == max(_LEAST_ADDED, len(terms) // 2) or not gains[place, feature]:
                break
            if (term := tuple(sorted((*parents[place], feature)))) not in known:
                found.append(term)
                known.add(term)
        return found


def _inverse_gram(regressors: Floats) -> Floats:
    ridge = _RIDGE * regressors.shape[1] * np.eye(len(regressors))
    return np.asarray(np.linalg.inv(regressors @ regressors.T + ridge))


def _pruned(regressors: Floats, target: Floats, most_terms: int) -> tuple[Ints, Floats]:
    """Drop the weakest term while it is insignificant. The constant is first, then the largest."""
    inverse = _inverse_gram(regressors)
    coefficients = inverse @ (regressors @ target)
    noise = ((target - coefficients @ regressors) ** 2).sum() / max(1, len(target) - len(inverse))
    kept = np.arange(1, len(inverse))
    while len(kept):
        losses = coefficients[kept] ** 2 / inverse.diagonal()[kept]
        if losses.min() > _SIGNIFICANCE * noise and len(kept) <= most_terms:
            break
        weakest = kept[losses.argmin()]
        slopes = inverse[weakest] / inverse[weakest, weakest]
        coefficients = coefficients - coefficients[weakest] * slopes
        inverse = inverse - np.outer(slopes, inverse[weakest])
        kept = kept[kept != weakest]
    kept = np.r_[0, kept[np.argsort(-np.abs(coefficients[kept]))]]
    return kept, coefficients[kept]
