"""The one writer of a store.

Rows go to their files and are synced; then one atomic write of the root's metadata commits them.
That file holds every array's shape, so neither shapmill nor xarray can see half a commit. A file
only ever gains rows, so a copy holds at least those that were committed when the copying began.
"""

import errno
import json
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shapmill.core.errors import InputError, RunError
from shapmill.core.outputs import Layout
from shapmill.core.table import Table
from shapmill.core.tasks import Rows
from shapmill.store import format_1, schema
from shapmill.store.archive import is_archive
from shapmill.store.arrays import StoredArray
from shapmill.store.commits import Commit, documents, manifest_texts
from shapmill.store.files import (
    METADATA,
    NO_SPACE,
    SPARE,
    STUDY,
    content_of,
    is_unused,
    make_directory,
    require_store,
    sync_directory,
)
from shapmill.store.lineage import NOBODY, new_writer
from shapmill.store.lock import WriterLock
from shapmill.store.manifest import Manifest
from shapmill.store.reader import inspect_store, table_at
from shapmill.store.shards import Grid

Arrays = dict[str, StoredArray]
_CHUNK_NAME = re.compile(r"(c\.)?\d+(\.\d+)?|\..*\.partial")


class StoreWriter:
    """Opens a store, repairs it and brings it to this format, or makes one for `manifest`."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        if is_archive(path):
            raise InputError(f"{path} is a zip file, which can only be read. Unpack it first.")
        self.path, self.rows_lost = path.resolve(), 0
        self._number = new_writer()
        self._table: Table | None = None
        with _explaining_write_errors(path):
            if not path.exists():
                _create(self.path, manifest)
            elif is_unused(path):  # perhaps a mount point or a link, which must stay
                make_directory(path / STUDY)
            else:
                require_store(path)
            self._lock = WriterLock(path)
            try:
                self._open(manifest)
            except BaseException:
                self._lock.release()
                raise
        self.manifest = self._commit.manifest

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def table(self) -> Table:
        if self._table is None:
            self._table = table_at(self._commit)
        return self._table

    def commit(self, manifest: Manifest, rows: Rows | None = None) -> None:
        before = self._commit
        with _explaining_write_errors(self.path):
            self._lock.keep_alive()
            arrays, is_widened = before.arrays, manifest.layout != before.manifest.layout
            if is_widened:
                arrays = arrays | self._widened(manifest.layout)
            if rows is not None and len(rows):
                arrays = self._appended(arrays, [rows], manifest)
            if arrays is not before.arrays or self._is_news(manifest):
                self._publish(manifest, arrays)
            self.manifest = manifest
            if manifest.verification.withdrawn != before.manifest.verification.withdrawn:
                self._show_statuses()
            if is_widened:
                self._sweep()

    def start_over(self, manifest: Manifest) -> None:
        """Empty the store, and give it to another study."""
        with _explaining_write_errors(self.path):
            self.manifest = replace(manifest, layout=Layout(()))
            self._number = new_writer()
            self._publish(self.manifest, self._new(schema.key_grids(len(manifest.bits)), {}))
            self._sweep()

    def _open(self, manifest: Manifest) -> None:
        if found := inspect_store(self.path):
            self._commit, self._texts = (
                found.commit,
                manifest_texts(found.commit.manifest, self.path),
            )
            self._repair(found.flawed)
            self.rows_lost = found.rows_lost
        else:
            self._commit, self._texts = Commit(0, Manifest("", [], {}), {}), {}
            if is_unused(self.path):
                self.start_over(manifest)
            else:
                self._migrate()
        self._sweep()

    def _migrate(self) -> None:
        """The new files have other names than the old, which stand until the commit."""
        old, taken = format_1.read_store(self.path), format_1.prefixes(self.path)
        layout, every = old.manifest.layout, np.arange(len(old.table.status))
        grids = schema.key_grids(len(old.manifest.bits)) | schema.output_grids(layout)
        arrays = self._named(self._new(grids, taken), layout)
        arrays = self._appended(arrays, old.table.row_blocks(every), old.manifest)
        if old.lacks_records:
            arrays["failures"] = arrays["failures"].extended(np.array([""]), NOBODY, self._lock)
        self._publish(old.manifest, arrays)
        self.rows_lost = old.rows_lost

    def _repair(self, flawed: dict[str, list[int]]) -> None:
        """Give up the rows that are lacking, and only then write their files anew."""
        commit, arrays = self._commit, self._commit.arrays
        if not flawed.keys().isdisjoint(schema.NAMES):
            empty = {name: StoredArray(self.path, name, arrays[name].grid) for name in schema.NAMES}
            arrays = arrays | self._named(empty, commit.manifest.layout)
        if flawed:
            self._publish(commit.manifest, arrays)
        else:
            self._write_documents(commit, self._texts)
        for array in (arrays[name] for name in flawed.keys() - schema.NAMES):
            for file in flawed[array.name]:
                array.write(file, array.read(np.array(array.rows_of(file))), self._lock)
        self._show_statuses()

    def _show_statuses(self) -> None:
        """Other readers go by the status alone, and must not take a lost or withdrawn row."""
        arrays = self._commit.arrays
        arrays["status"] = arrays["status"].amended(self.table().status[:, None], self._lock)

    def _new(self, grids: dict[str, Grid], taken: dict[str, str]) -> Arrays:
        """Empty arrays. The ones that they replace have `taken` some prefixes of file names."""
        return {
            name: StoredArray(
                self.path, name, replace(grid, prefix="c." * (taken.get(name) != "c."))
            )
            for name, grid in grids.items()
        }

    def _named(self, arrays: Arrays, layout: Layout) -> Arrays:
        for block in schema.name_blocks(layout):
            arrays = self._extended(arrays, block)
        return arrays

    def _widened(self, layout: Layout) -> Arrays:
        """The values so far in a new layout, written beside any that they are to replace."""
        table, taken = self.table(), {n: a.grid.prefix for n, a in self._commit.arrays.items()}
        arrays = self._named(self._new(schema.output_grids(layout), taken), layout)
        values = arrays["values"]
        for start, stop, writer in self._commit.arrays["status"].lineage.spans:
            for first in range(start, stop, values.grid.file_rows):
                rows = table.rows(np.arange(first, min(first + values.grid.file_rows, stop)))
                data = rows.conformed(table.layout, layout).values
                data = data if data.size else values.grid.blank(len(rows), layout.width)
                values = values.extended(data, writer, self._lock)
        return arrays | {"values": values}

    def _appended(self, arrays: Arrays, blocks: Iterable[Rows], manifest: Manifest) -> Arrays:
        """An array that the rows have nothing for gets its fill value."""
        for rows in blocks:
            contents = schema.contents(rows, len(arrays["status"]), manifest)
            for name, array in arrays.items():
                if array.dimension == schema.ROW and name not in contents:
                    contents[name] = array.grid.blank(len(rows), array.grid.width)
            arrays = self._extended(arrays, contents)
        return arrays

    def _extended(self, arrays: Arrays, contents: dict[str, NDArray[Any]]) -> Arrays:
        return arrays | {
            name: arrays[name].extended(data, self._number, self._lock)
            for name, data in contents.items()
        }

    def _is_news(self, manifest: Manifest) -> bool:
        """That a run has begun, or begun elsewhere, is not worth a change to the store."""

        def substance(each: Manifest) -> object:
            each = replace(each, history=each.runs_with_changes, simulator={})
            return {key: json.loads(text) for key, text in manifest_texts(each, self.path).items()}

        before = self._commit.manifest
        return manifest is not before and substance(manifest) != substance(before)

    def _publish(self, manifest: Manifest, arrays: Arrays) -> None:
        is_same = manifest is self._commit.manifest and self._texts
        texts = self._texts if is_same else manifest_texts(manifest, self.path)
        self._write_documents(Commit(self._commit.number + 1, manifest, arrays), texts)

    def _write_documents(self, commit: Commit, texts: dict[str, str]) -> None:
        for file, content in documents(commit, texts).items():
            if content != content_of(self.path / file):
                self._lock.put(self.path / file, [content], sync=file == METADATA)
            if file == METADATA:
                self._commit, self._texts, self._table = commit, texts, None

    def _sweep(self) -> None:
        """Remove the files that the commit has no place for, such as those that it replaced."""
        arrays = self._commit.arrays
        found = set((self.path / STUDY).glob(f"{SPARE}*"))
        found.update(self.path / name for name in ("values", *schema.NAMES) if name not in arrays)
        for name, array in arrays.items():
            found.update(f for f in (self.path / name).iterdir() if _CHUNK_NAME.fullmatch(f.name))
            found.difference_update(map(array.path, array.files), [array.spare] * array.has_spare)
        for path in filter(Path.exists, found):
            self._lock.remove(path)


def _create(path: Path, manifest: Manifest) -> None:
    """Elsewhere first, so that a reader never meets half a store."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        make_directory(draft)
        with StoreWriter(draft, manifest):
            pass
        draft.rename(path)
        sync_directory(path.parent)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # else another run was first
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def _explaining_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in NO_SPACE:
            raise RunError(
                f"There is no space left on the disk for {path} ({error.strerror}). All that was "
                "stored is intact. Free some space or move the store, then run again to resume."
            ) from error
        raise InputError(
            f"Cannot write to {path}: {error}. Choose another --store; `report` only reads."
        ) from error
