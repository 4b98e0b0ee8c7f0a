"""The one writer of a store."""

import errno
import json
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Floats, Ints, Words
from shapmill.core.digest import digest
from shapmill.core.errors import InputError, RunError, ShapmillError
from shapmill.core.outputs import Layout
from shapmill.core.table import Table
from shapmill.core.tasks import Rows
from shapmill.store import format_1, mending, schema
from shapmill.store.archive import is_archive
from shapmill.store.arrays import StoredArray
from shapmill.store.commits import Commit, manifest_texts
from shapmill.store.editor import Arrays, Editor
from shapmill.store.files import (
    NO_SPACE,
    STUDY,
    is_unused,
    make_directory,
    require_store,
    sync_directory,
)
from shapmill.store.lineage import new_writer
from shapmill.store.lock import WriterLock
from shapmill.store.manifest import Manifest
from shapmill.store.reader import inspect_store, misleading_statuses, table_at
from shapmill.store.shards import Grid


class StoreWriter:
    """Opens a store, or makes one for `manifest`. Opening changes nothing that is in it."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        if is_archive(path):
            raise InputError(f"{path} is a zip file, which can only be read. Unpack it first.")
        self.path, self.rows_lost = path.resolve(), 0
        self._table: Table | None = None
        self._mend: Callable[[], None] | None = None
        self._error: RunError | None = None
        with self._writing():
            if not path.exists():
                create_store(self.path, manifest)
            elif not is_unused(path):  # an empty folder may be a mount point or a link, and stays
                require_store(path)
            make_directory(path / STUDY)
            self._lock = WriterLock(path)
            try:
                self._open(manifest)
            except BaseException:
                self._lock.release()
                raise
        self.manifest = self._editor.commit.manifest

    def _open(self, manifest: Manifest) -> None:
        if is_unused(self.path):
            self._editor = Editor(self.path, self._lock, Commit(0, manifest, {}))
            self.start_over(manifest)
        elif found := inspect_store(self.path):
            self._editor, self.rows_lost = (
                Editor(self.path, self._lock, found.commit),
                found.rows_lost,
            )
            self._mend = partial(mending.repair, self._editor, found.flawed)
        else:
            old = format_1.read_store(self.path)
            self._editor = Editor(self.path, self._lock, Commit(0, old.manifest, {}))
            self._table, self.rows_lost = old.table, old.rows_lost
            self._mend = partial(mending.migrate, self._editor, old)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if not self._mend:
                with suppress(ShapmillError), self._writing():  # the next writer will do it
                    self._editor.sweep()  # not before, since a plan may be reading replaced files
        finally:
            self._lock.release()

    def table(self) -> Table:
        if self._table is None:
            self._table = table_at(self._editor.commit)
        return self._table

    def mend(self) -> None:
        """Repair or migrate the store, if it needs that. Tables from before are of no more use."""
        if self._mend:
            with self._writing():
                self._mend()
                self._editor.sweep()
            self._mend = self._table = None

    def commit(self, manifest: Manifest, rows: Rows | None = None) -> None:
        self.mend()
        editor, before = self._editor, self._editor.commit
        with self._writing():
            arrays = before.arrays
            if manifest.layout != before.manifest.layout:
                arrays = arrays | self._widened(manifest.layout)
            if rows is not None and len(rows):
                arrays = editor.with_rows(arrays, [rows], manifest)
            if arrays is not before.arrays or self._is_worth_keeping(manifest):
                self._table = None
                editor.publish(manifest, arrays)
            if manifest.verification.withdrawn != before.manifest.verification.withdrawn:
                mending.write_statuses(editor, misleading_statuses(editor.commit))
        self.manifest = manifest

    def start_over(self, manifest: Manifest) -> None:
        """Empty the store, and give it to another study."""
        editor, self.manifest = self._editor, replace(manifest, layout=Layout(()))
        editor.writer, self._mend, self._table = new_writer(), None, None
        with self._writing():
            editor.publish(
                self.manifest, editor.new_arrays(schema.key_grids(len(manifest.bits)), {})
            )
            editor.sweep()

    def replace_masks(self, manifest: Manifest, masks: Words) -> None:
        """For a manifest whose bits mean other things. One commit brings in both."""
        self.mend()
        editor, self._table = self._editor, None
        # The digest goes into each stamp, so no file of other masks can pass for one of these.
        grid = replace(schema.key_grids(len(manifest.bits))["mask"], meaning=digest(masks))
        with self._writing():
            empty = editor.new_arrays({"mask": grid}, self._grids)["mask"]
            filled = self._filled(empty, lambda rows: masks[rows])
            editor.publish(manifest, editor.commit.arrays | {"mask": filled})
        self.manifest = manifest

    def _widened(self, layout: Layout) -> Arrays:
        """The values so far in a new layout, written beside any that they are to replace."""
        editor, table = self._editor, self.table()
        arrays = editor.new_arrays(schema.output_grids(layout), self._grids)

        def values(rows: Ints) -> Floats:
            data = table.rows(rows).conformed(table.layout, layout).values
            return data if data.size else arrays["values"].grid.blank(len(rows), layout.width)

        return editor.with_names(arrays, layout) | {
            "values": self._filled(arrays["values"], values)
        }

    @property
    def _grids(self) -> dict[str, Grid]:
        return {name: array.grid for name, array in self._editor.commit.arrays.items()}

    def _filled(self, array: StoredArray, read: Callable[[Ints], NDArray[Any]]) -> StoredArray:
        """An empty array with something for every stored row, under that row's own writer."""
        step = array.grid.file_rows
        for start, stop, writer in self._editor.commit.arrays["status"].lineage.spans:
            for first in range(start, stop, step):
                data = read(np.arange(first, min(first + step, stop)))
                array = array.extended(data, writer, self._lock)
        return array

    def _is_worth_keeping(self, manifest: Manifest) -> bool:
        """That a run has begun, or begun elsewhere, is not worth a change to the store."""

        def substance(each: Manifest) -> object:
            each = replace(each, history=each.runs_with_changes, simulator={})
            return {key: json.loads(text) for key, text in manifest_texts(each, self.path).items()}

        before = self._editor.commit.manifest
        return manifest is not before and substance(manifest) != substance(before)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A write that failed may have been committed, so there is no second try."""
        if self._error:
            raise self._error
        try:
            with _explaining_write_errors(self.path):
                yield
        except BaseException as error:
            is_told = isinstance(error, ShapmillError)
            self._error = RunError(
                str(error) if is_told else f"A write to {self.path} was cut short."
            )
            raise


def create_store(
    path: Path, manifest: Manifest, rows: Rows | None = None, mode: int = 0o777
) -> None:
    """Elsewhere first, so that a reader never meets half a store. One that is there stays."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    with _explaining_write_errors(path):
        try:
            make_directory(path.parent)
            draft.mkdir(mode)
            with StoreWriter(draft, manifest) as writer:
                writer.commit(writer.manifest if rows is None else manifest, rows)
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
