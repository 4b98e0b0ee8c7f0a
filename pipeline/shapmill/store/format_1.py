"""Reading the stores of shapmill 0.1.0, whose chunks say nothing of the commit that they are from.

A chunk that is older than the rest has padding where the later rows should be. That is looked for.
"""

import json
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Bools, Ints
from shapmill.core.errors import RunError
from shapmill.core.table import Table, distinct_rows
from shapmill.core.tasks import Status
from shapmill.store.arrays import gather
from shapmill.store.files import METADATA, SPARE, STUDY, content_of, unreadable
from shapmill.store.manifest import Manifest, manifest_from
from shapmill.store.schema import table_of
from shapmill.store.shards import DamageError, Grid, checked
from shapmill.store.snapshot import Snapshot


def read_store(store: Path) -> Snapshot:
    root, listed = _group(store, "")
    arrays = {name: _Array(store / name, listed[name]) for name in listed.keys() - {"output"}}
    manifest = _manifest(store, root)

    table_without = partial(table_of, manifest, lambda name, *where: arrays[name].read(*where))
    table = table_without(np.zeros(arrays["status"].length, dtype=np.bool_))
    spoilt = {name: arrays[name].spoilt for name in ("mask", "draw", "status")}
    if "values" in arrays:
        spoilt["values"] = arrays["values"].spoilt | _padded(table, arrays["values"].grid.file_rows)
    returned = (table.status == Status.DONE) & ~np.any(list(spoilt.values()), axis=0)
    spoilt["mask"] = spoilt["mask"] | _repeated(table, returned, arrays["mask"].grid.file_rows)
    # Rows that an earlier repair gave up look no better now.
    is_new = (table.status != Status.LOST) | spoilt["status"]
    lost = np.any(list(spoilt.values()), axis=0) & is_new
    return Snapshot(
        manifest,
        table_without(lost) if lost.any() else table,
        damaged=[name for name, rows in spoilt.items() if (rows & is_new).any()],
        rows_lost=int(lost.sum()),
        lacks_records=bool(arrays["failures"].spoilt.any()),
    )


def grids(store: Path) -> dict[str, Grid]:
    return {name: _grid(metadata) for name, metadata in _group(store, "")[1].items()}


class _Array:
    def __init__(self, folder: Path, metadata: dict[str, Any]) -> None:
        self.grid, self.length, self._folder = _grid(metadata), metadata["shape"][0], folder
        self._broken: set[tuple[int, int]] = set()
        self.spoilt = np.zeros(self.length, dtype=np.bool_)
        for file, chunk in np.ndindex(-(-self.length // self.grid.file_rows), self.grid.n_chunks):
            try:
                self._content(file, chunk)
            except DamageError:
                self._broken.add((file, chunk))
                self.spoilt[file * self.grid.file_rows :][: self.grid.file_rows] = True

    def read(self, rows: Ints | slice, columns: slice) -> NDArray[Any]:
        def read_chunks(file: int, chunks: range) -> list[NDArray[Any]]:
            return list(map(partial(self._chunk, file), chunks))

        return gather(self.grid, np.arange(self.length)[rows], columns, read_chunks)

    def _chunk(self, file: int, chunk: int) -> NDArray[Any]:
        if (file, chunk) in self._broken:
            return self.grid.blank(self.grid.file_rows, self.grid.chunk_width)
        with suppress(DamageError, ValueError):
            return self.grid.decoded(numcodecs.Zstd().decode(self._content(file, chunk)))
        raise RunError(f"{self._folder} was replaced while in use. Give the command again.")

    def _content(self, file: int, chunk: int) -> NDArray[np.uint8]:
        content = content_of(self._folder / self.grid.file_name(file, chunk))
        return checked(np.frombuffer(content, dtype=np.uint8))


def _padded(table: Table, file_rows: int) -> Bools:
    """Rows that returned, and yet are NaN throughout from there to the end of a chunk.

    A simulator may return NaN, so such a stretch must be longer than any that cannot be padding.
    """
    every, returned = np.arange(len(table.status)), table.status == Status.DONE
    is_blank = np.ones(len(every), dtype=np.bool_)
    for block in table.column_blocks():
        if is_blank.any():
            is_blank &= np.isnan(table.read_columns(block)).all(axis=1)
    is_first = every % file_rows == 0  # and so was there when its chunk was first written
    stretch = np.cumsum(~is_blank | is_first)
    lengths = np.bincount(stretch, weights=is_blank & returned)[stretch]
    is_at_end = np.isin(stretch, stretch[np.roll(is_first, -1)])
    may_be_padding = is_at_end & ~np.isin(stretch, stretch[is_first & is_blank & returned])
    longest = lengths[~may_be_padding].max(initial=0)
    return np.asarray(is_blank & returned & may_be_padding & (lengths > longest))


def _repeated(table: Table, returned: Bools, file_rows: int) -> Bools:
    """Rows whose key returned twice, unless the later is an import that fills blanks.

    A padded mask is the baseline's. Any other key casts doubt on all the rows of its chunks.
    """
    numbers = np.flatnonzero(returned)
    first, which = distinct_rows(table.tasks[numbers].keys)
    later = np.flatnonzero(first[which] != np.arange(len(numbers)))
    earlier = table.row_blocks(numbers[first[which[later]]])
    has_blanks = [np.isnan(values).any() for rows in earlier for values in rows.values]
    later = later[~(np.isnan(table.seconds[numbers[later]]) & np.array(has_blanks, dtype=bool))]
    doubtful = numbers[np.isin(which, which[later])]
    mixed_files = doubtful[table.tasks.masks[doubtful].any(axis=1)] // file_rows
    every = np.arange(len(returned))
    return np.isin(every, doubtful) | np.isin(every // file_rows, mixed_files)


def _manifest(store: Path, root: dict[str, Any]) -> Manifest:
    attributes = _group(store, STUDY)[0] | root
    attributes.setdefault("is_observed", False)
    if simulator := attributes["simulator"]:
        folder = simulator.get("from_store", simulator["folder"])
        kept = {key: simulator.get(key) for key in ("keys", "search_path", "vectorized")}
        attributes["simulator"] = kept | {"folder": folder}
    return manifest_from(attributes, store)


def _group(store: Path, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A group's attributes, and its arrays' metadata."""
    for file in (store / name / METADATA, _spare(store, name)):
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            document = json.loads(content_of(file))
            attributes = document["attributes"]
            arrays = (document.get("consolidated_metadata") or {}).get("metadata")
            if attributes.pop("checksum") == zlib.crc32(json.dumps([attributes, arrays]).encode()):
                return attributes, arrays or {}
    raise unreadable(store)


def _spare(store: Path, name: str) -> Path:
    return store / STUDY / f"{SPARE}{name or 'root'}.json"


def _grid(metadata: dict[str, Any]) -> Grid:
    rows, columns = [*metadata["chunk_grid"]["configuration"]["chunk_shape"], 1][:2]
    width = [*metadata["shape"], 1][1]
    prefix = "c." if metadata["chunk_key_encoding"]["name"] == "default" else ""
    return Grid(metadata["data_type"], metadata["dimension_names"], rows, width, columns, prefix)
