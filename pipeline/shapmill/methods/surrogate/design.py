"""Chooses which coalitions to simulate: complementary pairs, in batches that grow by half."""

from collections import deque
from collections.abc import Sequence
from itertools import islice

import numpy as np
from threadpoolctl import threadpool_limits

from shapmill.core.arrays import Floats
from shapmill.core.errors import InputError
from shapmill.core.masks import MAX_GROUPS, members_from_ints
from shapmill.methods.surrogate.budget import SPARE_PAIRS
from shapmill.methods.surrogate.candidates import random_pairs
from shapmill.methods.surrogate.greedy import most_informative
from shapmill.methods.surrogate.kernel import Kernel, signs_of
from shapmill.methods.surrogate.learning import planning_kernel

MOST_OPTIMISED_PAIRS = 2048  # choosing is cubic, so later pairs are drawn at random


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
            if len(self._pairs) <= MOST_OPTIMISED_PAIRS:
                self._levels[mask] = levels.copy()
            if mask not in self._taken:
                self._take(mask)
                self._queue.append(self._everyone ^ mask)

    def ask(self, count: int) -> list[int]:
        asked: list[int] = []
        while len(asked) < count and len(self._taken) <= self._everyone:
            if not self._queue:
                with threadpool_limits(1):
                    pairs = self._next_pairs()
                self._queue.extend(self._halves(pairs))
            if (mask := self._queue.popleft()) not in self._taken:
                self._take(mask)
                asked.append(mask)
        return asked

    def _take(self, mask: int) -> None:
        self._taken.add(mask)
        self._pairs.setdefault(min(mask, self._everyone ^ mask))

    def _halves(self, pairs: Sequence[int]) -> list[int]:
        return [mask for pair in pairs for mask in (pair, self._everyone ^ pair)]

    def _next_pairs(self) -> list[int]:
        start, stop = _batch_around(len(self._pairs), self._n_groups)
        earlier = dict.fromkeys(islice(self._pairs, start))
        optimised = start < MOST_OPTIMISED_PAIRS
        wanted = max(600, 3 * (stop - start)) if optimised else stop - start
        rng = np.random.default_rng([self._seed, start])
        drawn = random_pairs(self._n_groups, wanted, earlier, rng)
        free = [pair for pair in drawn if pair not in self._pairs]
        if not optimised:
            return free
        chosen = most_informative(
            self._kernel(list(earlier)),
            self._signs(list(self._pairs)),
            self._signs(free),
            stop - len(self._pairs),
        )
        return [free[row] for row in chosen]

    def _kernel(self, pairs: Sequence[int]) -> Kernel:
        told = [mask for mask in self._halves(pairs) if mask in self._levels]
        # Failures told before the first result need not have its number of columns.
        told = [mask for mask in told if np.isfinite(self._levels[mask]).any()]
        levels = np.array([self._levels[mask] for mask in told], ndmin=2)
        return planning_kernel(members_from_ints(told, self._n_groups), levels)

    def _signs(self, masks: Sequence[int]) -> Floats:
        return signs_of(members_from_ints(masks, self._n_groups))


def _batch_around(n_pairs: int, n_groups: int) -> tuple[int, int]:
    """How many pairs there are at the start and at the end of the batch that takes the next."""
    start, stop = 1, n_groups + SPARE_PAIRS
    while stop <= n_pairs:
        start, stop = stop, stop + int(stop * 0.5)
        if start < MOST_OPTIMISED_PAIRS:
            stop = min(stop, MOST_OPTIMISED_PAIRS)
    return start, stop
