"""Reading a store, at rest or while another process writes to it. Nothing is changed."""

import weakref
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from shapmill.core.arrays import Bools
from shapmill.core.table import Table
from shapmill.store import format_1
from shapmill.store.archive import is_archive, unpacked
from shapmill.store.commits import Commit, read_commits
from shapmill.store.files import METADATA, content_of, require_store
from shapmill.store.schema import ROW, table_of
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
    if (found := inspect_store(store)) is None:
        return format_1.read_store(store)
    commit = found.commit
    lacks_records = bool(commit.arrays["failures"].lineage.lost)
    return Snapshot(
        commit.manifest, table_at(commit), [*found.flawed], found.rows_lost, lacks_records
    )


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
    return max(found, key=lambda each: _rows_kept(each.commit), default=None)


def _inspect(commit: Commit) -> Inspection:
    lacking: dict[str, Bools] = {}  # by dimension
    flawed = {}
    for name, array in commit.arrays.items():
        rows, files = array.inspect()
        lacking[array.dimension] = rows | lacking.get(array.dimension, False)
        flawed |= {name: files} if files else {}
    arrays = {
        name: replace(array, lineage=array.lineage.without(lacking[array.dimension]))
        for name, array in commit.arrays.items()
    }
    return Inspection(replace(commit, arrays=arrays), flawed, int(lacking[ROW].sum()))


def _rows_kept(commit: Commit) -> int:
    lineage = commit.arrays["status"].lineage
    return len(lineage) - sum(rows.stop - rows.start for rows in lineage.lost)


def table_at(commit: Commit) -> Table:
    arrays = commit.arrays
    lost = arrays["status"].lineage.lost
    return table_of(commit.manifest, lambda name, *where: arrays[name].read(*where), lost)
