"""The one writer of a store.

Rows go to their chunks and are synced; then one atomic write of the root's metadata commits them.
That file holds every array's shape, so neither shapmill nor xarray can see half a commit.
"""

import errno
import json
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Floats
from shapmill.core.errors import InputError, RunError
from shapmill.core.masks import word_count
from shapmill.core.outputs import Layout
from shapmill.core.table import Table
from shapmill.core.tasks import Rows, Status
from shapmill.store.arrays import StoredArray, new_metadata
from shapmill.store.files import (
    METADATA,
    STUDY,
    is_unused,
    make_directory,
    replace_file,
    require_store,
    sync_directory,
    write_group,
)
from shapmill.store.lock import WriterLock
from shapmill.store.manifest import Manifest, root_attributes, write_manifest
from shapmill.store.reader import Snapshot, read_store

# About this many chunks hold a whole study: few enough to read fast, while damage costs little.
_CHUNKS_A_STUDY = 32


class StoreWriter:
    """Opens a store, or makes one for `manifest` with chunks that suit `expected_rows`."""

    def __init__(self, path: Path, manifest: Manifest, expected_rows: int) -> None:
        self._path = path.resolve()
        self._expected_rows = expected_rows
        with _explaining_write_errors(path):
            if not path.exists():
                self._create(manifest)
            elif is_unused(path):  # perhaps a mount point or a link, which must stay
                make_directory(path / STUDY)
            else:
                require_store(path)
            self._lock = WriterLock(path)
            try:
                if is_unused(path):
                    self._initialise(self._path, manifest)
                snapshot = read_store(self._path)
                self.manifest, self._arrays = snapshot.manifest, snapshot.arrays
                self.rows_lost = self._repair(snapshot)
                self._publish(self._path, self._arrays)  # in case it was read from its spare
            except BaseException:
                self._lock.release()
                raise
        self._table: Table | None = snapshot.table

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def table(self) -> Table:
        if self._table is None:
            self._table = read_store(self._path).table
        return self._table

    def commit(self, manifest: Manifest, rows: Rows | None = None) -> None:
        self._lock.keep_alive()
        with _explaining_write_errors(self._path):
            arrays, before = self._arrays, self.manifest
            if manifest is not before:
                write_manifest(self._path, manifest)
                if manifest.layout != before.layout:
                    arrays = arrays | self._value_arrays(manifest.layout)
            if rows is not None and len(rows):
                arrays = _extended(arrays, rows)
            self.manifest = manifest
            if manifest.verification.withdrawn != before.verification.withdrawn:
                self._table = None
            if arrays is not self._arrays or manifest.bits != before.bits:
                self._table = None
                self._publish(self._path, arrays)

    def start_over(self, manifest: Manifest) -> None:
        """Empty the store, and give it to another study."""
        with _explaining_write_errors(self._path):
            discarded, self.manifest = self._arrays, replace(self.manifest, layout=Layout(()))
            self._publish(self._path, self._empty_arrays(self._path))  # before its meaning changes
            self._initialise(self._path, manifest)
            for array in discarded.values():
                for chunk in array.chunk_files():
                    chunk.unlink()
            for name in discarded.keys() - self._arrays.keys():
                shutil.rmtree(self._path / name)
        self._table = None

    def _create(self, manifest: Manifest) -> None:
        """Elsewhere first, so that a reader never meets half a store."""
        draft = self._path.with_name(f".{self._path.name}.{uuid.uuid4().hex[:8]}")
        try:
            make_directory(draft)
            self._initialise(draft, manifest)
            draft.rename(self._path)
            sync_directory(self._path.parent)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # else another run was first
                raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _initialise(self, path: Path, manifest: Manifest) -> None:
        self.manifest = replace(manifest, layout=Layout(()))
        write_manifest(path, manifest)
        self._publish(path, self._empty_arrays(path))

    def _empty_arrays(self, path: Path) -> dict[str, StoredArray]:
        row = {"row": min(max(self._expected_rows // _CHUNKS_A_STUDY, 16), 2**15)}
        words = word_count(len(self.manifest.bits))
        metadata = {
            "mask": new_metadata("uint64", row | {"word": words}, (words,)),
            "draw": new_metadata("int64", row),
            "status": new_metadata("uint8", row),
            "seconds": new_metadata("float64", row),
            "failures": new_metadata("string", {"failure": 256}),
        }
        return {name: StoredArray(path, name, each) for name, each in metadata.items()}

    def _value_arrays(self, layout: Layout) -> dict[str, StoredArray]:
        """The values so far in a new layout, written beside any that they are to replace."""
        # A commit rewrites one row of chunks and a report reads one column, so bound both.
        chunks = {
            "row": min(self._arrays["status"].chunks[0], max(2**19 // layout.width, 1)),
            "output": min(layout.width, max(2**23 // max(self._expected_rows, 4096), 8)),
        }
        rows = self.table().rows(np.arange(len(self.table().status)))
        contents = {
            "values": (
                new_metadata("float64", chunks, (layout.width,)),
                _filled(rows.conformed(self.manifest.layout, layout), layout.width),
            ),
            "output": (new_metadata("string", {"output": layout.width}), _column_names(layout)),
        }
        arrays = {}
        for name, (metadata, data) in contents.items():
            array = StoredArray(self._path, name, metadata).apart_from(self._arrays.get(name))
            for leftover in array.chunk_files():
                leftover.unlink()
            arrays[name] = array.extended(data)
        return arrays

    def _publish(self, path: Path, arrays: dict[str, StoredArray]) -> None:
        metadata = {name: array.metadata for name, array in arrays.items()}
        write_group(path, "", root_attributes(self.manifest), metadata)
        self._arrays = arrays
        # These copies serve only readers that ignore consolidated metadata.
        for name, document in metadata.items():
            replace_file(path / name / METADATA, json.dumps(document).encode(), sync=False)

    def _repair(self, snapshot: Snapshot) -> int:
        """Mark spoilt rows as lost, and only then replace their chunks. Returns their number."""
        if not snapshot.damage:
            return 0
        status = self._arrays["status"]
        marked_before = (status.read()[0] == Status.LOST).sum()
        status.write(slice(None), snapshot.table.status)
        for name, spoilt in snapshot.damage.items():
            for rows in spoilt if name != "status" else ():
                self._arrays[name].blank(rows)
        if "output" in snapshot.damage:
            self._arrays["output"].write(slice(None), _column_names(self.manifest.layout))
        unreadable = sum(rows.stop - rows.start for rows in snapshot.damage.get("status", ()))
        return int((snapshot.table.status == Status.LOST).sum() - marked_before + unreadable)


def _extended(arrays: dict[str, StoredArray], rows: Rows) -> dict[str, StoredArray]:
    additions: dict[str, NDArray[Any]] = {
        "mask": rows.tasks.masks,
        "draw": rows.tasks.draws,
        "status": rows.status,
        "seconds": rows.seconds,
    }
    if rows.failures or rows.diagnostics:
        additions["failures"] = _records(rows, first_row=arrays["status"].shape[0])
    if "values" in arrays:
        additions["values"] = _filled(rows, width=arrays["values"].shape[1])
    return arrays | {name: arrays[name].extended(data) for name, data in additions.items()}


def _filled(rows: Rows, width: int) -> Floats:
    return rows.values if rows.values.shape[1] else np.full((len(rows), width), np.nan)


def _column_names(layout: Layout) -> NDArray[Any]:
    return np.array(list(layout.column_names()), dtype=object)


def _records(rows: Rows, first_row: int) -> NDArray[Any]:
    records = []
    for row, failure in rows.failures.items():
        details = {key: value for key, value in vars(failure).items() if key != "status"}
        records.append(json.dumps({"row": first_row + row} | details))
    alike = defaultdict(list)  # one warning may come from every row
    for row, said in rows.diagnostics.items():
        alike[said].append(first_row + row)
    records += (
        json.dumps({"rows": numbers, "warnings": said.warnings, "texts": dict(said.texts)})
        for said, numbers in alike.items()
    )
    return np.array(records, dtype=object)


@contextmanager
def _explaining_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise RunError(
                f"There is no space left on the disk for {path} ({error.strerror}). All that was "
                "stored is intact. Free some space or move the store, then run again to resume."
            ) from error
        raise InputError(
            f"Cannot write to {path}: {error}. Choose another --store; `report` only reads."
        ) from error
