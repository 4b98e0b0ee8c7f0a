"""Finds complementary coalitions, and puts rows in an order that ignores how they were stored."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints, Words
from shapmill.core.masks import words_from_members
from shapmill.estimators.gaussian_process.kernel import signs_of


def pair_keys(members: Bools) -> Words:
    """A 64-bit hash that a coalition shares with its complement (SplitMix64's mixer)."""
    keys = np.zeros(len(members), dtype=np.uint64)
    for word in words_from_members(members ^ members[:, :1]).T:
        keys = (keys ^ word) + 0x9E3779B97F4A7C15
        keys = (keys ^ keys >> 30) * 0xBF58476D1CE4E5B9
        keys = (keys ^ keys >> 27) * 0x94D049BB133111EB
        keys ^= keys >> 31
    return keys


def spread_order(members: Bools) -> Ints:
    """Rows in an order whose every prefix is spread over the sizes; the endpoints lead."""
    sizes = members.sum(axis=1)
    depths = np.minimum(sizes, members.shape[1] - sizes).astype(np.int16)
    keys = pair_keys(members)
    order = np.lexsort((members[:, 0], keys, depths))
    keys, depths = keys[order], depths[order]
    pair_numbers = np.cumsum(np.diff(keys, prepend=keys[:1]) != 0)
    turns = pair_numbers - pair_numbers[np.searchsorted(depths, depths)]
    return order[np.argsort(turns, kind="stable")]


def pair_starts(members: Bools) -> Ints:
    """The rows that are followed by their complement."""
    keys = pair_keys(members)
    return np.flatnonzero(keys[1:] == keys[:-1])


@dataclass(frozen=True)
class Sample:
    """Coalitions laid out as: one of each complete pair, their complements, then the rest."""

    rows: Ints  # where each came from
    signs: Floats
    n_pairs: int

    @classmethod
    def leading(cls, members: Bools, count: int) -> Self:
        """The first `count` rows, among which complements must be neighbours."""
        members = members[:count]
        firsts = pair_starts(members)
        paired = np.concatenate([firsts, firsts + 1])
        rows = np.concatenate([paired, np.delete(np.arange(len(members)), paired)])
        return cls(rows, signs_of(members[rows]), len(firsts))

    @property
    def n_groups(self) -> int:
        return int(self.signs.shape[1])

    @property
    def spare(self) -> int:
        """Pairs and lone rows beyond one for each group: the degrees of freedom."""
        return len(self.rows) - self.n_pairs - self.n_groups

    @property
    def is_mostly_paired(self) -> bool:
        """Whether the pairs alone make a sample worth fitting."""
        return self.n_pairs > max(self.n_groups + 1, len(self.rows) / 4)

    def signs_seen(self, odd: bool) -> Floats:
        """The rows that a kernel sees: an odd one, the first of each pair."""
        return self.signs[: self.n_pairs] if odd else self.signs

    def data(self, levels: Floats, odd: bool) -> Floats:
        """What it sees there of (..., rows, columns): an odd one, g(x) - g(-x) over sqrt(2)."""
        if not odd:
            return levels
        first, second, _ = np.split(levels, [self.n_pairs, 2 * self.n_pairs], axis=-2)
        return np.asarray((first - second) / np.sqrt(2))
