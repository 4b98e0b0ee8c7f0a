"""Finds the table in a grid of cells, among titles, blank lines and footnotes."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, zip_longest

from shapmill.core.errors import InputError
from shapmill.tables.formats import Cell, Grid
from shapmill.tables.numbers import is_number

_LEADING_ROWS = 100


@dataclass(frozen=True, eq=False)
class Field:
    """A column of the file."""

    name: str
    position: int  # from 1
    cells: Sequence[Cell]
    rows: Sequence[int]  # each cell's row number, from 1

    @cached_property
    def distinct(self) -> list[Cell]:
        return list(dict.fromkeys(self.cells))

    @property
    def label(self) -> str:
        return f"column {self.name!r}" if self.name else f"column {self.position}"

    def where(self, cell: Cell) -> str:
        """The start of a message about the first cell that holds this."""
        holds = "is empty" if cell == "" else f"holds {text_of(cell)!r}"
        return f"Row {self.rows[self.cells.index(cell)]}, {self.label} {holds}"


def text_of(cell: Cell) -> str:
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")


def folded(name: str) -> str:
    """The same for two names that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def fields_of(grid: Grid, least_width: int = 2) -> list[Field]:
    """The columns under the header; none if the grid holds no table.

    A row with no number and fewer cells than `least_width` is a title or a note.
    """
    numbered = _table_rows(grid, least_width)
    if not numbered:
        return []
    header_row, header = numbered[0]
    if all(is_number(cell) for cell in header if cell != ""):
        raise InputError(f"Row {header_row} holds only numbers. Put the columns' names above it.")
    body = [(number, cells) for number, cells in numbered[1:] if cells != header]
    numbers = [number for number, _ in body]
    columns = zip_longest(header, *(cells for _, cells in body), fillvalue="")
    fields = (
        Field(text_of(name), position, cells, numbers)
        for position, (name, *cells) in enumerate(columns, start=1)
        if cells and (name != "" or any(cell != "" for cell in cells))
    )
    return [field for field in fields if not _is_row_count(field)]


def transposed(grid: Grid) -> Grid:
    """The table's columns of numbers as rows, under its first column of text as their header."""
    rows = [cells for _, cells in _table_rows(grid, least_width=2)]
    columns = list(zip_longest(*rows, fillvalue=""))
    texts = [each for each in columns if not any(map(is_number, each[1:]))]
    labels = next((each for each in texts if _filled(each[1:])), None)
    if labels is None:
        return replace(grid, rows=[])
    # A row with neither a label nor a number holds units, or standard errors in brackets.
    kept = [not at or labels[at] != "" or any(map(is_number, row)) for at, row in enumerate(rows)]
    # Columns of remarks become blank rows, so that messages count as the file does.
    body = [() if each in texts else each for each in columns if each is not labels]
    return replace(grid, rows=[list(compress(each, kept)) for each in (labels, *body)])


def _table_rows(grid: Grid, least_width: int) -> list[tuple[int, list[Cell]]]:
    """The header and the rows under it, each with its number."""
    stripped = ([c.strip() if isinstance(c, str) else c for c in row] for row in grid.rows)
    numbered = [
        (number, cells)
        for number, cells in enumerate(stripped, start=1)
        if _filled(cells) >= least_width or any(map(is_number, cells))
    ]
    if len(numbered) < 2:
        return []
    return numbered[_header_index([cells for _, cells in numbered[:_LEADING_ROWS]]) :]


def _is_row_count(field: Field) -> bool:
    """The unnamed first column that pandas and R write."""
    whole = (isinstance(cell, float) or cell.isdigit() for cell in field.cells)
    return field.position == 1 and field.name in ("", "Unnamed: 0") and all(whole)


def _filled(cells: Sequence[Cell]) -> int:
    return len(cells) - cells.count("")


def _header_index(rows: Sequence[Sequence[Cell]]) -> int:
    """The first row that spans the table. One blank is allowed, as above a column of row names."""
    widths = Counter(map(_filled, rows))
    usual = max(widths, key=lambda width: (widths[width], width))
    start = next(index for index, row in enumerate(rows) if _filled(row) >= usual - 1)
    # In a narrow table, a line such as "Exported:, 2024" is about as wide as the header.
    while (
        start + 2 < len(rows)
        and _filled(rows[start + 1]) > _filled(rows[start])
        and not any(map(is_number, rows[start + 1]))
    ):
        start += 1
    return start
