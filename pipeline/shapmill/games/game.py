"""The rows of a table that one comparison uses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints, Words
from shapmill.core.masks import ints_from_words, members_from_words
from shapmill.core.table import Table, distinct_rows
from shapmill.games.owen import coalition_count
from shapmill.problems.comparisons import Comparison
from shapmill.problems.spec import Spec


@dataclass(frozen=True)
class Game:
    """Coalitions that have been tried under each of the same draws, in the order of storing.

    Draws share their random numbers across coalitions, so one is used for all or for none.
    """

    table: Table
    comparison: Comparison
    coalitions: Words
    rows: Ints  # (draws, coalitions): the replicates, then any draws of the parameters
    replicates: int

    @classmethod
    def of(cls, table: Table, comparison: Comparison, spec: Spec) -> "Game":
        current = np.flatnonzero(table.done | table.failed)
        belong, coalitions = comparison.coalitions(table.tasks.masks[current])
        current = current[belong]
        first, which = distinct_rows(coalitions)
        draws = table.tasks.draws[current]
        places = np.where(draws >= 0, draws, spec.replicates - 1 - draws)
        wanted = (draws < spec.replicates) & (places < spec.n_draws)
        rows = np.full((spec.n_draws, len(first)), -1)
        rows[places[wanted], which[wanted]] = current[wanted]

        used = _replicates_to_use(
            tried=rows[: spec.replicates] >= 0,
            failed=(rows[: spec.replicates] >= 0) & table.failed[rows[: spec.replicates]],
            is_endpoint=np.isin(
                np.bitwise_count(coalitions[first]).sum(axis=1), (0, comparison.n_groups)
            ),
            needed=coalition_count(comparison.grouping.nest),
        )
        kept = np.flatnonzero((rows[used] >= 0).all(axis=0))
        kept = kept[np.argsort(first[kept])]
        drawn = rows[spec.replicates :, kept]
        rows = np.vstack([rows[used][:, kept], drawn[(drawn >= 0).all(axis=1)]])
        return cls(table, comparison, coalitions[first[kept]], rows, len(used))

    @cached_property
    def members(self) -> Bools:
        return members_from_words(self.coalitions, self.comparison.n_groups)

    @cached_property
    def by_mask(self) -> Ints:
        """Where each coalition of a full game is."""
        return np.argsort(self.coalitions[:, 0])

    @property
    def is_full(self) -> bool:
        return len(self.coalitions) == 1 << self.comparison.n_groups

    def levels(self, columns: slice) -> Floats:
        """Shaped (draws, coalitions, columns), with NaN for whatever is not a finite number."""
        levels = self.table.read(self.rows.ravel(), columns)
        if (is_infinite := np.isinf(levels)).any():
            levels = np.where(is_infinite, np.nan, levels)
        return levels.reshape(*self.rows.shape, levels.shape[1])

    def column_reader(self) -> Callable[[int], Floats]:
        """Gives a column's mean levels. It holds one block, so ask for columns in order."""
        blocks, width = list(self.table.column_blocks()), self.table.block_width

        @lru_cache(maxsize=1)
        def means(block: int) -> Floats:
            return np.asarray(self.levels(blocks[block])[: self.replicates].mean(axis=0))

        return lambda column: means(column // width)[:, column % width].copy()

    def look_up(self, levels: Floats, coalitions: list[int]) -> Floats:
        """Shaped (coalitions, draws, columns), with NaN for those not tried."""
        places = np.array([self._places.get(coalition, -1) for coalition in coalitions])
        found = np.full((len(places), len(levels), levels.shape[2]), np.nan)
        found[places >= 0] = levels[:, places[places >= 0]].swapaxes(0, 1)
        return found

    def endpoint(self, levels: Floats, size: int) -> Floats:
        """The baseline (size 0) or the counterfactual, shaped (draws, columns)."""
        found = levels[:, np.bitwise_count(self.coalitions).sum(axis=1) == size]
        return found[:, 0] if found.shape[1] else np.full(levels.shape[::2], np.nan)

    @cached_property
    def _places(self) -> dict[int, int]:
        return {mask: place for place, mask in enumerate(ints_from_words(self.coalitions))}


def _replicates_to_use(tried: Bools, failed: Bools, is_endpoint: Bools, needed: int) -> Ints:
    """Those with a full table or, failing that, the leading ones that use most simulations.

    The arrays are shaped (replicates, coalitions).
    """
    is_full = tried.sum(axis=1) >= min(needed, 2**62)
    if (is_flawless := is_full & ~failed.any(axis=1)).sum() > 1:
        return np.flatnonzero(is_flawless)
    usable = ~failed[:, is_endpoint].any(axis=1)
    usable |= not usable.any()
    if (is_full & usable).any():
        return np.flatnonzero(is_full & usable)
    shared = np.logical_and.accumulate(tried[usable]).sum(axis=1)
    return np.flatnonzero(usable)[: int((shared * np.arange(1, len(shared) + 1)).argmax()) + 1]
