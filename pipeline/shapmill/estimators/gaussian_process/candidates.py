"""What a design chooses: complementary pairs, or where orders have no reverse, singles."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapmill.core.masks import ints_from_members, ints_from_words
from shapmill.games.values import values_over
from shapmill.problems.orders import Orders

MOST_FRUITLESS_DRAWS = 16


@dataclass(frozen=True)
class Units:
    """A unit is named by its least mask."""

    orders: Orders

    @property
    def size(self) -> int:
        return 1 + self.orders.is_reversible

    @property
    def count(self) -> int:
        return self.orders.n_coalitions // self.size

    def name(self, mask: int) -> int:
        return min(mask, mask ^ self._mirror)

    def masks(self, names: Iterable[int]) -> list[int]:
        return [mask for name in names for mask in (name, name ^ self._mirror)[: self.size]]

    def random(self, count: int, used: Collection[int], rng: np.random.Generator) -> list[int]:
        """Up to `count` unused ones, each as likely as a random order is to pass through it."""
        found: dict[int, None] = {}
        fruitless = 0
        while len(found) < count:
            if self.count <= 4 * (len(used) + count) or fruitless > MOST_FRUITLESS_DRAWS:
                return self._from_listing(count, used, rng)
            new = {n: None for n in self._drawn(count, rng) if n not in used and n not in found}
            found, fruitless = found | new, fruitless + (not new)
        return list(found)[:count]

    @cached_property
    def _mirror(self) -> int:
        return ((1 << self.orders.n_groups) - 1) * self.orders.is_reversible

    def _drawn(self, count: int, rng: np.random.Generator) -> list[int]:
        orders = self.orders
        sizes = rng.integers(1, orders.n_groups, size=(count, 1))
        if orders.is_free:
            members = rng.permuted(np.arange(orders.n_groups) < sizes, axis=1)
        else:
            starts = orders.starts(rng.random((count, orders.n_uniforms)))
            members = starts[:, orders.hierarchy.leaf_rows] < sizes
        return list(map(self.name, ints_from_members(members)))

    def _from_listing(
        self, count: int, used: Collection[int], rng: np.random.Generator
    ) -> list[int]:
        values = values_over(self.orders)
        masks = ints_from_words(values.coalitions)
        free = [at for at, mask in enumerate(masks) if mask == self.name(mask) and mask not in used]
        waits = rng.exponential(1 / values.masses()[free])
        return [masks[free[at]] for at in np.argsort(waits)[:count]]
