"""Which writer made each row, so that files of other moments or other copies can be told apart.

A writer takes a random number when it opens a store, and writes each row once. So a row's place
and its writer's number name that row among all the copies of a store that there will ever be.
"""

import secrets
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shapmill.core.arrays import Bools, Ints

NOBODY = 0  # the writer of a row that has been lost


def new_writer() -> int:
    return secrets.randbelow(2**53 - 1) + 1  # any reader of JSON keeps that many digits


class Span(NamedTuple):
    start: int
    stop: int
    writer: int


@dataclass(frozen=True)
class Lineage:
    """Spans that follow one another without gaps."""

    spans: tuple[Span, ...] = ()

    @classmethod
    def of(cls, spans: list[list[int]]) -> "Lineage":
        return cls(tuple(Span(*span) for span in spans))

    def __len__(self) -> int:
        return self.spans[-1].stop if self.spans else 0

    def extended(self, count: int, writer: int) -> "Lineage":
        kept, start = self.spans, len(self)
        if kept and kept[-1].writer == writer:
            kept, start = kept[:-1], kept[-1].start
        return Lineage((*kept, Span(start, len(self) + count, writer))) if count else self

    def within(self, rows: range) -> list[Span]:
        return [
            Span(max(start, rows.start), min(stop, rows.stop), writer)
            for start, stop, writer in self.spans
            if start < rows.stop and stop > rows.start
        ]

    def writers(self, rows: range) -> Ints:
        found = np.full(len(rows), NOBODY, dtype=np.int64)
        for start, stop, writer in self.within(rows):
            found[start - rows.start : stop - rows.start] = writer
        return found

    def lacking_in(self, other: "Lineage", rows: range) -> Bools:
        """Which of those rows the other does not have as they are here."""
        own = self.writers(rows)
        return np.asarray((own != other.writers(rows)) & (own != NOBODY))

    def lost(self) -> Bools:
        is_lost = np.array([span.writer == NOBODY for span in self.spans], dtype=np.bool_)
        return is_lost.repeat([span.stop - span.start for span in self.spans])

    def without(self, rows: Bools) -> "Lineage":
        if not rows.any():
            return self
        writers = np.where(rows, NOBODY, self.writers(range(len(self))))
        starts = np.flatnonzero(np.diff(writers, prepend=-1))
        stops = np.append(starts[1:], len(self))
        return Lineage.of(np.column_stack([starts, stops, writers[starts]]).tolist())
