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

_Detail = TypeVar("_Detail")


@dataclass(frozen=True)
class Table:
    """Rows in the order that they were stored. A failure may be followed by its retry, and a
    row with blanks by an imported one that fills them.

    Values are read by blocks of columns, so that a wide table never has to fit in memory.
    """

    tasks: Tasks
    status: NDArray[np.uint8]
    seconds: Floats
    layout: Layout  # empty until a simulation has returned
    read_columns: Callable[[slice], Floats]
    block_width: int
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

    def column_blocks(self) -> Iterator[slice]:
        for start in range(0, self.layout.width, self.block_width):
            yield slice(start, min(start + self.block_width, self.layout.width))

    def undefined_scalars(self) -> set[str]:
        """The outputs that are one number, and have been NaN in every row."""
        scalars = {
            self.layout.columns[o.name].start: o.name for o in self.layout.outputs if not o.axes
        }
        blocks = (b for b in self.column_blocks() if any(b.start <= c < b.stop for c in scalars))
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
            self, read_columns=lambda at: np.where(is_blank[at], np.nan, self.read_columns(at))
        )

    def rows(self, which: Bools | Ints, with_values: bool = True) -> Rows:
        status = self.status[which]
        blocks = self.column_blocks() if with_values else ()
        values = [np.empty((len(status), 0)), *(self.read_columns(b)[which] for b in blocks)]
        chosen = np.arange(len(self.status))[which]
        details = _chosen(self.failures, chosen), _chosen(self.diagnostics, chosen)
        return Rows(self.tasks[which], status, self.seconds[which], np.hstack(values), *details)

    @classmethod
    def of(cls, rows: Rows, layout: Layout) -> "Table":
        return cls(
            tasks=rows.tasks,
            status=rows.status,
            seconds=rows.seconds,
            layout=layout,
            read_columns=lambda columns: rows.values[:, columns],
            block_width=max(16, 2**23 // max(1, len(rows))),
            failures=rows.failures,
            diagnostics=rows.diagnostics,
        )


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


def _is_last(tasks: Tasks) -> Bools:
    return first_appearances(tasks[::-1], after=tasks[:0])[::-1]


def first_appearances(tasks: Tasks, after: Tasks) -> Bools:
    """Which tasks are neither among those of `after` nor repeats of an earlier one."""
    is_first = np.zeros(len(after) + len(tasks), dtype=np.bool_)
    is_first[distinct_rows(Tasks.join([after, tasks]).keys)[0]] = True
    return is_first[len(after) :]
