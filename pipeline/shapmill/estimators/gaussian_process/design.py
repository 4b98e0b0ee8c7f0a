"""Chooses which coalitions to simulate, in batches that grow by half."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from shapmill.core.arrays import Bools, Floats
from shapmill.core.masks import members_from_ints
from shapmill.estimators.gaussian_process.batches import batch_around, rest_of_batch
from shapmill.estimators.gaussian_process.budget import MOST_OBSERVATIONS, most_useful
from shapmill.estimators.gaussian_process.candidates import Units
from shapmill.estimators.gaussian_process.pairs import pair_keys
from shapmill.games.regions import Region, in_any, unseen_regions
from shapmill.problems.orders import Orders

PROBE_ONE_IN = 8  # of the coalitions in a failing region, lest it be drawn too wide


class SurrogateDesign:
    """A `Design` that learns which groups interact, and looks where the values are least sure.

    A batch depends only on the seed and on the units before it. So a serial run that is
    resumed, or given a larger budget, goes on as if it had never stopped.
    """

    def __init__(self, orders: Orders, seed: int) -> None:
        self._units, self._n_groups, self._seed = Units(orders), orders.n_groups, seed
        self._taken: set[int] = set()
        self._levels: dict[int, Floats] = {}
        self._queue = deque([0, (1 << orders.n_groups) - 1])
        self._begun = dict.fromkeys(map(self._units.name, self._queue))  # an ordered set
        self._most = most_useful(orders)

    def tell(self, masks: Sequence[int], values: Floats) -> None:
        for mask, levels in zip(masks, values, strict=True):
            self._take(mask)
            if len(self._levels) < 2 * MOST_OBSERVATIONS:
                self._levels[mask] = levels.copy()

    def ask(self, count: int) -> list[int]:
        asked: list[int] = []
        while len(asked) < count and len(self._taken) < self._most:
            if not self._queue:
                with threadpool_limits(1):
                    self._queue.extend(self._plan())
            if (mask := self._queue.popleft()) not in self._taken:
                self._take(mask)
                asked.append(mask)
        return asked

    def _take(self, mask: int) -> None:
        self._taken.add(mask)
        self._begun.setdefault(self._units.name(mask))

    def _plan(self) -> list[int]:
        """Other halves of pairs that were begun; else a batch; last, what was put off."""
        begun = list(self._begun)
        batch = batch_around(len(begun), self._units)
        members, levels = self._results(begun[: batch.start])
        regions = unseen_regions(members, np.asarray(np.isfinite(levels).any(axis=1)))
        lone = self._untaken(begun)
        if (promising := self._promising(lone, regions)) or len(begun) >= self._units.count:
            return promising or lone
        chosen = rest_of_batch(batch, self._units, begun, members, levels, self._seed)
        if promising := self._promising(self._untaken(chosen), regions):
            return promising
        self._begun |= dict.fromkeys(chosen)
        return self._plan()

    def _results(self, units: Iterable[int]) -> tuple[Bools, Floats]:
        told = [mask for mask in self._units.masks(units) if mask in self._levels]
        # A failure told before the first result need not have the outputs' number of columns.
        levels = np.full((len(told), max(map(len, self._levels.values()), default=1)), np.nan)
        for row, mask in zip(levels, told, strict=True):
            row[: len(self._levels[mask])] = self._levels[mask]
        return members_from_ints(told, self._n_groups), levels

    def _promising(self, masks: list[int], regions: list[Region]) -> list[int]:
        """Without most of those that lie in a failing region, unless their whole pair does."""
        if not regions:
            return masks
        members = members_from_ints(masks, self._n_groups)
        kept = ~in_any(regions, members) | (pair_keys(members) % PROBE_ONE_IN == 0)
        kept |= in_any(regions, ~members) & (self._units.size == 2)
        return [mask for mask, keep in zip(masks, kept, strict=True) if keep]

    def _untaken(self, units: Iterable[int]) -> list[int]:
        return [mask for mask in self._units.masks(units) if mask not in self._taken]
