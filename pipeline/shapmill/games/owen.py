"""Owen values: Shapley values over the orderings that keep every nest together.

The members of a nest play a game among themselves in each *context*: a union of the nest's
siblings, its parent's siblings and so on up. A member's value is its Shapley value in the
weighted mean of those games, so the members' values add up to the nest's own.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import TypeAlias

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.errors import InputError
from shapmill.core.masks import MAX_DENSE_GROUPS
from shapmill.games.shapley import shapley_values, size_weights, step_weights
from shapmill.problems.grouping import Nest

Tree: TypeAlias = tuple[Nest, ...]
Lookup = Callable[[list[int]], Floats]  # levels shaped (masks, ...), NaN where missing

LEVELS_AT_A_TIME = 2**20


@dataclass(frozen=True)
class _Family:
    """The members of one nest."""

    rows: list[int]  # where each comes in pre-order
    masks: list[int]
    outsiders: tuple[list[int], ...]  # at each level above, the masks of the siblings

    @property
    def n_contexts(self) -> int:
        return 1 << sum(map(len, self.outsiders))

    def contexts(self) -> Iterator[tuple[int, float]]:
        """Each context, and the share of orderings in which it is just what precedes the nest."""
        choices = [
            zip(_unions(siblings), step_weights(len(siblings) + 1).tolist(), strict=True)
            for siblings in self.outsiders
        ]
        for choice in product(*choices):
            yield sum(mask for mask, _ in choice), math.prod(weight for _, weight in choice)


def coalition_count(tree: Tree) -> int:
    """Both endpoints, and each way to split a nest's members in each of its contexts."""
    return 2 + sum(family.n_contexts * (2 ** len(family.masks) - 2) for family in _families(tree))


def needed_coalitions(tree: Tree) -> list[int]:
    """Every coalition that the values depend on, once: the endpoints, then level by level."""
    families = _listable_families(tree)
    needed = [0, sum(families[0].masks)]
    for family in families:
        splits = _splits_by_weight(family.masks)
        needed += [context | split for context, _ in family.contexts() for split in splits]
    return needed


def owen_values(tree: Tree, lookup: Lookup) -> Floats:
    """The value of each nest and leaf below the root, in pre-order, shaped (nodes, ...).

    A missing level makes NaN of only the values that depend on it.
    """
    families = _listable_families(tree)
    shape = lookup([0]).shape[1:]
    values = np.empty((sum(len(family.rows) for family in families), *shape))
    for family in families:
        values[family.rows] = shapley_values(_mean_game(family, lookup, shape))
    return values


def _mean_game(family: _Family, lookup: Lookup, shape: tuple[int, ...]) -> Floats:
    """The weighted mean over contexts C of g(C + S) - g(C), for each union S of members."""
    unions = _unions(family.masks)
    mean = np.zeros((len(unions), *shape))
    contexts = family.contexts()
    while batch := list(islice(contexts, 1 + LEVELS_AT_A_TIME // max(mean.size, 1))):
        masks, weights = zip(*batch, strict=True)
        levels = lookup([context | union for context in masks for union in unions])
        levels = levels.reshape(len(batch), *mean.shape)
        mean += np.einsum("c,c...->...", np.array(weights), levels - levels[:, :1])
    return mean


def _unions(masks: Sequence[int]) -> list[int]:
    """Entry k is the union of the masks that the bits of k pick."""
    unions = [0]
    for mask in masks:
        unions += [union | mask for union in unions]
    return unions


def _splits_by_weight(masks: Sequence[int]) -> list[int]:
    """The unions of some masks but not all, those that weigh most in the values first."""
    splits = _unions(masks)[1:-1]
    sizes = np.bitwise_count(np.arange(1, len(splits) + 1))
    weights = size_weights(len(masks))
    order = np.argsort(-(weights[sizes] + weights[sizes - 1]), kind="stable")
    return [splits[index] for index in order.tolist()]


def _listable_families(tree: Tree) -> list[_Family]:
    if (count := coalition_count(tree)) > 2**MAX_DENSE_GROUPS:
        raise InputError(
            f"These nested groups need {count:.3g} coalitions, and the limit is "
            f"{2**MAX_DENSE_GROUPS:,}. Merge some groups, or nest them less deeply."
        )
    return _families(tree)


def _families(tree: Tree) -> list[_Family]:
    """The root's members, then each nest's, level by level."""
    _check_leaves(tree)
    families = []
    waiting: deque[tuple[Tree, int, tuple[list[int], ...]]] = deque([(tree, 0, ())])
    while waiting:
        nest, row, outsiders = waiting.popleft()
        masks = [sum(1 << leaf for leaf in _leaves(member)) for member in nest]
        rows = []
        for index, member in enumerate(nest):
            rows.append(row)
            if isinstance(member, tuple):
                waiting.append((member, row + 1, (*outsiders, masks[:index] + masks[index + 1 :])))
            row += len(_nodes(member))
        families.append(_Family(rows, masks, outsiders))
    return families


def _nodes(nest: Nest) -> list[Nest]:
    """The nest and everything in it. A loop, so that no depth meets the recursion limit."""
    nodes = [nest]
    for node in nodes:
        if isinstance(node, tuple):
            nodes.extend(node)
    return nodes


def _leaves(nest: Nest) -> list[int]:
    return [node for node in _nodes(nest) if isinstance(node, int)]


def _check_leaves(tree: Tree) -> None:
    if () in _nodes(tree):
        raise InputError("A nest has no members. Give it one, or remove it.")
    leaf, count = Counter(_leaves(tree)).most_common(1)[0]
    if count > 1:
        raise InputError(f"Group number {leaf} is in {count} nests. Keep it in one.")
