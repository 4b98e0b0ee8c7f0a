"""A partial order on the members of one nest: counting what it allows, and drawing from that.

A set of members is an int. Nothing is listed, since a partial order falls apart into pieces that
ignore each other and stages that follow each other. Only what does neither is split by which
member comes first, or last.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.core.errors import InputError
from shapmill.core.masks import ints_from_members

MOST_TANGLED = 100  # members that fall into neither pieces nor stages
MOST_CASES = 20_000  # about a second's work


class Precedence:
    def __init__(self, follows: Bools) -> None:
        """`follows[i, j]` says that i comes after j. It is transitive, and has no cycle."""
        self._earlier, self._later = ints_from_members(follows), ints_from_members(follows.T)
        self._related = ints_from_members(follows | follows.T)
        self._everyone = (1 << len(follows)) - 1
        self._orders, self._starts = cache(self._count_orders), cache(self._count_starts)

    @property
    def n_starts(self) -> int:
        """How many sets an order can start with, the empty one and the whole included."""
        return self._starts(self._everyone)

    def n_starts_before(self, member: int) -> int:
        """How many sets can be just what comes before a member."""
        return self._starts(self._everyone & ~self._related[member] & ~(1 << member))

    def arranged(self, times: Floats, choices: Floats) -> Floats:
        """Each row of uniform `times`, dealt out again so that all allowed orders are as likely.

        `choices` are as many further uniform numbers.
        """
        return self._arranged(self._everyone, times.copy(), choices)

    def _arranged(self, part: int, times: Floats, choices: Floats) -> Floats:
        if len(pieces := self._pieces(part)) > 1:
            for piece in pieces:
                self._arranged(piece, times, choices)
        elif part.bit_count() > 1:
            members, ways = list(_members(part)), self._ways(part)
            odds = [math.prod(map(self._orders, way)) / self._orders(part) for way in ways]
            chosen = np.searchsorted(np.cumsum(odds[:-1]), choices[:, members[0]])
            for number in np.unique(chosen).tolist():
                rows = np.flatnonzero(chosen == number)
                times[rows] = self._in_stages(ways[number], times[rows], choices[rows], members)
        return times

    def _in_stages(
        self, stages: list[int], times: Floats, choices: Floats, members: list[int]
    ) -> Floats:
        slots, keys = np.sort(times[:, members], axis=1), np.empty_like(times)
        if _is_lone(placed := min(stages, key=int.bit_count)):
            # The first member's number may have chosen the way, and a lone stage needs none.
            choices[:, members[0]] = choices[:, placed.bit_length() - 1]
        for number, stage in enumerate(stages):
            own = list(_members(stage))
            keys[:, own] = number + self._arranged(stage, times, choices)[:, own]
        ranks = keys[:, members].argsort(axis=1).argsort(axis=1)
        times[:, members] = np.take_along_axis(slots, ranks, axis=1)
        return times

    def _count_orders(self, part: int) -> int:
        if _is_lone(part):
            return 1
        if len(pieces := self._pieces(part)) == 1:
            return sum(math.prod(map(self._orders, way)) for way in self._ways(part))
        count = math.factorial(part.bit_count())
        for piece in pieces:
            count = count * self._orders(piece) // math.factorial(piece.bit_count())
        return count

    def _count_starts(self, part: int) -> int:
        if _is_lone(part):
            return 1 + bool(part)
        if len(pieces := self._pieces(part)) > 1:
            return math.prod(map(self._starts, pieces))
        if len(ways := self._ways(part)) == 1:
            return 1 + sum(self._starts(stage) - 1 for stage in ways[0])
        hub = max(_members(part), key=lambda member: (self._related[member] & part).bit_count())
        rest = part & ~(1 << hub)
        return self._starts(rest & ~self._later[hub]) + self._starts(rest & ~self._earlier[hub])

    def _pieces(self, part: int) -> list[int]:
        return _connected(part, self._related, flip=0)

    def _ways(self, part: int) -> list[list[int]]:
        """The alternatives for one piece, each a list of stages."""
        if len(stages := _connected(part, self._related, flip=part)) > 1:
            stages.sort(key=lambda s: (self._earlier[s.bit_length() - 1] & part).bit_count())
            return [stages]
        cases = self._orders.cache_info().currsize + self._starts.cache_info().currsize
        if part.bit_count() > MOST_TANGLED or cases > MOST_CASES:
            raise InputError(
                "The rules in [after] are too tangled to count the orders that they leave. "
                "Drop some, or join or nest the groups that they link."
            )
        firsts = [[1 << i, part ^ 1 << i] for i in _members(part) if not self._earlier[i] & part]
        lasts = [[part ^ 1 << i, 1 << i] for i in _members(part) if not self._later[i] & part]
        return min(firsts, lasts, key=len)


def _is_lone(part: int) -> bool:
    return part.bit_count() < 2


def _members(part: int) -> Iterator[int]:
    while part:
        yield (part & -part).bit_length() - 1
        part &= part - 1


def _connected(part: int, links: Sequence[int], flip: int) -> list[int]:
    """The connected components of `part` under `links`, with the links to `flip` inverted."""
    components = []
    while part:
        component = frontier = part & -part
        while frontier:
            member = frontier.bit_length() - 1
            found = (links[member] ^ flip) & part & ~component
            component, frontier = component | found, frontier ^ 1 << member | found
        components.append(component)
        part &= ~component
    return components
