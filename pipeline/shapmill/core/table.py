"""Everything that has been simulated, wherever it is kept."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Bools, Floats, Ints, Words
from shapmill.core.outputs import Layout
from shapmill.core.tasks import Diagnostics, Failure, Rows, Status, Tasks

VALUES_A_BLOCK = 2**22  # 32 MB, of which an analysis holds a few copies
_MOST_BLOCKS = 512  # since each opens all of a store's files
_Detail = TypeVar("_Detail")


@dataclass(frozen=True)
class Table:
    """Rows in the order that they were stored. A failure may be followed by its retry, and a
    row with blanks by an imported one that fills them.

    Values are read by blocks, so that a wide table never has to fit in memory.
    """

    tasks: Tasks
    status: NDArray[np.uint8]
    seconds: Floats
    layout: Layout  # empty until a simulation has returned
    read: Callable[[Ints | slice, slice], Floats]  # rows and columns; the result is read-only
    failures: Mapping[int, Failure]
    diagnostics: Mapping[int, Diagnostics]
    has_imports: bool = False  # only then can two rows have returned for one task

    @cached_property
    def done(self) -> Bools:
        """Rows that returned, and that no later one has superseded."""
        done = np.asarray(self.status == Status.DONE)
        if self.has_imports:
            returned = np.flatnonzero(done)
            done[returned] = _is_last(self.tasks[returned])
        return done

    @property
    def imported(self) -> Bools:
        """Results that came from a table, and so took no time that is known."""
        return np.asarray(self.done & np.isnan(self.seconds))

    @cached_property
    def failed(self) -> Bools:
        """Failures that no later row has replaced."""
        failed = are_failures(self.status)
        return np.asarray(failed & _is_last(self.tasks)) if failed.any() else failed

    @property
    def block_width(self) -> int:
        """A power of two, like the width of a stored chunk."""
        within_memory = VALUES_A_BLOCK >> (len(self.status) - 1).bit_length()
        return max(within_memory, least_block_width(self.layout.width))

    def read_columns(self, columns: slice) -> Floats:
        return self.read(slice(None), columns)

    @property
    def is_one_block(self) -> bool:
        return self.layout.width * len(self.status) <= VALUES_A_BLOCK

    def in_memory(self) -> "Table":
        """A copy that no longer needs the store."""
        values = (
            self.read_columns(slice(0, self.layout.width))
            if self.layout.width
            else np.empty((len(self.status), 0))
        )
        return replace(self, read=lambda rows, columns: values[rows, columns])

    def column_blocks(self) -> Iterator[slice]:
        for start in range(0, self.layout.width, self.block_width):
            yield slice(start, min(start + self.block_width, self.layout.width))

    def undefined_scalars(self) -> set[str]:
        """The outputs that are one number, and have been NaN in every row."""
        scalars = {
            self.layout.columns[o.name].start: o.name for o in self.layout.outputs if not o.axes
        }
        wanted = {column // self.block_width for column in scalars}
        blocks = (block for number, block in enumerate(self.column_blocks()) if number in wanted)
        blank = (
            b.start + np.flatnonzero(np.isnan(self.read_columns(b)).all(axis=0)) for b in blocks
        )
        return {
            scalars[column] for found in blank for column in found.tolist() if column in scalars
        }

    def text_names(self) -> set[str]:
        return {name for said in set(self.diagnostics.values()) for name, _ in said.texts}

    def without(self, outputs: Collection[str]) -> "Table":
        """With those outputs undefined throughout."""
        is_blank = np.zeros(self.layout.width, dtype=np.bool_)
        for name in outputs:
            is_blank[self.layout.columns[name]] = True
        return replace(
            self, read=lambda rows, at: np.where(is_blank[at], np.nan, self.read(rows, at))
        )

    def rows(self, which: Bools | Ints, with_values: bool = True) -> Rows:
        chosen = np.arange(len(self.status))[which]
        width = self.layout.width * with_values
        values = self.read(chosen, slice(0, width)) if width else np.empty((len(chosen), 0))
        details = _chosen(self.failures, chosen), _chosen(self.diagnostics, chosen)
        return Rows(self.tasks[chosen], self.status[chosen], self.seconds[chosen], values, *details)

    def row_blocks(self, which: Bools | Ints, with_values: bool = True) -> Iterator[Rows]:
        chosen = np.arange(len(self.status))[which]
        size = max(
            1,
            VALUES_A_BLOCK // self.layout.width
            if with_values and self.layout.width
            else len(chosen),
        )
        for start in range(0, len(chosen), size):
            yield self.rows(chosen[start : start + size], with_values)

    @classmethod
    def of(cls, rows: Rows, layout: Layout) -> "Table":
        return cls(
            tasks=rows.tasks,
            status=rows.status,
            seconds=rows.seconds,
            layout=layout,
            read=lambda which, columns: rows.values[which, columns],
            failures=rows.failures,
            diagnostics=rows.diagnostics,
        )


def least_block_width(width: int) -> int:
    return max(8, 1 << ((width - 1) // _MOST_BLOCKS).bit_length())


def are_failures(status: NDArray[np.uint8]) -> Bools:
    return np.asarray((status > Status.DONE) & (status != Status.WITHDRAWN))


def _chosen(by_row: Mapping[int, _Detail], rows: Ints) -> dict[int, _Detail]:
    places = np.flatnonzero(np.isin(rows, list(by_row))).tolist() if by_row else []
    return {place: by_row[int(rows[place])] for place in places}


def distinct_rows(keys: Words) -> tuple[Ints, Ints]:
    """Where each distinct row first appears, in sorted order, and which of them each row is."""
    order = np.lexsort(keys.T)
    ordered = keys[order]
    starts = np.ones(len(keys), dtype=np.bool_)
    starts[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    which = np.empty(len(keys), dtype=np.int64)
    which[order] = np.cumsum(starts) - 1
    return order[starts], which


def places_of(wanted: Words, among: Words) -> Ints:
    """Where each wanted row is among some distinct ones, or -1."""
    room = 4 * (len(wanted) + len(among))
    if wanted.shape[1] == 1 and max(wanted.max(initial=0), among.max(initial=0)) < room:
        keys = np.concatenate([among, wanted])[:, 0].astype(np.int64)
    else:
        keys = distinct_rows(np.concatenate([among, wanted]))[1]
    places = np.full(keys.max(initial=0) + 1, -1)
    places[keys[: len(among)]] = np.arange(len(among))
    return places[keys[len(among) :]]


def _is_last(tasks: Tasks) -> Bools:
    return first_appearances(tasks[::-1], after=tasks[:0])[::-1]


def first_appearances(tasks: Tasks, after: Tasks) -> Bools:
    """Which tasks are neither among those of `after` nor repeats of an earlier one."""
    is_first = np.zeros(len(after) + len(tasks), dtype=np.bool_)
    is_first[distinct_rows(Tasks.join([after, tasks]).keys)[0]] = True
    return is_first[len(after) :]
