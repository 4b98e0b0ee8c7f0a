"""The known part of a game, for any number of groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints, Words
from shapmill.core.masks import (
    MAX_DENSE_GROUPS,
    coalition_name,
    ints_from_words,
    members_from_words,
    words_from_ints,
)

_MOST_REMEMBERED_PAIRS = 1 << 22


@dataclass(frozen=True, eq=False)
class Coalitions:
    """Distinct coalitions, one a row, with the look-ups that all columns of a table share."""

    masks: Words
    groups: tuple[str, ...]
    _neighbours: dict[int, tuple[Ints, Ints]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.masks)

    @property
    def n_groups(self) -> int:
        return len(self.groups)

    @property
    def listable(self) -> bool:
        return self.n_groups <= MAX_DENSE_GROUPS

    @cached_property
    def sizes(self) -> Ints:
        return np.asarray(np.bitwise_count(self.masks).sum(axis=1, dtype=np.int64))

    def name(self, row: int) -> str:
        return coalition_name(ints_from_words(self.masks[[row]])[0], self.groups)

    def rows_of(self, masks: Sequence[int]) -> Ints:
        """-1 for a coalition that is absent."""
        wanted = words_from_ints(masks, self.n_groups)
        rows = self._search(self._keys_of(wanted))
        found = np.flatnonzero(rows >= 0)
        rows[found[(self.masks[rows[found]] != wanted[found]).any(axis=1)]] = -1
        return rows

    def neighbours(self, group: int) -> tuple[Ints, Ints]:
        """The rows of S and of S + group, for each S without it where both are present."""
        if group in self._neighbours:
            return self._neighbours[group]
        order, keys = self._sorted_keys
        bit = words_from_ints([1 << group], self.n_groups)
        outside = (self.masks[:, group // 64] & bit[0, group // 64] == 0)[order]
        above = self._search(keys[outside] ^ self._keys_of(bit))
        below, above = order[outside][above >= 0], above[above >= 0]
        exact = (self.masks[below] ^ bit == self.masks[above]).all(axis=1)
        pairs = below[exact], above[exact]
        if len(self) * self.n_groups <= _MOST_REMEMBERED_PAIRS:
            self._neighbours[group] = pairs
        return pairs

    def _keys_of(self, masks: Words) -> Words:
        """One word for each mask, such that xor of masks is xor of keys."""
        if masks.shape[1] == 1:
            return masks[:, 0]
        members = members_from_words(masks, self.n_groups)
        spread = np.broadcast_to(self._group_keys, members.shape)
        return np.asarray(np.bitwise_xor.reduce(spread, axis=1, where=members))

    @cached_property
    def _group_keys(self) -> Words:
        return np.random.default_rng(0).integers(1 << 64, size=self.n_groups, dtype=np.uint64)

    @cached_property
    def _sorted_keys(self) -> tuple[Ints, Words]:
        keys = self._keys_of(self.masks)
        order = np.argsort(keys)
        return order, keys[order]

    def _search(self, wanted: Words) -> Ints:
        order, keys = self._sorted_keys
        if not len(keys):
            return np.full(len(wanted), -1)
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return np.where(keys[places] == wanted, order[places], -1)


@dataclass(frozen=True, eq=False)
class Column:
    """One output's levels less `origin`, so that a large offset costs no further digits."""

    coalitions: Coalitions
    levels: Floats  # NaN where unknown
    origin: float
    rounding: float  # a difference this small proves nothing

    @classmethod
    def of(cls, coalitions: Coalitions, levels: Floats) -> "Column":
        known = np.isfinite(levels)
        if not known.any():
            return cls(coalitions, np.full(len(levels), np.nan), 0.0, 0.0)
        least = float(levels.min(where=known, initial=np.inf))
        most = float(levels.max(where=known, initial=-np.inf))
        # A chain of n steps gathers n roundings, and the simulator has made some of its own.
        last_bits = 4 * (coalitions.n_groups + 1) * float(np.spacing(max(-least, most)))
        rounding = last_bits + 1e-10 * (most - least)
        return cls(coalitions, np.where(known, levels - least, np.nan), least, rounding)

    @property
    def known(self) -> Bools:
        return ~np.isnan(self.levels)

    def at(self, masks: Sequence[int]) -> Floats:
        rows = self.coalitions.rows_of(masks)
        levels = np.full(len(rows), np.nan)
        levels[rows >= 0] = self.levels[rows[rows >= 0]]
        return levels

    def dense(self, fill: float) -> Floats:
        """A level for every mask, with `fill` for the unknown ones."""
        levels = np.full(1 << self.coalitions.n_groups, fill)
        masks = self.coalitions.masks[:, 0].astype(np.uint64, copy=False).view(np.int64)
        levels[masks] = np.where(self.known, self.levels, fill)
        return levels

    def steps(self, group: int) -> "Column":
        """What `group` adds to each coalition, where that is known."""
        below, above = self.coalitions.neighbours(group)
        starts = Coalitions(self.coalitions.masks[below], self.coalitions.groups)
        return Column(starts, self.levels[above] - self.levels[below], 0.0, 2 * self.rounding)
