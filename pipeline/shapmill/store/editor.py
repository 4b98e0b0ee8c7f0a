"""Changing a store's files, one commit after another.

Rows go to their files and are synced; then one atomic write of the root's metadata commits them.
That file holds every array's shape, so neither shapmill nor xarray can see half a commit. A file
only ever gains rows, so one that is copied after the root still has all that the root commits.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from shapmill.core.outputs import Layout
from shapmill.core.tasks import Rows
from shapmill.store import schema
from shapmill.store.arrays import StoredArray
from shapmill.store.commits import Commit, documents, manifest_texts
from shapmill.store.files import METADATA, SPARE, STUDY, content_of
from shapmill.store.lineage import new_writer
from shapmill.store.lock import WriterLock
from shapmill.store.manifest import Manifest
from shapmill.store.shards import Grid

Arrays = dict[str, StoredArray]
_CHUNK_NAME = re.compile(r"(c\.)?\d+(\.\d+)?|\..*\.partial")  # the last are format 1's drafts


class Editor:
    """Whatever it writes counts for nothing until it is published."""

    def __init__(self, store: Path, lock: WriterLock, commit: Commit) -> None:
        self.store, self.lock, self.commit = store, lock, commit
        self.writer = new_writer()
        self._texts = manifest_texts(commit.manifest, store)

    def new_arrays(self, grids: dict[str, Grid], replaced: Mapping[str, Grid]) -> Arrays:
        """With no rows, and with file names unlike those of the arrays that they replace."""
        taken = {name for name, grid in replaced.items() if grid.prefix}
        return {
            name: StoredArray(self.store, name, replace(grid, prefix="") if name in taken else grid)
            for name, grid in grids.items()
        }

    def with_names(self, arrays: Arrays, layout: Layout) -> Arrays:
        for block in schema.name_blocks(layout):
            arrays = self._extended(arrays, block)
        return arrays

    def with_rows(self, arrays: Arrays, blocks: Iterable[Rows], manifest: Manifest) -> Arrays:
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
            name: arrays[name].extended(data, self.writer, self.lock)
            for name, data in contents.items()
        }

    def publish(self, manifest: Manifest, arrays: Arrays) -> None:
        if manifest is not self.commit.manifest:
            self._texts = manifest_texts(manifest, self.store)
        self.write_metadata(Commit(self.commit.number + 1, manifest, arrays))

    def write_metadata(self, commit: Commit) -> None:
        for file, content in documents(commit, self._texts).items():
            if content != content_of(self.store / file):
                self.lock.put(self.store / file, [content], sync=file == METADATA)
        self.commit = commit

    def sweep(self) -> None:
        """Remove the files that the commit has no place for, such as those that it replaced."""
        arrays = self.commit.arrays
        found = set((self.store / STUDY).glob(f"{SPARE}*"))
        found -= {array.spare for array in arrays.values() if array.has_spare}
        found.update(self.store / name for name in ("values", *schema.NAMES) if name not in arrays)
        for name, array in arrays.items():
            chunks = {f for f in (self.store / name).iterdir() if _CHUNK_NAME.fullmatch(f.name)}
            found |= chunks.difference(map(array.path, array.files))
        for path in filter(Path.exists, found):
            self.lock.remove(path)
