"""Some weights, in terms of the coalitions that a Gaussian process is fitted to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapmill.core.arrays import Bools, Ints, Words
from shapmill.core.masks import members_from_words, words_from_members
from shapmill.core.table import places_of
from shapmill.estimators.remembering import key_of
from shapmill.games.weights import Weights
from shapmill.problems.comparisons import Comparison

MOST_SUMMED = 2**15  # coalitions over which a kernel is summed, for a mean
MOST_JOINT = 2**11  # and for a variance, which takes every pair of them
SAMPLES = 8  # of orders, where the coalitions are more; their spread is the error of sampling
LEAST_ORDERS = 16  # in one sample
MOST_SUBSETS = 1225  # the pairs of 50 groups


@dataclass(frozen=True, eq=False)
class Part:
    """Weights whose coalitions are listed."""

    weights: Weights
    coalitions: Words  # in the groups that are fitted
    n_groups: int

    def places_among(self, members: Bools) -> Ints:
        """The row of `members` that is each coalition, or -1."""
        return places_of(self.coalitions, words_from_members(members))

    def members(self, places: Ints) -> Bools:
        return members_from_words(self.coalitions[places], self.n_groups)


@dataclass(frozen=True, eq=False)
class Wanted:
    weights: Weights
    lift: Comparison | None = None  # if the groups that are fitted are finer than theirs
    n_known: int = 0  # coalitions, which cost nothing to sum over

    @property
    def n_figures(self) -> int:
        return len(self.weights.rows)

    @property
    def subsets(self) -> Ints | None:
        """Set if the figures' moments have a closed form."""
        return None if self.lift else self.weights.subsets

    @property
    def is_odd(self) -> bool:
        lift = self.lift
        return self.weights.is_odd and (not lift or lift.endpoints == (0, (1 << lift.n_bits) - 1))

    @property
    def is_listed(self) -> bool:
        return self.weights.n_coalitions <= MOST_SUMMED + self.n_known

    @property
    def is_within_reach(self) -> bool:
        if self.subsets is not None:
            return self.n_figures <= MOST_SUBSETS
        return self.sketch is not None and bool(self.parts)

    @cached_property
    def parts(self) -> list[Part]:
        """The weights themselves if they are few enough, or else samples whose mean they are."""
        if self.is_listed:
            return [self._part(self.weights)] * bool(len(self.weights.coalitions))
        samples = [self._sample(MOST_SUMMED // SAMPLES, seed) for seed in range(SAMPLES)]
        return [sample for sample in samples if sample] if all(samples) else []

    @cached_property
    def sketch(self) -> Part | None:
        """Few enough coalitions for a variance, which a sample overstates a little."""
        if self.weights.n_coalitions <= MOST_JOINT + self.n_known // 2:
            return self._part(self.weights)
        return self._sample(MOST_JOINT, SAMPLES)

    @cached_property
    def key(self) -> str:
        if self.subsets is not None:
            return key_of(self.subsets)
        parts = [*self.parts, *filter(None, [self.sketch])]
        # Weights that agree on arbitrary levels are the same.
        probes = [p.weights.of(np.random.default_rng(0).random(len(p.coalitions))) for p in parts]
        return key_of(self.is_odd, *(part.coalitions for part in parts), *probes)

    def _sample(self, n_coalitions: int, seed: int) -> Part | None:
        n_orders = max(LEAST_ORDERS, n_coalitions // self.weights.orders.n_groups)
        sample = self.weights.sampled(n_orders, seed + (SAMPLES + 1) * self.n_known)
        return self._part(sample) if sample else None

    def _part(self, weights: Weights) -> Part:
        if self.lift:
            return Part(weights, self.lift.stored_masks(weights.coalitions), self.lift.n_bits)
        return Part(weights, weights.coalitions, weights.orders.n_groups)
