"""Reading a store, at rest or while another process writes to it. Nothing is changed."""

import weakref
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Bools
from shapmill.core.table import Table
from shapmill.core.tasks import Status
from shapmill.store import format_1
from shapmill.store.archive import is_archive, unpacked
from shapmill.store.commits import Commit, read_commits
from shapmill.store.files import METADATA, content_of, require_store
from shapmill.store.schema import ROW, table_of
from shapmill.store.snapshot import Snapshot

_MOST_READINGS = 3  # a live store with true damage changes its root for ever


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
    if (found := inspect_store(store)) is None:
        return format_1.read_store(store)
    commit, damaged = found.commit, [*found.flawed]
    if commit.source != METADATA:
        damaged.append(METADATA)
    lacks_records = bool(commit.arrays["failures"].lineage.lost().any())
    table, record = table_at(commit), commit.manifest.verification
    for start, stop, *_ in record.borrowed:  # they may yet turn out to be another simulator's
        table.status[max(start, record.checked) : stop] = Status.WITHDRAWN
    return Snapshot(commit.manifest, table, damaged, found.rows_lost, lacks_records)


def table_at(commit: Commit) -> Table:
    arrays = commit.arrays
    return table_of(commit.manifest, lambda name, *where: arrays[name].read(*where), _lost(commit))


class Inspection(NamedTuple):
    commit: Commit  # less each row that any array lacks
    flawed: dict[str, list[int]]  # files, by array
    rows_lost: int


def inspect_store(store: Path) -> Inspection | None:
    """Of the later commit, unless the files bear out more rows of the other. None for format 1."""
    found = []
    for commit in read_commits(store):
        found.append(_inspect(commit))
        if not found[-1].rows_lost:
            break
    return max(found, key=lambda each: int((~_lost(each.commit)).sum()), default=None)


def _inspect(commit: Commit) -> Inspection:
    lacking: dict[str, Bools] = {}  # by dimension
    flawed = {}
    for name, array in commit.arrays.items():
        rows, flawed[name] = array.inspect()
        lacking[array.dimension] = rows | lacking.get(array.dimension, False)
    # A withdrawal that this commit knows nothing of has overwritten how those rows ended.
    withdrawn = _statuses(_without(commit, lacking)) == Status.WITHDRAWN
    lacking[ROW] |= withdrawn & ~_withdrawn(commit)
    commit = _without(commit, lacking)
    flawed["status"] = sorted({*flawed["status"], *misleading_statuses(commit)})
    flawed = {name: files for name, files in flawed.items() if files}
    return Inspection(commit, flawed, int(lacking[ROW].sum()))


def misleading_statuses(commit: Commit) -> list[int]:
    """The files in which other readers would not see that a row is lost or withdrawn."""
    array = commit.arrays["status"]
    is_unmarked = _withdrawn(commit) & ~_lost(commit) & (_statuses(commit) != Status.WITHDRAWN)
    files = set((np.flatnonzero(is_unmarked) // array.grid.file_rows).tolist())
    for file, shard in array.known.items():
        if shard.lineage.lacking_in(array.lineage, array.rows_of(file)).any():
            files.add(file)
    return sorted(files)


def _without(commit: Commit, lacking: dict[str, Bools]) -> Commit:
    arrays = {
        name: replace(array, lineage=array.lineage.without(lacking[array.dimension]))
        for name, array in commit.arrays.items()
    }
    return replace(commit, arrays=arrays)


def _statuses(commit: Commit) -> NDArray[np.uint8]:
    return commit.arrays["status"].read()[:, 0]


def _lost(commit: Commit) -> Bools:
    return commit.arrays["status"].lineage.lost()


def _withdrawn(commit: Commit) -> Bools:
    return commit.manifest.verification.are_withdrawn(len(commit.arrays["status"]))
