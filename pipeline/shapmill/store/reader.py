"""Reading a store, at rest or while another process writes to it. Nothing is changed."""

import weakref
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from shapmill.core.arrays import Bools
from shapmill.core.table import Table
from shapmill.store import format_1
from shapmill.store.archive import is_archive, unpacked
from shapmill.store.commits import Commit, read_commit
from shapmill.store.files import METADATA, content_of, require_store
from shapmill.store.schema import table_of
from shapmill.store.snapshot import Snapshot

_MOST_READINGS = 3


def read_store(path: Path) -> Snapshot:
    """From a folder or a zip file, in any format."""
    if is_archive(path):
        with ExitStack() as stack:
            snapshot = _read_folder(stack.enter_context(unpacked(path)))
            weakref.finalize(snapshot.table.read, stack.pop_all().close)
        return snapshot
    require_store(path)
    for _ in range(_MOST_READINGS):
        # A writer that moves on to other files deletes the old ones, which is no damage.
        root, snapshot = content_of(path / METADATA), _read_folder(path.resolve())
        if not snapshot.damaged or content_of(path / METADATA) == root:
            break
    return snapshot


def _read_folder(store: Path) -> Snapshot:
    if (commit := read_commit(store)) is None:
        return format_1.read_store(store)
    borne_out, flawed = inspected(commit)
    return Snapshot(
        commit.manifest,
        table_at(borne_out),
        list(flawed),
        rows_lost(borne_out) - rows_lost(commit),
        lacks_records=bool(borne_out.arrays["failures"].lineage.lost),
    )


def inspected(commit: Commit) -> tuple[Commit, dict[str, list[int]]]:
    """The commit less each row that any array lacks, and the flawed files of each array."""
    lacking: dict[str, Bools] = defaultdict(lambda: np.zeros(1, dtype=np.bool_))
    flawed = {}
    for name, array in commit.arrays.items():
        rows, flawed[name] = array.inspect()
        lacking[array.grid.dimensions[0]] = lacking[array.grid.dimensions[0]] | rows
    arrays = {
        name: replace(array, lineage=array.lineage.without(lacking[array.grid.dimensions[0]]))
        for name, array in commit.arrays.items()
    }
    return replace(commit, arrays=arrays), {name: files for name, files in flawed.items() if files}


def table_at(commit: Commit) -> Table:
    arrays = commit.arrays
    lost = arrays["status"].lineage.lost
    return table_of(commit.manifest, lambda name, *where: arrays[name].read(*where), lost)


def rows_lost(commit: Commit) -> int:
    return sum(rows.stop - rows.start for rows in commit.arrays["status"].lineage.lost)
