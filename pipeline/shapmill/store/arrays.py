"""One array of a store, as of one commit."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Bools, Ints
from shapmill.core.errors import RunError
from shapmill.store import shards
from shapmill.store.files import SPARE, STUDY
from shapmill.store.lineage import NOBODY, Lineage
from shapmill.store.lock import WriterLock
from shapmill.store.shards import DamageError, Grid, Shard

# The chunks of one file's rows, each shaped (rows, columns), given the file's and their numbers.
ReadChunks = Callable[[int, range], list[NDArray[Any]]]


@dataclass(frozen=True)
class StoredArray:
    """A file gives a row only if its stamp names the same writer for it as `lineage` does.

    Each commit writes the last file anew, so that one has a spare.
    """

    store: Path
    name: str
    grid: Grid
    lineage: Lineage = field(default_factory=Lineage)
    # Each file as it was last seen, by this or any other commit of the array.
    known: dict[int, Shard] = field(default_factory=dict, compare=False)
    # The last file's rows as they were last written, so that no commit has to read them back.
    tail: dict[int, NDArray[Any]] = field(default_factory=dict, compare=False)

    def __len__(self) -> int:
        return len(self.lineage)

    @property
    def dimension(self) -> str:
        """The first, along which it grows."""
        return self.grid.dimensions[0]

    @property
    def files(self) -> range:
        return range(-(-len(self) // self.grid.file_rows))

    @property
    def spare(self) -> Path:
        return self.store / STUDY / f"{SPARE}{self.name}"

    @property
    def has_spare(self) -> bool:
        return len(self) > 0 and self.grid.file_rows > 1

    def path(self, file: int) -> Path:
        return self.store / self.name / self.grid.file_name(file)

    def rows_of(self, file: int) -> range:
        return range(len(self))[file * self.grid.file_rows :][: self.grid.file_rows]

    def inspect(self) -> tuple[Bools, list[int]]:
        """The rows that no file gives, and the files that are not as they should be."""
        lacking, flawed = np.zeros(len(self), dtype=np.bool_), []
        for file in self.files:
            rows = self.rows_of(file)
            lacking[rows.start : rows.stop] = missing = self._find(file)
            if missing.any() or file not in self.known or self.known[file].path == self.spare:
                flawed.append(file)
        return lacking, flawed

    def read(self, rows: Ints | slice = slice(None), columns: slice = slice(None)) -> NDArray[Any]:
        """Shaped (rows, columns). Lost rows hold the fill value."""
        return gather(self.grid, np.arange(len(self))[rows], columns, self._read_chunks)

    def extended(self, data: NDArray[Any], writer: int, lock: WriterLock) -> "StoredArray":
        longer = replace(self, lineage=self.lineage.extended(len(data), writer))
        first, open_rows = divmod(len(self), self.grid.file_rows)
        data = data.reshape(len(data), self.grid.width)
        if open_rows:
            tail = self.tail[first] if first in self.tail else self.read(slice(-open_rows, None))
            data = np.concatenate([tail[:open_rows], data])
        for file in longer.files[first:]:
            longer.write(file, data[: self.grid.file_rows], lock)
            data = data[self.grid.file_rows :]
        return longer

    def write(self, file: int, data: NDArray[Any], lock: WriterLock) -> None:
        lineage = Lineage(tuple(self.lineage.within(self.rows_of(file))))
        shard, parts = shards.pack(self.path(file), self.grid, self._key(file), data, lineage)
        lock.put(shard.path, parts)
        self.known[file] = shard
        if file == self.files[-1] and self.has_spare:
            lock.put(self.spare, parts, sync=False)
            self.tail.clear()
            self.tail[file] = data.copy()

    def _key(self, file: int) -> str:
        return f"{self.name}/{self.grid.file_name(file)}"

    def _find(self, file: int) -> Bools:
        """Settle on the copy of a file that gives most rows, and return those that it lacks."""
        rows, fewest = self.rows_of(file), math.inf
        lacking = self.lineage.lacking_in(Lineage(), rows)
        for shard in self._copies(file):
            if (missing := self.lineage.lacking_in(shard.lineage, rows)).sum() < fewest:
                lacking, fewest, self.known[file] = missing, missing.sum(), shard
            if not fewest:
                break
        return lacking

    def _copies(self, file: int) -> Iterator[Shard]:
        for path in (self.path(file), self.spare):
            with suppress(DamageError):
                yield shards.inspect(path, self.grid, self._key(file))

    def _read_chunks(self, file: int, chunks: range) -> list[NDArray[Any]]:
        rows, grid = self.rows_of(file), self.grid
        spans = self.lineage.within(rows)
        lost = [slice(a - rows.start, b - rows.start) for a, b, by in spans if by == NOBODY]
        if len(lost) == len(spans):
            return [grid.blank(grid.file_rows, grid.chunk_width)] * len(chunks)
        found = list(map(grid.decoded, self._read_file(file, chunks)))
        if lost:
            found = [chunk.copy() for chunk in found]
            for chunk, where in product(found, lost):
                chunk[where] = grid.blank()
        return found

    def _read_file(self, file: int, chunks: range) -> list[bytes]:
        """A live writer may have replaced the file by a longer one, and may again."""
        while True:
            with suppress(DamageError):
                return self.known[file].read(chunks)
            if self._find(file).any():
                raise RunError(
                    f"{self.path(file)} was damaged or replaced while in use. Give the command "
                    "again; `run` repairs the store."
                )


def gather(grid: Grid, rows: Ints, columns: slice, read_chunks: ReadChunks) -> NDArray[Any]:
    start, stop, _ = columns.indices(grid.width)
    chunks = range(start // grid.chunk_width, -(-stop // grid.chunk_width))
    skipped = start % grid.chunk_width
    found = np.empty((len(rows), stop - start), dtype=grid.numpy_dtype)
    order = np.argsort(rows, kind="stable")
    files, places = np.divmod(rows[order], grid.file_rows)
    for first, last in pairwise([*np.flatnonzero(np.diff(files, prepend=-1)).tolist(), len(rows)]):
        strip = np.concatenate(read_chunks(int(files[first]), chunks), axis=1)
        found[order[first:last]] = strip[places[first:last], skipped : skipped + stop - start]
    return found
