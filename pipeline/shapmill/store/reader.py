"""Reading a store, at rest or while another process writes to it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Floats
from shapmill.core.table import Table, are_failures
from shapmill.core.tasks import Diagnostics, Failure, Status, Tasks
from shapmill.store.arrays import StoredArray
from shapmill.store.files import read_group, require_store
from shapmill.store.manifest import Manifest, read_manifest

_MOST_VALUES_HELD = 2**24


@dataclass(frozen=True)
class Snapshot:
    """A store as of one commit."""

    manifest: Manifest
    table: Table
    arrays: dict[str, StoredArray]
    damage: dict[str, list[slice]]  # rows spoilt, by array


def read_store(path: Path) -> Snapshot:
    require_store(path)
    # The writer updates the manifest before it commits, so read them the other way round.
    root, listed = read_group(path, "")
    manifest = read_manifest(path, root)
    arrays = {name: StoredArray(path, name, metadata) for name, metadata in listed.items()}
    damage: dict[str, list[slice]] = {}

    def read(name: str, *columns: slice) -> NDArray[Any]:
        data, spoilt = arrays[name].read(*columns)
        if spoilt:
            damage.setdefault(name, []).extend(spoilt)
        return data

    status, tasks = read("status"), Tasks(read("mask"), read("draw"))
    values = arrays.get("values")
    held: Floats | None = None
    if values is not None and np.prod(values.shape) <= _MOST_VALUES_HELD:
        held = read("values")
    elif values is not None:
        for start in range(0, values.shape[1], values.chunks[1]):
            read("values", slice(start, start + values.chunks[1]))
    for spoilt in damage.values():
        for rows in spoilt:
            status[rows] = Status.LOST
    if "output" in arrays:
        read("output")

    manifest.verification.mark_withdrawn(status)
    seconds = read("seconds")
    records = list(map(json.loads, filter(None, read("failures").tolist())))
    table = Table(
        tasks=tasks,
        status=status,
        seconds=seconds,
        layout=manifest.layout,
        read=lambda rows, at: read("values", at)[rows] if held is None else held[rows, at],
        failures=_failures(records, status),
        diagnostics=_diagnostics(records),
        has_imports=bool((np.isnan(seconds) & (status == Status.DONE)).any()),
    )
    return Snapshot(manifest, table, arrays, damage)


def _failures(records: list[dict[str, Any]], status: NDArray[np.uint8]) -> dict[int, Failure]:
    failures = {
        row: Failure(Status(status[row]), "The details were lost with a damaged chunk.")
        for row in np.flatnonzero(are_failures(status)).tolist()
    }
    for record in records:
        if (row := record.pop("row", None)) in failures:
            failures[row] = Failure(failures[row].status, **record)
    return failures


def _diagnostics(records: list[dict[str, Any]]) -> dict[int, Diagnostics]:
    found: dict[int, Diagnostics] = {}
    for record in records:
        if "rows" in record:
            said = Diagnostics(tuple(record["warnings"]), tuple(record["texts"].items()))
            found |= dict.fromkeys(record["rows"], said)
    return found
