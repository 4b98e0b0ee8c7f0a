"""The one view of a table that plans and reports share: a comparison's coalitions, by draw."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints, Words
from shapmill.core.masks import members_from_words
from shapmill.core.table import Table, distinct_rows, places_of
from shapmill.problems.comparisons import Comparison
from shapmill.problems.spec import Spec


@dataclass(frozen=True, eq=False)
class Game:
    """Coalitions that have been tried under each of the same draws, in the order of storing.

    Draws share their random numbers across coalitions, so one is used for all or for none.
    """

    table: Table
    comparison: Comparison
    coalitions: Words
    draws: Ints  # the replicates, then any draws of the parameters
    replicates: int
    rows: Ints  # (draws, coalitions)

    @classmethod
    def of(cls, table: Table, comparison: Comparison, spec: Spec) -> "Game":
        """Those that the comparison's orders pass through."""
        draws = np.array(spec.draws)
        coalitions, rows = _stored(table, comparison, draws, comparison.orders.admits)
        is_tried = rows >= 0
        used = _replicates_to_use(
            tried=is_tried[: spec.replicates],
            failed=is_tried[: spec.replicates] & table.failed[rows[: spec.replicates]],
            is_endpoint=np.isin(np.bitwise_count(coalitions).sum(axis=1), (0, comparison.n_groups)),
            needed=comparison.orders.n_coalitions,
        )
        kept = is_tried[used].all(axis=0)
        drawn = spec.replicates + np.flatnonzero(is_tried[spec.replicates :, kept].all(axis=1))
        chosen = np.concatenate([used, drawn])
        rows = rows[chosen][:, kept]
        return cls(table, comparison, coalitions[kept], draws[chosen], len(used), rows)

    def widened(self, wider: Comparison) -> "Game":
        """Every coalition of these groups or of finer ones that makes sense, under the same draws.

        Values give those off their orders no weight, but estimates and bounds learn from them.
        """
        if wider is self.comparison and wider.orders.is_free:
            return self
        coalitions, rows = _stored(self.table, wider, self.draws, wider.makes_sense)
        kept = (rows >= 0).all(axis=0)
        return replace(self, comparison=wider, coalitions=coalitions[kept], rows=rows[:, kept])

    @cached_property
    def finest(self) -> "Game":
        return self.widened(self.comparison.finest)

    @cached_property
    def members(self) -> Bools:
        return members_from_words(self.coalitions, self.comparison.n_groups)

    @cached_property
    def endpoints(self) -> Ints:
        """Where the baseline and the counterfactual are, or -1."""
        sizes = np.bitwise_count(self.coalitions).sum(axis=1)
        places = (np.flatnonzero(sizes == size) for size in (0, self.comparison.n_groups))
        return np.array([found[0] if len(found) else -1 for found in places])

    @cached_property
    def has_returned(self) -> Bools:
        return ~self.by_coalition(self.table.failed)

    def by_coalition(self, by_row: Bools) -> Bools:
        """Whether it holds under any replicate."""
        return np.asarray(by_row[self.rows[: self.replicates]].any(axis=0))

    def block(self, columns: slice) -> "Block":
        levels = self.table.read(self.rows.ravel(), columns)
        if (is_infinite := np.isinf(levels)).any():
            levels = np.where(is_infinite, np.nan, levels)
        shape = (*self.rows.shape, columns.stop - columns.start)
        return Block(self, np.arange(columns.start, columns.stop), levels.reshape(shape))

    def mean(self, by_draw: Floats) -> Floats:
        """Over the replicates."""
        if self.replicates == 1:
            return np.asarray(by_draw[0])
        return np.asarray(by_draw[: self.replicates].mean(axis=0))

    def column_reader(self) -> Callable[[int], Floats]:
        """Gives a column's mean levels. It holds one block, so ask for columns in order."""
        blocks, width = list(self.table.column_blocks()), self.table.block_width

        @lru_cache(maxsize=1)
        def means(block: int) -> Floats:
            return self.mean(self.block(blocks[block]).levels)

        return lambda column: means(column // width)[:, column % width].copy()


@dataclass(frozen=True, eq=False)
class Block:
    """Some columns of a game, which is as much as is ever held in memory."""

    game: Game
    columns: Ints  # the table's, in rising order
    levels: Floats  # (draws, coalitions, columns), with NaN for whatever is not a finite number

    def only(self, which: Bools) -> "Block":
        if which.all():
            return self
        return Block(self.game, self.columns[which], self.levels.compress(which, axis=2))

    def of(self, other: Game) -> "Block":
        """The same columns of another game."""
        if other is self.game:
            return self
        whole = other.block(slice(int(self.columns[0]), int(self.columns[-1]) + 1))
        return whole.only(np.isin(whole.columns, self.columns))

    @cached_property
    def is_gap(self) -> Bools:
        """Shaped (coalitions, columns): failed or undefined, under any replicate."""
        return np.asarray(np.isnan(self.levels[: self.game.replicates]).any(axis=0))

    @cached_property
    def endpoints(self) -> Floats:
        """The baseline and the counterfactual, shaped (2, draws, columns)."""
        return self.at(self.game.endpoints)

    @property
    def totals(self) -> Floats:
        return np.asarray(self.endpoints[1] - self.endpoints[0])

    @cached_property
    def usable_draws(self) -> Bools:
        """A draw of the parameters that failed somewhere must not cost the estimate that row."""
        return np.asarray(~(np.isnan(self.levels) & ~self.is_gap).any(axis=(1, 2)))

    def places(self, coalitions: Words) -> Ints:
        return places_of(coalitions, self.game.coalitions)

    def at(self, places: Ints, columns: slice = slice(None)) -> Floats:
        """Shaped (places, draws, columns), with NaN at -1."""
        by_coalition = self.levels.swapaxes(0, 1)[..., columns]
        if (places >= 0).all():
            return by_coalition[places]
        found = np.full((len(places), *by_coalition.shape[1:]), np.nan)
        found[places >= 0] = by_coalition[places[places >= 0]]
        return found


def _stored(
    table: Table, comparison: Comparison, draws: Ints, counts: Callable[[Words], Bools]
) -> tuple[Words, Ints]:
    """The coalitions that count, and the row that has each under each draw, or -1."""
    current = np.flatnonzero(table.done | table.failed)
    belong, coalitions = comparison.coalitions(table.tasks.masks[current])
    current = current[belong]
    first, which = distinct_rows(coalitions)
    labels = (each.astype(np.uint64)[:, None] for each in (table.tasks.draws[current], draws))
    places = places_of(*labels)
    rows = np.full((len(draws), len(first)), -1)
    rows[places[places >= 0], which[places >= 0]] = current[places >= 0]
    kept = np.flatnonzero(counts(coalitions[first]))
    kept = kept[np.argsort(first[kept])]
    return coalitions[first[kept]], rows[:, kept]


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
