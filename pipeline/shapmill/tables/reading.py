"""Reads a table of simulations from a CSV, TSV or xlsx file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from shapmill.core.arrays import Ints
from shapmill.core.errors import InputError, listing
from shapmill.core.masks import MAX_GROUPS, words_from_members
from shapmill.core.outputs import Layout
from shapmill.core.tasks import Failure
from shapmill.tables.annotations import is_reserved, read_annotations
from shapmill.tables.coalition_fields import Membership, named
from shapmill.tables.formats import Grid, read_grids
from shapmill.tables.given_groups import with_groups
from shapmill.tables.inferred_groups import as_exported, inferred
from shapmill.tables.numbers import is_missing, is_number, readings
from shapmill.tables.orientation import either_way
from shapmill.tables.output_fields import aligned, layout_of, unique_names, values_of
from shapmill.tables.sheet import Field
from shapmill.tables.table import REPLICATE_HEADER, FileTable, Parameters

_NO_RESULTS = "No column holds results. Add a column of numbers for each output."


def read_table(
    path: str | PathLike[str],
    groups: Sequence[str] | None = None,
    parameters: Parameters | None = None,
    layout: Layout | None = None,
) -> FileTable:
    """One row for each simulation in the file.

    The groups are `groups`, or those of `parameters`, or else what the table leaves no doubt of.
    With `layout`, that of an existing store, the values come in its columns.
    """
    if parameters and groups and set(groups) != set(parameters.changes):
        raise InputError(f"The study's groups are {listing(map(repr, parameters.changes))}.")
    if parameters:
        groups = groups or list(parameters.changes)
        parameters = replace(
            parameters, changes={name: parameters.changes[name] for name in groups}
        )
    try:
        return _first_table(read_grids(Path(path)), groups, parameters, layout)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _first_table(
    grids: Sequence[Grid],
    groups: Sequence[str] | None,
    parameters: Parameters | None,
    layout: Layout | None,
) -> FileTable:
    """A workbook may have sheets of notes too, but only one of results."""
    tables, errors = {}, []
    for grid in grids:
        try:
            if table := either_way(
                grid, partial(_table, grid.delimiter, groups, parameters, layout)
            ):
                tables[grid.sheet] = table
        except InputError as error:
            where = f"In the sheet {grid.sheet!r}: " if len(grids) > 1 else ""
            errors.append((sum(map(len, grid.rows)), f"{where}{error}"))
    if len(tables) > 1:
        raise InputError(
            f"The sheets {listing(map(repr, tables))} each hold a table. Hide all but one, or save "
            "one on its own."
        )
    if not tables:
        nothing = "It holds no table: a row of column names, and rows of results under it."
        raise InputError(max(errors, default=(0, nothing))[1])
    [table] = tables.values()
    return replace(table, notes=(*table.notes, *(f"Skipped a sheet. {why}" for _, why in errors)))


def _table(
    delimiter: str,
    groups: Sequence[str] | None,
    parameters: Parameters | None,
    layout: Layout | None,
    fields: list[Field],
) -> FileTable:
    notes = []
    # Such as a row of units under the header.
    if len(fields[0].cells) > 1 and not any(is_number(field.cells[0]) for field in fields):
        notes.append(f"Row {fields[0].rows[0]} is left out for holding no numbers.")
        fields = [replace(field, cells=field.cells[1:], rows=field.rows[1:]) for field in fields]
    details, origins = read_annotations([field for field in fields if is_reserved(field.name)])
    if not (fields := [field for field in fields if not is_reserved(field.name)]):
        raise InputError(_NO_RESULTS)
    found, draws, rest = _keys(fields, groups, parameters)
    outputs = [field for field in rest if any(map(is_number, field.cells))]
    names = unique_names(outputs)
    values = values_of(outputs, delimiter) if outputs else np.empty((len(draws), 0))
    ran = np.zeros(len(draws), dtype=bool)
    if outputs:
        rows = zip(*(field.cells for field in outputs), strict=True)
        ran[:] = [not all(map(is_missing, row)) for row in rows]
    for row, detail in enumerate(details.tolist()):
        if isinstance(detail, Failure):
            ran[row] = True
            if not np.isnan(values[row]).all():  # it has since been given results
                details[row] = None
    if not ran.any():
        raise InputError(_NO_RESULTS)
    if not groups:
        notes.append(f"The groups are {listing(found.groups)}.")
    if ignored := [field.label for field in rest if field not in outputs]:
        notes.append(f"Left out for holding no numbers: {listing(ignored)}.")
    return FileTable(
        found.groups,
        words_from_members(found.members[ran]),
        draws[ran],
        layout or layout_of(names),
        aligned(names, values[ran], layout) if layout else values[ran],
        tuple(notes),
        np.array(fields[0].rows)[ran].tolist(),
        details=details[ran] if len(details) else details,
        origins=origins,
    ).merged()


def _keys(
    fields: list[Field], groups: Sequence[str] | None, parameters: Parameters | None
) -> tuple[Membership, Ints, list[Field]]:
    """Each row's coalition and draw, and the columns that are left."""
    found = as_exported(fields)
    taken = [*(groups or ()), *(parameters.baseline if parameters and not found else ())]
    free = [field for field in fields if not found or field not in found.fields]
    replicate = None if not found and REPLICATE_HEADER in taken else named(free, REPLICATE_HEADER)
    draws = _draws(replicate) if replicate else np.zeros(len(fields[0].cells), dtype=np.int64)
    fields = [field for field in fields if field is not replicate]
    idle = parameters.idle if parameters else frozenset()
    if found and groups and not set(groups) - idle <= set(found.groups) <= set(groups):
        raise InputError(f"Its groups are {listing(found.groups)}, not {listing(groups)}.")
    if not found:
        found = with_groups(fields, groups, parameters) if groups else inferred(fields, draws)
    _check_groups(found.groups)
    ordered = found.among(groups or found.groups)
    return ordered, draws, [field for field in fields if field not in found.fields]


def _draws(field: Field) -> Ints:
    draws = {}
    for cell in field.distinct:
        value = min(readings(cell), default=0.5)
        if not (abs(value) < 1 << 53 and value.is_integer()):
            raise InputError(f"{field.where(cell)}, but replicates must be whole numbers.")
        draws[cell] = int(value)
    return np.array([draws[cell] for cell in field.cells], dtype=np.int64)


def _check_groups(groups: Sequence[str]) -> None:
    if len(groups) > MAX_GROUPS:
        raise InputError(f"It has {len(groups):,} groups, and the most is {MAX_GROUPS}.")
    if twice := [name for name, count in Counter(groups).items() if count > 1]:
        raise InputError(f"Two groups are named {twice[0]!r}. Rename one.")
