"""The arrays of a store, and what goes into them.

Sizes depend on the width of a row alone, never on how many rows a run expects.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Bools, Ints
from shapmill.core.digest import digest
from shapmill.core.masks import word_count
from shapmill.core.outputs import Axis, Layout, Output
from shapmill.core.table import Table, are_failures, least_block_width
from shapmill.core.tasks import Diagnostics, Failure, Rows, Status, Tasks
from shapmill.store.manifest import Manifest, outputs_of
from shapmill.store.portable import portable, with_kept_directory
from shapmill.store.shards import STRING, Grid

ROW, OUTPUT = "row", "output"
NAMES = (OUTPUT, "output_utf8")
# A commit writes each array's last file again, and a report opens every file for each block.
_MOST_FILE_ROWS, _MOST_FILE_VALUES = 2**15, 2**19
_LEAST_CHUNK_VALUES = 2**12  # below which calling the codec costs more than its work
_FILE_RECORDS, _MOST_FILE_NAMES = 2**10, 2**18  # a few megabytes of text, like a file of values

# Of the named array: rows and columns.
Read = Callable[[str, Ints | slice, slice], NDArray[Any]]


def key_grids(n_bits: int) -> dict[str, Grid]:
    """The arrays that do not depend on the outputs."""
    words = word_count(n_bits)
    return {
        "mask": Grid("uint64", [ROW, "word"], _MOST_FILE_ROWS, words, words),
        "draw": Grid("int64", [ROW], _MOST_FILE_ROWS),
        "status": Grid("uint8", [ROW], _MOST_FILE_ROWS),
        "seconds": Grid("float64", [ROW], _MOST_FILE_ROWS),
        "failures": Grid(STRING, ["failure"], _FILE_RECORDS),
    }


def output_grids(layout: Layout) -> dict[str, Grid]:
    if not (width := layout.width):
        return {}
    meaning = digest(outputs_of(layout))
    rows = min(max(_MOST_FILE_VALUES >> (width - 1).bit_length(), 1), _MOST_FILE_ROWS)
    chunk_width = min(max(_LEAST_CHUNK_VALUES // rows, least_block_width(width)), width)
    names, longest = min(width, _MOST_FILE_NAMES), max(map(_longest_name, layout.outputs))
    return {
        "values": Grid("float64", [ROW, OUTPUT], rows, width, chunk_width, meaning=meaning),
        OUTPUT: Grid(STRING, [OUTPUT], names, meaning=meaning),
        "output_utf8": Grid("uint8", [OUTPUT, "byte"], names, longest, longest, meaning=meaning),
    }


def _longest_name(output: Output) -> int:
    """In bytes."""

    def longest(axis: Axis) -> Axis:
        labels = axis.labels[-1:] if isinstance(axis.labels, range) else axis.labels
        return Axis(axis.name, [max(map(str, labels), key=lambda text: len(text.encode()))])

    name = next(Output(output.name, tuple(map(longest, output.axes))).cell_names())
    return max(len(name.encode()), 1)


def name_blocks(layout: Layout) -> Iterator[dict[str, NDArray[Any]]]:
    """The columns' names as text, and as bytes for readers that have no type for text."""
    names, longest = layout.column_names(), max(map(_longest_name, layout.outputs), default=1)
    while block := list(islice(names, _MOST_FILE_NAMES)):
        octets = np.array(list(map(str.encode, block)), dtype=f"S{longest}").view(np.uint8)
        yield dict(
            zip(NAMES, (np.array(block, dtype=object), octets.reshape(-1, longest)), strict=True)
        )


def contents(rows: Rows, first_row: int, manifest: Manifest) -> dict[str, NDArray[Any]]:
    """What some rows add to each array that they have something for."""
    records = []
    for row, failure in rows.failures.items():
        said = {key: value for key, value in vars(failure).items() if key != "status"}
        said = portable(said, manifest.simulator) | {"parameters": failure.parameters}
        records.append({"row": first_row + row} | said)
    alike = defaultdict(list)  # one warning may come from every row
    for row, diagnostics in rows.diagnostics.items():
        alike[diagnostics].append(first_row + row)
    for diagnostics, numbers in alike.items():
        said = {"warnings": diagnostics.warnings, "texts": dict(diagnostics.texts)}
        records.append({"rows": numbers} | portable(said, manifest.simulator))
    found: dict[str, NDArray[Any]] = {
        "mask": rows.tasks.masks,
        "draw": rows.tasks.draws,
        "status": rows.status,
        "seconds": rows.seconds,
        "values": rows.values,
        "failures": np.array(list(map(json.dumps, records)), dtype=object),
    }
    return {name: data for name, data in found.items() if data.size}


def table_of(manifest: Manifest, read: Read, lost: Bools) -> Table:
    """`lost` rows count as never run."""
    whole = slice(None), slice(None)
    status, seconds, draws, texts = (
        read(name, *whole)[:, 0] for name in ("status", "seconds", "draw", "failures")
    )
    status[manifest.verification.are_withdrawn(len(status))] = Status.WITHDRAWN
    status[lost] = Status.LOST
    records = list(map(json.loads, filter(None, texts.tolist())))
    return Table(
        tasks=Tasks(read("mask", *whole), draws),
        status=status,
        seconds=seconds,
        layout=manifest.layout,
        read=lambda rows, columns: read("values", rows, columns),
        failures=_failures(records, status, manifest),
        diagnostics=_diagnostics(records),
        has_imports=bool((np.isnan(seconds) & (status == Status.DONE)).any()),
    )


def _failures(
    records: list[dict[str, Any]], status: NDArray[np.uint8], manifest: Manifest
) -> dict[int, Failure]:
    failures = {
        row: Failure(Status(status[row]), "The details were lost with a damaged file.")
        for row in np.flatnonzero(are_failures(status)).tolist()
    }
    for record in records:
        if (row := record.pop("row", None)) in failures:
            record["message"] = with_kept_directory(record["message"], manifest.simulator)
            failures[row] = Failure(failures[row].status, **record)
    return failures


def _diagnostics(records: list[dict[str, Any]]) -> dict[int, Diagnostics]:
    found: dict[int, Diagnostics] = {}
    for record in records:
        if "rows" in record:
            said = Diagnostics(tuple(record["warnings"]), tuple(record["texts"].items()))
            found |= dict.fromkeys(record["rows"], said)
    return found
