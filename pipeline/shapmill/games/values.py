"""Values: each group's mean step over the orders that count.

Shapley, Owen and precedence values (Faigle and Kern, 1992) differ only in those orders. If a(S)
orders lead from the empty coalition to S, and b(S) from S to the full one N, then the step from
S to S + i has the weight a(S) b(S + i) / a(N). A nest's step is that of all its members at once.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from shapmill.core.arrays import Floats, Ints, Words
from shapmill.core.errors import InputError
from shapmill.core.masks import MAX_DENSE_GROUPS, members_from_words, words_from_members
from shapmill.core.table import distinct_rows, places_of
from shapmill.games.shapley import every_coalition, step_weights, steps, subset_coefficients
from shapmill.games.weights import Steps, StepWeights
from shapmill.problems.effects.points import uniforms
from shapmill.problems.orders import Orders

MOST_LISTED = 2**MAX_DENSE_GROUPS


@lru_cache(maxsize=8)  # so that plans and reports list the same orders once
def values_over(orders: Orders) -> "Values":
    return ShapleyValues(orders) if orders.is_free else Values(orders)


class Values(StepWeights):
    """They have no coalitions if no order is left."""

    def __init__(self, orders: Orders) -> None:
        super().__init__(orders)
        self.is_odd = orders.is_reversible

    @property
    def n_coalitions(self) -> int:
        return self.orders.n_coalitions

    def listed(self) -> tuple[Words, Sequence[Steps]]:
        if self.n_coalitions > MOST_LISTED:
            raise InputError(
                f"These orders pass through {self.n_coalitions:.3g} coalitions, and at most "
                f"{MOST_LISTED:,} can be listed. Let `shapmill run --budget` choose among them."
            )
        coalitions, groups, every = _weighted_steps(self.orders)
        hierarchy, by_group = self.orders.hierarchy, np.argsort(groups, kind="stable")
        ends = np.searchsorted(groups[by_group], np.arange(1, hierarchy.n_bits))
        of_leaves = [every.only(own) for own in np.split(by_group, ends)]
        return coalitions, [
            _in_one_go([of_leaves[leaf] for leaf in np.flatnonzero(members)], mask, coalitions)
            for members, mask in zip(hierarchy.members, hierarchy.masks, strict=True)
        ]

    def sampled(self, n_orders: int, seed: int) -> StepWeights | None:
        """Quasi-random orders, each beside its mirror image; none if all meet what is ruled out."""
        orders = self.orders
        points = uniforms(seed, 8 * np.arange(n_orders // 2), range(orders.n_uniforms))
        starts = orders.starts(np.vstack([points, 1 - points]))
        chains = coalitions_along(starts[:, orders.hierarchy.leaf_rows])
        if orders.is_ruled_out:
            is_blocked = orders.is_ruled_out(np.concatenate(chains)).reshape(chains.shape[:2])
            starts, chains = starts[~is_blocked.any(axis=1)], chains[~is_blocked.any(axis=1)]
        return _OverChains(orders, starts, chains) if len(starts) else None


class ShapleyValues(Values):
    """Over all orders. Coalitions go by their masks, so that steps need no list."""

    @cached_property
    def subsets(self) -> Ints:  # type: ignore[override]
        return self.rows[:, None]

    @property
    def coalitions(self) -> Words:
        return every_coalition(self.orders.n_groups)

    def steps(self, figure: int, after: Floats, before: Floats) -> Floats:
        return steps(after, figure, before)

    def coefficients(self, places: Ints) -> Floats:
        members = members_from_words(places.astype(np.uint64)[:, None], self.orders.n_groups)
        return subset_coefficients(members, self.subsets)

    def masses(self) -> Floats:
        n_groups = self.orders.n_groups
        of_each_size = np.tri(n_groups + 1, n_groups, -1, dtype=np.bool_)
        by_size = np.abs(subset_coefficients(of_each_size, self.subsets)).sum(axis=1)
        return np.asarray(by_size[np.bitwise_count(np.arange(1 << n_groups))])

    def _step_weights(self, figure: int) -> Floats:
        return self._common_weights

    @cached_property
    def _common_weights(self) -> Floats:
        return step_weights(self.orders.n_groups)


class _OverChains(StepWeights):
    """The mean steps of some orders, given by their `starts` and their coalitions."""

    def __init__(self, orders: Orders, starts: Ints, chains: Words) -> None:
        super().__init__(orders)
        self._starts, self._chains = starts, chains

    def listed(self) -> tuple[Words, Sequence[Steps]]:
        first, which = distinct_rows(every := np.concatenate(self._chains))
        places = which.reshape(self._chains.shape[:2])
        before, after = (
            np.take_along_axis(places, self._starts + sizes, axis=1).T
            for sizes in (0, self.orders.hierarchy.sizes)
        )
        weights = np.full(len(places), 1 / len(places))
        return every[first], [Steps(*ends, weights) for ends in zip(before, after, strict=True)]


def coalitions_along(positions: Ints) -> Words:
    """From each group's place in some orders, their coalitions, shaped (orders, n + 1, words)."""
    singles = words_from_members(np.eye(positions.shape[1], dtype=np.bool_))
    arrivals = np.pad(singles[positions.argsort(axis=1)], ((0, 0), (1, 0), (0, 0)))
    return np.bitwise_or.accumulate(arrivals, axis=1)


def _weighted_steps(orders: Orders) -> tuple[Words, Ints, Steps]:
    """The coalitions that have weight; and every step among them, with its innermost group."""
    singles = words_from_members(np.eye(orders.n_groups, dtype=np.bool_))
    layers, arrivals, moves = [np.zeros_like(singles[:1])], [np.ones(1)], []
    arrivals[0] *= orders.admits(layers[0])
    for _ in singles:
        before, groups = np.nonzero(orders.next_groups(layers[-1]))
        first, after = distinct_rows(reached := layers[-1][before] | singles[groups])
        layers.append(reached[first])
        count = np.bincount(after, arrivals[-1][before]) * orders.admits(layers[-1])
        arrivals.append(_scaled(count))
        moves.append((groups, before, after))

    offsets, onward, found = np.cumsum([0, *map(len, layers)]), np.ones(1), []
    for size, (groups, before, after) in reversed(list(enumerate(moves))):
        weights = arrivals[size][before] * onward[after] * (arrivals[size + 1][after] > 0)
        onward = _scaled(np.bincount(before, onward[after] * (weights > 0)))
        weights /= weights.sum() or 1
        parts = groups, before + offsets[size], after + offsets[size + 1], weights
        found.append([part[weights > 0] for part in parts])
    groups, before, after, weights = map(np.concatenate, zip(*found, strict=True))
    is_used = np.zeros(offsets[-1], dtype=np.bool_)
    is_used[before] = is_used[after] = True
    places = is_used.cumsum() - 1
    return np.concatenate(layers)[is_used], groups, Steps(places[before], places[after], weights)


def _scaled(counts: ArrayLike) -> Floats:
    """By a power of two, so that counts neither overflow nor lose a digit."""
    return np.asarray(np.ldexp(counts, -np.frexp(np.max(counts))[1]))


def _in_one_go(members: list[Steps], mask: Words, coalitions: Words) -> Steps:
    """A group's steps, from those by which an order enters it."""
    if len(members) == 1:
        return members[0]
    before, _, weights = map(np.concatenate, zip(*members, strict=True))
    enters = ~(coalitions[before] & mask).any(axis=1)
    starts, which = np.unique(before[enters], return_inverse=True)
    ends = places_of(coalitions[starts] | mask, coalitions)
    return Steps(starts, ends, np.asarray(np.bincount(which, weights[enters]), dtype=float))
