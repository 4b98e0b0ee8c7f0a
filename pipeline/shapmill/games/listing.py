"""The coalitions that values need, in the order that serves an unfinished table best."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from shapmill.core.arrays import Words
from shapmill.core.errors import InputError
from shapmill.core.masks import MAX_DENSE_GROUPS, ints_from_words, members_from_words
from shapmill.games.values import values_over
from shapmill.problems.orders import Orders

MOST_SORTED = 2**18  # coalitions, for a design that may want only the first few
SAMPLES = 16  # of orders, that stand in for more than that


def needed_coalitions(orders: Orders) -> Words:
    """The endpoints, then the outer groups' coalitions before the inner, the heaviest first.

    Each is beside its complement if that is needed too. Equals are shuffled, so that an unfinished
    table treats all groups alike.
    """
    if orders.is_free:
        return _by_shapley_weight(orders.n_groups)
    values, hierarchy = values_over(orders), orders.hierarchy
    if not len(coalitions := values.coalitions):
        return coalitions
    depths = np.zeros(len(coalitions), dtype=np.int64)
    for nest in hierarchy.masks[[row for row in hierarchy.families if row is not None]]:
        depths += (coalitions & nest).any(axis=1) & (~coalitions & nest).any(axis=1)
    depths[[0, -1]] = -1
    members = members_from_words(coalitions, orders.n_groups)
    codes = np.random.PCG64(0).random_raw(orders.n_groups)
    pairs = np.einsum("cg,g->c", members ^ members[:, :1], codes)
    return coalitions[np.lexsort((pairs, -values.masses().astype(np.float32), depths))]


def heaviest_first(orders: Orders) -> Iterator[int]:
    """About the same, one at a time, however many there are."""
    everyone, bits = (1 << orders.n_groups) - 1, [1 << group for group in range(orders.n_groups)]
    if orders.is_free:
        for size in range(orders.n_groups // 2 + 1):
            for mask in map(sum, combinations(bits, size)):
                yield from (mask, everyone - mask)
    elif orders.n_coalitions <= MOST_SORTED:
        yield from ints_from_words(needed_coalitions(orders))
    else:
        yield from (0, everyone)
        for seed in range(SAMPLES):
            if sample := values_over(orders).sampled(MOST_SORTED // 4 // len(bits), seed):
                heaviest = np.argsort(-sample.masses(), kind="stable")
                yield from ints_from_words(sample.coalitions[heaviest])
        yield from ints_from_words(needed_coalitions(orders))


def _by_shapley_weight(n_groups: int) -> Words:
    if n_groups > MAX_DENSE_GROUPS:
        raise InputError(
            f"The coalitions of {n_groups} groups are too many to list: the limit is "
            f"{MAX_DENSE_GROUPS} groups. Let `shapmill run --budget` choose among them."
        )
    lower = np.random.default_rng(0).permutation(1 << (n_groups - 1)).astype(np.uint64)
    sizes = np.bitwise_count(lower)
    lower = lower[np.argsort(np.minimum(sizes, n_groups - sizes), kind="stable")]
    return np.column_stack([lower, lower ^ np.uint64((1 << n_groups) - 1)]).reshape(-1, 1)
