"""Each pair of parameter sets is a game of its own, played on the study's shared simulations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapmill.core.arrays import Bools, Ints, Words
from shapmill.core.encoding import decode, encode, has_opaque
from shapmill.core.errors import InputError
from shapmill.core.masks import (
    ints_from_words,
    members_from_ints,
    members_from_words,
    words_from_ints,
    words_from_members,
)
from shapmill.core.mixer import Parameters
from shapmill.problems.grouping import Grouping
from shapmill.problems.orders import Orders
from shapmill.problems.parameters import Path, value_at
from shapmill.problems.spec import Spec


@dataclass(frozen=True, eq=False)
class Comparison:
    """Maps a game's coalitions to stored masks and back.

    A group with the same values on both sides is left out: its value is 0, and costs nothing.
    """

    label: str
    orders: Orders
    start: int  # the stored mask of the empty coalition
    flips: tuple[int, ...]  # the stored bits that change when each group switches
    n_bits: int
    needs: tuple[tuple[int, int], ...] = ()  # a group, and the mask of those that it comes after
    stored_as: "Comparison | None" = None  # if its groups have been joined, held or ordered since

    @property
    def finest(self) -> "Comparison":
        return self.stored_as or self

    @property
    def grouping(self) -> Grouping:
        return self.orders.hierarchy.grouping

    @property
    def names(self) -> list[str]:
        return list(self.grouping.leaves)

    @property
    def n_groups(self) -> int:
        return len(self.flips)

    @property
    def endpoints(self) -> tuple[int, int]:
        """The stored masks of the empty coalition and the full one."""
        return self.start, self.start ^ sum(self.flips)

    @property
    def is_identity(self) -> bool:
        return not self.start and self.flips == tuple(1 << bit for bit in range(self.n_bits))

    def stored_masks(self, coalitions: Words) -> Words:
        if self.is_identity:
            return coalitions
        members = members_from_words(coalitions, self.n_groups)
        stored = members_from_ints([self.start], self.n_bits).repeat(len(members), axis=0)
        for group, flip in enumerate(members_from_ints(self.flips, self.n_bits)):
            stored[:, flip] ^= members[:, [group]]
        return words_from_members(stored)

    def coalitions(self, masks: Words) -> tuple[Ints, Words]:
        """Which stored masks belong to this game, and the coalition that each of those is."""
        if self.is_identity:
            return np.arange(len(masks)), masks
        moved = members_from_words(masks, self.n_bits) ^ members_from_ints(
            [self.start], self.n_bits
        )
        members = np.empty((len(masks), self.n_groups), dtype=np.bool_)
        for group, flip in enumerate(members_from_ints(self.flips, self.n_bits)):
            members[:, group] = moved[:, flip].all(axis=1)
            moved[:, flip] ^= members[:, [group]]
        belongs = np.flatnonzero(~moved.any(axis=1))
        return belongs, words_from_members(members[belongs])

    def on_orders(self, masks: Words) -> tuple[Ints, Words]:
        """The same, for only those that the orders pass through."""
        belong, coalitions = self.coalitions(masks)
        is_admitted = self.orders.admits(coalitions)
        return belong[is_admitted], coalitions[is_admitted]

    def makes_sense(self, coalitions: Words) -> Bools:
        """Whether each obeys [after]. One that does not may have no meaningful result."""
        obeys = np.ones(len(coalitions), dtype=np.bool_)
        for group, earlier in self.needs:
            bit, needed = words_from_ints([1 << group, earlier], self.n_groups)
            obeys &= ~(coalitions & bit).any(axis=1) | (coalitions & needed == needed).all(axis=1)
        return obeys

    def within(self, wider: "Comparison") -> "Comparison":
        """This game, with the coalitions of a wider one in the place of stored masks."""
        stored = words_from_ints([self.start, *(self.start ^ f for f in self.flips)], self.n_bits)
        start, *ends = ints_from_words(wider.coalitions(stored)[1])
        flips = tuple(start ^ end for end in ends)
        return replace(self, start=start, flips=flips, n_bits=wider.n_groups, stored_as=None)


def comparisons(spec: Spec) -> list[Comparison]:
    positions = positions_of(spec)
    found = []
    for first, second in spec.compare:
        pairs = zip(spec.grouping.leaves, positions[first], positions[second], strict=True)
        flips = {name: before ^ after for name, before, after in pairs if before != after}
        if not flips:
            raise InputError(f"{first!r} and {second!r} are equal, so there is nothing to compare.")
        orders, start = Orders.of(spec.grouping.keeping(flips)), sum(positions[first])
        found.append(
            Comparison(f"{first} → {second}", orders, start, tuple(flips.values()), spec.n_bits)
        )
    return found


def on_any_orders(every: Sequence[Comparison], masks: Words) -> Bools:
    """Which stored masks the values need. A store may hold others, from a run under other rules."""
    is_needed = np.zeros(len(masks), dtype=np.bool_)
    for comparison in every:
        is_needed[comparison.on_orders(masks)[0]] = True
    return is_needed


def used_bits(spec: Spec) -> int:
    """The bits that a stored mask may have: the others would repeat a simulation."""
    return sum({bit for bits in positions_of(spec).values() for bit in bits})


def positions_of(spec: Spec) -> dict[str, list[int]]:
    """The stored bit for each group of each set: that of the first set with the same values."""
    versions = [spec.parameter_sets(draw) for draw in range(0, -1 - spec.n_parameter_draws, -1)]
    n_groups = len(spec.paths)
    positions = {spec.baseline_name: [0] * n_groups}
    for index, name in enumerate(spec.scenarios):
        bits = []
        for group, paths in enumerate(spec.paths.values()):
            twins = (
                earlier_bits[group]
                for earlier, earlier_bits in positions.items()
                if paths and all(_is_unchanged(spec, versions, (earlier, name), p) for p in paths)
            )
            bits.append(next(twins, 1 << (index * n_groups + group)))
        positions[name] = bits
    return positions


def _is_unchanged(
    spec: Spec, versions: list[dict[str, Parameters]], sets: tuple[str, str], path: Path
) -> bool:
    """Only beyond doubt, since a group that is wrongly left out would get a value of 0."""
    is_listed = any(
        key == path[0] or key.startswith(f"{path[0]}.")
        for name in sets
        for key in spec.scenarios.get(name, {})
    )
    for version in versions:
        first, second = (encode(value_at(version[name], path)) for name in sets)
        if repr(first) != repr(second) or (is_listed and has_opaque(decode(first))):
            return False
    return True
