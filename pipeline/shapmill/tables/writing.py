"""Writes a table of simulations that reads back bit for bit."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from shapmill.core.arrays import Floats
from shapmill.core.errors import InputError
from shapmill.core.masks import coalition_name, ints_from_words, members_from_words
from shapmill.tables import formats
from shapmill.tables.annotations import annotation_columns, is_reserved
from shapmill.tables.formats import WORKBOOK_COLUMNS, WORKBOOK_ROWS, Cell
from shapmill.tables.sheet import folded
from shapmill.tables.table import COALITION_HEADER, REPLICATE_HEADER, FileTable

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def write_table(path: str | os.PathLike[str], table: FileTable, values: Iterable[Floats]) -> None:
    """A 0/1 column for each group, the coalition's name, any replicate, the outputs and notes.

    The `values` come a row at a time, since all of them may not fit in memory.
    """
    path, outputs = Path(path), list(table.layout.column_names())
    suffix = path.suffix.lower()
    if suffix not in (*_DELIMITERS, ".xlsx"):
        raise InputError(f"{path} must end in .csv, .tsv or .xlsx.")
    # An output of that name would otherwise be read as the replicate.
    replicated = bool(table.draws.any()) or REPLICATE_HEADER in map(folded, outputs)
    header = [*table.groups, COALITION_HEADER, *[REPLICATE_HEADER] * replicated, *outputs]
    if taken := next(filter(is_reserved, header), None):
        raise InputError(
            f"An export keeps the name {taken!r} for itself. Rename that in the study."
        )
    annotations = annotation_columns(table)
    header += annotations
    rows = _rows(header, table, values, replicated, list(annotations.values()))
    draft = path.with_name(f".{path.name}.{os.getpid()}")  # so that no half table is left behind
    try:
        draft.touch()
        if suffix == ".xlsx":
            _check_fits_workbook(header, len(table))
            formats.write_workbook(draft, rows)
        else:
            formats.write_text(draft, rows, _DELIMITERS[suffix])
        draft.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from None
    finally:
        if draft.exists():
            draft.unlink()


def _rows(
    header: Sequence[str],
    table: FileTable,
    values: Iterable[Floats],
    replicated: bool,
    annotations: list[Sequence[str]],
) -> Iterator[Sequence[Cell]]:
    yield header
    members = members_from_words(table.masks, len(table.groups)).view("u1")
    for row, (mask, levels, *said) in enumerate(
        zip(ints_from_words(table.masks), values, *annotations, strict=True)
    ):
        yield [
            *members[row].tolist(),
            coalition_name(mask, table.groups),
            *[int(table.draws[row])] * replicated,
            *levels.tolist(),
            *said,
        ]


def _check_fits_workbook(header: Sequence[str], n_rows: int) -> None:
    if n_rows >= WORKBOOK_ROWS or len(header) > WORKBOOK_COLUMNS:
        raise InputError(
            f"{n_rows:,} rows of {len(header):,} columns do not fit in a workbook. Export to .csv."
        )
    if odd := next(filter(_CONTROL.search, header), None):
        raise InputError(f"A workbook cannot hold the name {odd!r}. Export to .csv.")
