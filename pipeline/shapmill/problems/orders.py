"""The orders of switching that a study's values average over."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Bools, Floats, Ints, Words, pieces
from shapmill.core.errors import InputError
from shapmill.core.masks import members_from_words
from shapmill.problems.grouping import Grouping
from shapmill.problems.hierarchy import Hierarchy
from shapmill.problems.precedence import Precedence


@dataclass(frozen=True, eq=False)
class Orders:
    """Those that keep each nest together, obey `follows`, and meet nothing that is ruled out.

    A nest is switched in one go, so a rule between two groups is one between the siblings that
    hold them. Each nest's members are thus ordered independently of all others.
    """

    hierarchy: Hierarchy
    follows: Bools  # (rows, rows): one sibling comes after another
    is_ruled_out: Callable[[Words], Bools] | None = None

    @classmethod
    def of(cls, grouping: Grouping, after: Bools | None = None) -> "Orders":
        """`after[i, j]` says that innermost group i comes after j."""
        hierarchy = Hierarchy(grouping)
        follows = np.zeros((len(grouping.groups),) * 2, dtype=np.bool_)
        if after is None or not after.any():
            return cls(hierarchy, follows)
        linked = _overlaps(_overlaps(hierarchy.members, after.T), hierarchy.members)
        np.fill_diagonal(linked, False)
        for rows in hierarchy.families.values():
            follows[np.ix_(rows, rows)] = transitive(linked[np.ix_(rows, rows)])
        if len(clash := np.argwhere(follows & follows.T & linked)):
            first, second = (grouping.groups[row].name for row in clash[0])
            raise InputError(
                f"No order is left: {first!r} and {second!r} are each switched in one go, and "
                "each would have to come before the other. Drop a rule, or change the groups."
            )
        return cls(hierarchy, follows)

    @classmethod
    def among(cls, n_groups: int) -> "Orders":
        """All orders of flat groups."""
        return cls.of(Grouping.parse([str(number) for number in range(n_groups)]))

    def avoiding(self, is_ruled_out: Callable[[Words], Bools]) -> "Orders":
        return replace(self, is_ruled_out=is_ruled_out)

    @property
    def n_groups(self) -> int:
        return self.hierarchy.n_bits

    @cached_property
    def is_reversible(self) -> bool:
        """Whether each order's reverse counts too, and so each coalition's complement."""
        return not (self.follows.any() or self.is_ruled_out)

    @property
    def is_free(self) -> bool:
        """Whether every order counts."""
        return self.is_reversible and len(self.hierarchy.families) == 1

    @cached_property
    def n_coalitions(self) -> int:
        """How many coalitions these orders pass through, if none is ruled out."""
        counts: dict[int | None, int] = {}
        for parent, rows in reversed(self.hierarchy.families.items()):
            precedence = self._precedences.get(parent)
            counts[parent] = precedence.n_starts if precedence else 1 << len(rows)
            for member, row in enumerate(rows):
                if row in counts:
                    contexts = (
                        precedence.n_starts_before(member) if precedence else 1 << len(rows) - 1
                    )
                    counts[parent] += contexts * (counts[row] - 2)
        return counts[None]

    @property
    def n_uniforms(self) -> int:
        return len(self.follows) * (1 + bool(self._precedences))

    def starts(self, uniforms: Floats) -> Ints:
        """In one random order for each row of numbers, how many groups come before each group.

        It takes no account of what is ruled out.
        """
        times, choices = np.hsplit(uniforms.copy(), [len(self.follows)])
        for parent, precedence in self._precedences.items():
            rows = self.hierarchy.families[parent]
            times[:, rows] = precedence.arranged(times[:, rows], choices[:, rows])
        return self.hierarchy.starts(times)

    def admits(self, coalitions: Words) -> Bools:
        """Whether each has finished what its groups follow, and has one nest open at a time."""
        admitted = np.ones(len(coalitions), dtype=np.bool_)
        for some in () if self.is_free else pieces(len(coalitions), self.n_groups, 1024):
            begun, finished = self._progress(members_from_words(coalitions[some], self.n_groups))
            admitted[some] = ~(begun & _overlaps(~finished, self.follows)).any(axis=1)
            for rows in self.hierarchy.families.values():
                admitted[some] &= (begun & ~finished)[:, rows].sum(axis=1) < 2
        return admitted & ~self.is_ruled_out(coalitions) if self.is_ruled_out else admitted

    def next_groups(self, coalitions: Words) -> Bools:
        """Which innermost groups may be switched next, shaped (coalitions, groups)."""
        members, tree = members_from_words(coalitions, self.n_groups), self.hierarchy.members
        begun, finished = self._progress(members)
        is_early = _overlaps(_overlaps(~finished, self.follows), tree.T)
        is_elsewhere = _overlaps(begun & ~finished, ~tree.T)
        return np.asarray(~(members | is_early | is_elsewhere))

    def _progress(self, members: Bools) -> tuple[Bools, Bools]:
        """Whether each coalition has begun each group, and whether it has finished it."""
        tree = self.hierarchy.members
        return _overlaps(members, tree), ~_overlaps(~members, tree)

    @cached_property
    def _precedences(self) -> dict[int | None, Precedence]:
        own = {k: self.follows[np.ix_(rows, rows)] for k, rows in self.hierarchy.families.items()}
        return {parent: Precedence(follows) for parent, follows in own.items() if follows.any()}


def transitive(relation: Bools) -> Bools:
    for _ in range(math.ceil(math.log2(len(relation)))):
        relation = relation | _overlaps(relation, relation.T)
    return relation


def _overlaps(left: Bools, right: Bools) -> Bools:
    """Whether each row of one shares an entry with each row of the other."""
    counts: NDArray[np.float32] = left.astype(np.float32) @ right.T.astype(np.float32)
    return counts > 0
