"""Making a store whole, and of this format, before anything is added to it."""

import numpy as np

from shapmill.store import format_1, schema
from shapmill.store.arrays import StoredArray
from shapmill.store.editor import Editor
from shapmill.store.files import content_of
from shapmill.store.lineage import NOBODY
from shapmill.store.reader import table_at
from shapmill.store.snapshot import Snapshot


def migrate(editor: Editor, old: Snapshot) -> None:
    """The old files stand until the one commit."""
    manifest, every = old.manifest, np.arange(len(old.table.status))
    grids = schema.key_grids(len(manifest.bits)) | schema.output_grids(manifest.layout)
    arrays = editor.new_arrays(grids, replaced=format_1.grids(editor.store))
    arrays = editor.with_names(arrays, manifest.layout)
    arrays = editor.with_rows(arrays, old.table.row_blocks(every), manifest)
    if old.lacks_records:  # a gap, so that reports go on saying so
        arrays["failures"] = arrays["failures"].extended(np.array([""]), NOBODY, editor.lock)
    editor.publish(manifest, arrays)


def repair(editor: Editor, flawed: dict[str, list[int]]) -> None:
    """Commit the loss of the rows that are lacking, and only then write their files anew."""
    manifest, arrays = editor.commit.manifest, editor.commit.arrays
    if not flawed.keys().isdisjoint(schema.NAMES):
        empty = {name: StoredArray(editor.store, name, arrays[name].grid) for name in schema.NAMES}
        arrays = arrays | editor.with_names(empty, manifest.layout)
    if flawed:
        editor.publish(manifest, arrays)
    else:
        editor.write_metadata(editor.commit)
    for name in flawed.keys() - {*schema.NAMES, "status"}:
        for file in flawed[name]:
            rows = np.array(arrays[name].rows_of(file))
            arrays[name].write(file, arrays[name].read(rows), editor.lock)
    if "status" in flawed:
        write_statuses(editor, flawed["status"])
    for array in (each for each in arrays.values() if each.has_spare):
        if (last := content_of(array.path(array.files[-1]))) != content_of(array.spare):
            editor.lock.put(array.spare, [last], sync=False)


def write_statuses(editor: Editor, files: list[int]) -> None:
    """Other readers go by the status alone, and must not take a lost or withdrawn row."""
    array, status = editor.commit.arrays["status"], table_at(editor.commit).status[:, None]
    for file in files:
        array.write(file, status[array.rows_of(file)], editor.lock)
