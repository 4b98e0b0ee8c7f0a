"""Chooses which coalitions to simulate: complementary pairs, in batches that grow by half."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from shapmill.core.arrays import Bools, Floats
from shapmill.core.errors import InputError
from shapmill.core.masks import MAX_GROUPS, members_from_ints
from shapmill.estimators.gaussian_process.batches import batch_around, rest_of_batch
from shapmill.estimators.gaussian_process.families import MOST_OBSERVATIONS
from shapmill.estimators.gaussian_process.pairs import pair_keys
from shapmill.games.regions import Region, unseen_regions

PROBE_ONE_IN = 8  # of the coalitions in a failing region, lest it be drawn too wide


class SurrogateDesign:
    """A `Design` that learns which groups interact, and looks where the values are least sure.

    A batch depends only on the seed and on the pairs before it. So a serial run that is
    resumed, or given a larger budget, goes on as if it had never stopped.
    """

    def __init__(self, n_groups: int, seed: int) -> None:
        if not 1 <= n_groups <= MAX_GROUPS:
            raise InputError(
                f"An estimate takes 1 to {MAX_GROUPS} groups, and this study has {n_groups:,}. "
                "Put related parameters in one group."
            )
        self._n_groups, self._seed = n_groups, seed
        self._everyone = (1 << n_groups) - 1
        self._taken: set[int] = set()
        self._pairs = {0: None}  # an ordered set; a pair is named by its smaller mask
        self._levels: dict[int, Floats] = {}
        self._queue = deque([0, self._everyone])

    def tell(self, masks: Sequence[int], values: Floats) -> None:
        for mask, levels in zip(masks, values, strict=True):
            self._take(mask)
            if len(self._levels) < 2 * MOST_OBSERVATIONS:
                self._levels[mask] = levels.copy()

    def ask(self, count: int) -> list[int]:
        asked: list[int] = []
        while len(asked) < count and len(self._taken) <= self._everyone:
            if not self._queue:
                with threadpool_limits(1):
                    self._queue.extend(self._plan())
            if (mask := self._queue.popleft()) not in self._taken:
                self._take(mask)
                asked.append(mask)
        return asked

    def _take(self, mask: int) -> None:
        self._taken.add(mask)
        self._pairs.setdefault(min(mask, self._everyone ^ mask))

    def _plan(self) -> list[int]:
        """Other halves of pairs that were begun; else a batch; last, what was put off."""
        pairs = list(self._pairs)
        batch = batch_around(len(pairs), self._n_groups)
        members, levels = self._results(pairs[: batch.start])
        regions = unseen_regions(members, np.asarray(np.isfinite(levels).any(axis=1)))
        lone = self._untaken_halves(pairs)
        if 2 * len(pairs) > self._everyone:
            return self._promising(lone, regions) or lone
        if promising := self._promising(lone, regions):
            return promising
        chosen = rest_of_batch(batch, pairs, members, levels, self._seed)
        return self._promising(self._untaken_halves(chosen), regions)

    def _results(self, pairs: Iterable[int]) -> tuple[Bools, Floats]:
        told = [mask for mask in self._halves(pairs) if mask in self._levels]
        # A failure told before the first result need not have the outputs' number of columns.
        levels = np.full((len(told), max(map(len, self._levels.values()), default=1)), np.nan)
        for row, mask in zip(levels, told, strict=True):
            row[: len(self._levels[mask])] = self._levels[mask]
        return members_from_ints(told, self._n_groups), levels

    def _promising(self, masks: list[int], regions: list[Region]) -> list[int]:
        """Without most of those that lie in a failing region while their complement does not."""
        if not regions:
            return masks
        members = members_from_ints(masks, self._n_groups)
        own, other = (
            np.any([region.holds(half) for region in regions], axis=0)
            for half in (members, ~members)
        )
        kept = ~own | other | (pair_keys(members) % PROBE_ONE_IN == 0)
        return [mask for mask, keep in zip(masks, kept, strict=True) if keep]

    def _halves(self, pairs: Iterable[int]) -> list[int]:
        return [mask for pair in pairs for mask in (pair, self._everyone ^ pair)]

    def _untaken_halves(self, pairs: Iterable[int]) -> list[int]:
        return [mask for mask in self._halves(pairs) if mask not in self._taken]
