"""The groups that a report shows, and their orders, in terms of the groups that were stored."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from shapmill.core.arrays import Bools
from shapmill.core.errors import InputError, listing, suggest
from shapmill.core.masks import ints_from_members
from shapmill.problems.comparisons import Comparison
from shapmill.problems.grouping import Grouping, Tree
from shapmill.problems.orders import Orders, transitive
from shapmill.problems.rules import Rules
from shapmill.problems.spec import BASELINE, COUNTERFACTUAL


class Regrouping:
    """Every name stands for some of the stored innermost groups, as a row of booleans."""

    def __init__(self, stored: Grouping, coarser: Grouping | None, rules: Rules) -> None:
        self._names, self._rules, self._is_coarser = list(stored.leaves), rules, bool(coarser)
        singles = np.eye(len(self._names), dtype=bool)
        self._parts = _parts(stored, dict(zip(self._names, singles, strict=True)))
        self._stored_parts = dict(self._parts)
        if coarser:
            self._parts |= _parts(coarser, self._joined(coarser, stored))
        self._held = self._held_by_side()
        self._is_held = self._held[BASELINE] | self._held[COUNTERFACTUAL]
        shown = coarser or stored
        self.grouping = shown.keeping(self._having(shown.leaves, ~self._is_held))
        self._after = self._after_rules()
        self._sequence = self._order_rules()

    def applied(self, finest: Comparison) -> Comparison:
        """The same pair of sets, played by the groups that are shown."""
        if not (self._rules or self._is_coarser):
            return finest
        by_name = dict(zip(finest.names, finest.flips, strict=True))
        flips = np.array([by_name.get(name, 0) for name in self._names], dtype=object)
        moves = flips != 0
        plays = moves & ~self._is_held
        self._check_holds(moves)
        grouping = self.grouping.keeping(self._having(self.grouping.leaves, plays))
        if not grouping.leaves:
            raise InputError(f"No group is left to switch in {finest.label}. Hold fewer groups.")
        self._check_order(plays)
        blocks = np.array([self._parts[name] & plays for name in grouping.leaves])
        lifted = _between(blocks, transitive(self._after | self._sequence))
        return Comparison(
            finest.label,
            Orders.of(grouping, lifted),
            finest.start ^ sum(flips[self._held[COUNTERFACTUAL]]),
            tuple(sum(flips[block]) for block in blocks),
            finest.n_bits,
            _needs(_between(blocks, self._after)),
            replace(finest, needs=_needs(self._after[np.ix_(moves, moves)])),
        )

    def _part(self, name: str, where: str) -> Bools:
        if name not in self._parts:
            raise InputError(
                f"{where} names {name!r}, which is no group. {suggest(name, self._parts)}"
            )
        return self._parts[name]

    def _is_renamed(self, name: str) -> bool:
        return bool((self._stored_parts.get(name, self._parts[name]) != self._parts[name]).any())

    def _having(self, names: Iterable[str], wanted: Bools) -> set[str]:
        return {name for name in names if (self._parts[name] & wanted).any()}

    def _listing(self, which: Bools) -> str:
        return listing(repr(self._names[at]) for at in np.flatnonzero(which))

    def _held_by_side(self) -> dict[str, Bools]:
        held = {side: np.zeros(len(self._names), bool) for side in (BASELINE, COUNTERFACTUAL)}
        for name, side in self._rules.hold.items():
            held[side] |= self._part(name, "hold")
        if (both := held[BASELINE] & held[COUNTERFACTUAL]).any():
            raise InputError(f"{self._listing(both)} is held at both ends. Choose one.")
        return held

    def _after_rules(self) -> Bools:
        after = np.zeros((len(self._names),) * 2, dtype=bool)
        for name, names in self._rules.after.items():
            later = self._part(name, "[after]")
            for other in names:
                earlier = self._part(other, "[after]")
                # A stored rule may be between groups that have since been joined under one's name.
                is_joined = any(self._is_renamed(each) for each in (name, other))
                if (later & earlier).any() and not is_joined:
                    raise InputError(
                        f"{name!r} cannot come after {other!r}, since one holds the other. "
                        "Drop that rule."
                    )
                after |= np.outer(later, earlier & ~later)
        after = transitive(after)
        if len(cyclic := np.flatnonzero(after.diagonal())):
            cycle = after[cyclic[0]] & after[:, cyclic[0]]
            raise InputError(
                f"[after] has a cycle through {self._listing(cycle)}, so no order is left. "
                "Drop one of those rules."
            )
        return after

    def _order_rules(self) -> Bools:
        parts = [self._part(name, "The order") for name in self._rules.order]
        if parts and (twice := np.sum(parts, axis=0) > 1).any():
            raise InputError(f"The order has {self._listing(twice)} twice. Give each group once.")
        sequence = np.zeros_like(self._after)
        for earlier, later in pairwise(parts):
            sequence |= np.outer(later, earlier)
        sequence = transitive(sequence)
        if len(clash := np.argwhere(self._after & sequence.T)):
            first, second = (self._names[at] for at in clash[0])
            raise InputError(
                f"No order is left: the order puts {first!r} before {second!r}, and [after] puts "
                "it after. Change one of them."
            )
        return sequence

    def _check_order(self, plays: Bools) -> None:
        named = [self._parts[name] for name in self._rules.order]
        if named and (missing := plays & ~np.any(named, axis=0)).any():
            raise InputError(f"The order leaves out {self._listing(missing)}. Add it, or hold it.")

    def _check_holds(self, moves: Bools) -> None:
        never, always = self._held[BASELINE], self._held[COUNTERFACTUAL]
        broken = np.outer(~never, never) | np.outer(always, ~always)
        if len(clash := np.argwhere(self._after & broken & np.outer(moves, moves))):
            later, earlier = (self._names[at] for at in clash[0])
            side = BASELINE if never[clash[0, 1]] else COUNTERFACTUAL
            raise InputError(
                f"No order is left: {later!r} comes after {earlier!r}, which the hold does not "
                f"allow. Hold both at their {side} values, or drop that rule."
            )

    def _joined(self, coarser: Grouping, stored: Grouping) -> dict[str, Bools]:
        """The stored innermost groups in each new one, which lists groups or their parameters."""
        homes = {member: leaf for leaf, members in stored.leaves.items() for member in members}
        parts = {member: self._parts[leaf] for member, leaf in homes.items()} | self._parts
        joined: dict[str, Bools] = {}
        for name, members in coarser.leaves.items():
            for member in members:
                if member not in parts:
                    raise InputError(
                        f"Group {name!r} names {member!r}, which is no group or parameter of the "
                        f"study. {suggest(member, parts)}"
                    )
            joined[name] = np.any([parts[member] for member in members], axis=0)
        for leaf, is_owner in zip(self._names, np.transpose(list(joined.values())), strict=True):
            owners = [list(joined)[at] for at in np.flatnonzero(is_owner)]
            if not owners:
                raise InputError(f"{leaf!r} is in none of the new groups. Add it to one.")
            if len(owners) > 1:
                raise InputError(
                    f"{leaf!r} is in both {owners[0]!r} and {owners[1]!r}. Stored results can "
                    "only be joined; to split a group, run the new study with --reuse."
                )
        return joined


def with_joins(grouping: Grouping, joins: Sequence[Collection[str]], is_stored: bool) -> Tree:
    """New groups, in which each set of `joins` is one group, in the place of its first."""
    known = [group.name for group in grouping.groups]
    owners: dict[str, str] = {}
    members: dict[str, list[str]] = {}
    for names in joins:
        if len(set(names)) < 2:
            raise InputError(f"A join takes two or more groups, not {listing(names) or 'none'}.")
        for name in names:
            if name not in known:
                raise InputError(f"There is no group {name!r} to join. {suggest(name, known)}")
        leaves = [leaf for name in names for leaf in grouping.leaves_under(name)]
        if twice := [leaf for other in members.values() for leaf in other if leaf in leaves]:
            raise InputError(f"{twice[0]!r} is in two joins. Make them one.")
        if (joint := " & ".join(names)) in known:
            raise InputError(f"There is already a group {joint!r}. Name the join with --groups.")
        members[joint] = leaves
        owners |= dict.fromkeys(names, joint)

    def listed(leaves: list[str]) -> list[str]:
        return leaves if is_stored else [m for leaf in leaves for m in grouping.leaves[leaf]]

    def rebuilt(tree: Mapping[str, "list[str] | Tree"]) -> Tree:
        new: Tree = {}
        for name, inner in tree.items():
            if name in owners:
                if owners[name] in members:
                    new[owners[name]] = listed(members.pop(owners[name]))
            elif rest := rebuilt(inner) if isinstance(inner, dict) else listed([name]):
                new[name] = rest
        return new

    return rebuilt(grouping.tree)


def _parts(grouping: Grouping, of_leaves: dict[str, Bools]) -> dict[str, Bools]:
    parts = dict(of_leaves)
    for group in reversed(grouping.groups):
        if group.parent is not None:
            parts[group.parent] = parts.get(group.parent, False) | parts[group.name]
    return parts


def _between(blocks: Bools, relation: Bools) -> Bools:
    counts = blocks.astype(np.float32) @ relation @ blocks.T
    return np.asarray((counts > 0) & ~np.eye(len(blocks), dtype=bool))


def _needs(after: Bools) -> tuple[tuple[int, int], ...]:
    return tuple((later, mask) for later, mask in enumerate(ints_from_members(after)) if mask)
