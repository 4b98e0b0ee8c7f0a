"""The tree of groups as arrays, with a row for each group in the order of the report."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints, Words
from shapmill.core.decomposition import leaf_rows
from shapmill.core.masks import words_from_members
from shapmill.problems.grouping import Grouping


@dataclass(frozen=True)
class Hierarchy:
    grouping: Grouping

    @property
    def n_bits(self) -> int:
        return len(self.grouping.leaves)

    @cached_property
    def families(self) -> dict[int | None, list[int]]:
        """The rows of each nest's members, outermost first. The root has no row."""
        groups = self.grouping.groups
        rows: dict[str | None, int] = {group.name: row for row, group in enumerate(groups)}
        families: dict[int | None, list[int]] = {}
        for row, group in enumerate(groups):
            families.setdefault(rows.get(group.parent), []).append(row)
        return families

    @property
    def top_rows(self) -> list[int]:
        return self.families[None]

    @cached_property
    def leaf_rows(self) -> list[int]:
        return leaf_rows(self.grouping.groups)

    @cached_property
    def members(self) -> Bools:
        """Shaped (groups, bits): the innermost groups that each group holds."""
        members = np.zeros((len(self.grouping.groups), self.n_bits), dtype=np.bool_)
        members[self.leaf_rows, range(self.n_bits)] = True
        for parent, rows in reversed(self.families.items()):
            if parent is not None:
                members[parent] = members[rows].any(axis=0)
        return members

    @cached_property
    def masks(self) -> Words:
        return words_from_members(self.members)

    @cached_property
    def sizes(self) -> Ints:
        return np.asarray(self.members.sum(axis=1))

    def starts(self, priorities: Floats) -> Ints:
        """How many innermost groups precede each group, when siblings go by their priorities."""
        starts = np.zeros(priorities.shape, dtype=np.int64)
        for parent, rows in self.families.items():
            order = np.argsort(priorities[:, rows], axis=1, kind="stable")
            sizes = self.sizes[rows][order]
            before = np.empty_like(order)
            np.put_along_axis(before, order, sizes.cumsum(axis=1) - sizes, axis=1)
            starts[:, rows] = before if parent is None else before + starts[:, [parent]]
        return starts

    def portions(self, involved: Bools) -> Floats:
        """The part of an interaction that counts in each effect, first-order and total index.

        `involved` is shaped (interactions, bits), and the result (interactions, 3, groups). At
        each level of the tree an interaction is split evenly among the siblings that it involves.
        """
        counts = involved.astype(np.float64) @ self.members.T
        is_touched = counts > 0
        effects = np.zeros(counts.shape)
        for parent, rows in self.families.items():
            split = is_touched[:, rows] / is_touched[:, rows].sum(axis=1, keepdims=True).clip(1)
            effects[:, rows] = split if parent is None else split * effects[:, [parent]]
        is_inside = is_touched & (counts == involved.sum(axis=1, keepdims=True))
        return np.stack([effects, is_inside, is_touched], axis=1)
