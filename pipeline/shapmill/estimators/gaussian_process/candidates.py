"""Random complementary pairs, each named by the mask of its half without the last group."""

from collections.abc import Collection

import numpy as np
from scipy.special import comb

from shapmill.core.masks import ints_from_members


def random_pairs(
    n_groups: int, count: int, used: Collection[int], rng: np.random.Generator
) -> list[int]:
    """Up to `count` unused pairs, with every size equally likely while it has any left."""
    if 1 << (n_groups - 1) <= 4 * (len(used) + count):
        return _from_listing(n_groups, count, used, rng)
    found: dict[int, None] = {}
    while len(found) < count:
        sizes = rng.integers(1, n_groups, size=(count, 1))
        members = rng.permuted(np.arange(n_groups) < sizes, axis=1)
        names = ints_from_members(members ^ members[:, -1:])
        found.update((name, None) for name in names if name not in used)
    return list(found)[:count]


def _from_listing(
    n_groups: int, count: int, used: Collection[int], rng: np.random.Generator
) -> list[int]:
    free = np.delete(np.arange(1 << (n_groups - 1)), np.fromiter(used, dtype=np.int64))
    rivals = comb(n_groups, np.arange(n_groups))[np.bitwise_count(free)]
    waits = rng.exponential(rivals)
    return list(free[np.argsort(waits)[:count]].tolist())
