"""Reads a table upright or, as papers print it, with a column for each experiment."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from shapmill.core.errors import InputError
from shapmill.tables.annotations import is_reserved
from shapmill.tables.formats import Grid
from shapmill.tables.inferred_groups import mostly_switches
from shapmill.tables.numbers import is_number
from shapmill.tables.sheet import Field, fields_of, folded, text_of, transposed
from shapmill.tables.table import FileTable


def either_way(grid: Grid, read: Callable[[list[Field]], FileTable]) -> FileTable | None:
    """The upright reading or, only if that fails, the transposed one. None if there is no table."""
    fields: list[Field] = []
    try:
        return read(fields) if (fields := fields_of(grid)) else None
    except InputError as upright_error:
        is_export = any(is_reserved(field.name) for field in fields)
        if is_export or not (fields := _named_rows(grid)):
            raise
        try:
            table = read(fields)
        except InputError as error:
            if not _looks_transposed(fields):
                raise upright_error from None
            raise InputError(
                "It seems to have a column for each experiment. With rows and columns swapped: "
                + str(error)
            ) from None
    note = "Taking each column to be an experiment."
    return replace(table, notes=(note, *table.notes), line="column")


def _named_rows(grid: Grid) -> list[Field]:
    """The rows as fields, if each starts with a name."""
    try:
        fields = fields_of(transposed(grid))
    except InputError:
        return []
    return [] if any(is_number(field.name) for field in fields) else fields


def _looks_transposed(fields: Sequence[Field]) -> bool:
    """Whether the top row names coalitions, or one of the first rows is of switches."""
    headings = [folded(text_of(cell)) for cell in fields[0].cells if not is_number(cell)]
    has_names = any(name in ("baseline", "{}") or "+" in name for name in headings)
    return has_names or any(len(each.cells) > 3 and mostly_switches(each) for each in fields[:2])
