"""Each pair of parameter sets is a game of its own, played on the study's shared simulations."""

from dataclasses import dataclass

import numpy as np

from shapmill.core.arrays import Ints, Words
from shapmill.core.encoding import decode, encode, has_opaque
from shapmill.core.errors import InputError, suggest
from shapmill.core.masks import (
    members_from_ints,
    members_from_words,
    words_from_members,
)
from shapmill.core.mixer import Parameters
from shapmill.problems.grouping import Grouping
from shapmill.problems.parameters import Path, value_at
from shapmill.problems.spec import Spec


@dataclass(frozen=True)
class Comparison:
    """Maps a game's coalitions to stored masks and back.

    A group with the same values on both sides is left out: its value is 0, and costs nothing.
    """

    label: str
    grouping: Grouping
    start: int  # the stored mask of the empty coalition
    flips: tuple[int, ...]  # the stored bits that change when each group switches
    n_bits: int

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

    def regrouped(self, coarser: Grouping, original: Grouping) -> "Comparison":
        """The same pair of sets, with each new group made of some of the original ones."""
        flips = dict(zip(self.names, self.flips, strict=True))
        joined = {
            name: sum(flips.get(leaf, 0) for leaf in leaves)
            for name, leaves in _leaves_joined(coarser, original).items()
        }
        moving = {name: flip for name, flip in joined.items() if flip}
        kept = coarser.keeping(moving)
        return Comparison(self.label, kept, self.start, tuple(moving.values()), self.n_bits)


def comparisons(spec: Spec) -> list[Comparison]:
    positions = _positions(spec)
    found = []
    for first, second in spec.compare:
        pairs = zip(spec.grouping.leaves, positions[first], positions[second], strict=True)
        flips = {name: before ^ after for name, before, after in pairs if before != after}
        if not flips:
            raise InputError(f"{first!r} and {second!r} are equal, so there is nothing to compare.")
        grouping, start = spec.grouping.keeping(flips), sum(positions[first])
        found.append(
            Comparison(f"{first} → {second}", grouping, start, tuple(flips.values()), spec.n_bits)
        )
    return found


def used_bits(spec: Spec) -> int:
    """The bits that a stored mask may have: the others would repeat a simulation."""
    return sum({bit for bits in _positions(spec).values() for bit in bits})


def _positions(spec: Spec) -> dict[str, list[int]]:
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


def _leaves_joined(coarser: Grouping, original: Grouping) -> dict[str, list[str]]:
    """The original innermost groups in each new one, which lists groups or their parameters."""
    parts = {group.name: original.leaves_under(group.name) for group in original.groups}
    homes = {member: leaf for leaf, members in original.leaves.items() for member in members}
    owners: dict[str, str] = {}
    for name, members in coarser.leaves.items():
        for member in members:
            if member not in parts and member not in homes:
                raise InputError(
                    f"Group {name!r} names {member!r}, which is no group or parameter of the "
                    f"study. {suggest(member, parts | homes)}"
                )
            for leaf in parts.get(member) or [homes[member]]:
                if owners.setdefault(leaf, name) != name:
                    raise InputError(
                        f"{leaf!r} is in both {owners[leaf]!r} and {name!r}. Stored results can "
                        "only be joined; to split a group, run the new study with --reuse."
                    )
    for leaf in original.leaves:
        if leaf not in owners:
            raise InputError(f"{leaf!r} is in none of the new groups. Add it to one.")
    return {name: [leaf for leaf in owners if owners[leaf] == name] for name in coarser.leaves}
