"""Rows of cells to and from CSV, TSV and xlsx files."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from shapmill.core.errors import InputError
from shapmill.core.spreadsheet import as_text, from_text

Cell = str | float  # a blank is ""; only a workbook's numbers arrive as numbers

DELIMITERS = "\t;|,"  # a comma comes last, because it is also a decimal mark
WORKBOOKS = (".xlsx", ".xlsm")
WORKBOOK_ROWS, WORKBOOK_COLUMNS = 1 << 20, 1 << 14
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".dta", ".mat", ".rds", ".parquet")
_SAMPLE_ROWS = 200
_NUMERAL = re.compile(r"\W*\d[\W\deE]*")


@dataclass(frozen=True, eq=False)
class Grid:
    rows: Sequence[Sequence[Cell]]
    delimiter: str = ""
    sheet: str = ""

    @property
    def width(self) -> int:
        """The most cells that are filled in a row, and at least 1."""
        return max([1, *(len(row) - row.count("") for row in self.rows)])


def read_grids(path: Path) -> list[Grid]:
    """One grid for a text file, and one for each visible sheet of a workbook."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{suffix} files are not read. Save it as .xlsx or as CSV UTF-8.")
    try:
        return _read_workbook(path) if suffix in WORKBOOKS else [_read_text(path)]
    except OSError as error:
        raise InputError(f"It cannot be opened: {error.strerror or error}.") from None


def _read_text(path: Path) -> Grid:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError("It is not UTF-8 text. Save it as CSV UTF-8 or as .xlsx.")

    def split(delimiter: str) -> Iterable[list[str]]:
        return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)

    def sample(delimiter: str) -> Iterator[list[str]]:
        with suppress(csv.Error):  # under the wrong one, a long row is one overlong cell
            yield from islice(split(delimiter), _SAMPLE_ROWS)

    try:
        counts = _rows_split({each: list(sample(each)) for each in DELIMITERS})
        # The first that splits most rows: a title or a footnote may hold any of them.
        delimiter = next(each for each in counts if counts[each] >= 0.6 * max(counts.values()))
        rows = list(split(delimiter))
    except csv.Error as error:
        raise InputError(f"It is not valid CSV ({error}). Look for an unclosed quote.") from None
    if "'" in text:
        rows = [[from_text(cell) if "'" in cell else cell for cell in row] for row in rows]
    return Grid(rows, delimiter)


def _rows_split(samples: dict[str, list[list[str]]]) -> dict[str, int]:
    """For each delimiter, how many rows it splits; those with a number, to tell it from `A;B`."""
    split = {each: [row for row in rows if len(row) > 1] for each, rows in samples.items()}
    numeric = {
        each: sum(any(map(_NUMERAL.fullmatch, row)) for row in rows) for each, rows in split.items()
    }
    return numeric if any(numeric.values()) else {each: len(rows) for each, rows in split.items()}


def _read_workbook(path: Path) -> list[Grid]:
    from openpyxl import load_workbook

    content = io.BytesIO(path.read_bytes())
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            books = [load_workbook(content, read_only=True, data_only=how) for how in (True, False)]
            return [
                Grid(_sheet_rows(shown, typed), sheet=shown.title)
                for shown, typed in zip(*(book.worksheets for book in books), strict=True)
                if shown.sheet_state == "visible"
            ]
    except (BadZipFile, KeyError, ParseError):
        raise InputError("It is not an xlsx workbook, or is damaged. Save it again.") from None


def _sheet_rows(shown: Any, typed: Any) -> list[list[Cell]]:
    for sheet in (shown, typed):
        sheet.reset_dimensions()  # some programs record them wrongly
    rows = []
    for results, entries in zip(shown.iter_rows(), typed.iter_rows(), strict=True):
        for result, entry in zip(results, entries, strict=True):
            if entry.data_type == "f" and result.value is None and result.data_type == "n":
                raise InputError(
                    f"The formula in {entry.coordinate} has no saved result. Open the workbook "
                    "in a spreadsheet program and save it again."
                )
        rows.append([_workbook_cell(result.value) for result in results])
    return rows


def _workbook_cell(value: object) -> Cell:
    if isinstance(value, int | float):
        return float(value)
    return "" if value is None else str(value)


def write_text(path: Path, rows: Iterable[Sequence[Cell]], delimiter: str) -> None:
    # The byte order mark is what makes Excel read the file as UTF-8; plain ASCII needs none.
    rows = iter(rows)
    header = next(rows)
    encoding = "utf-8" if str(header).isascii() else "utf-8-sig"
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        for part in ([header], rows):
            # Most cells are the groups' zeros and ones, which are not worth a call.
            writer.writerows([c if type(c) is int else _text_cell(c) for c in row] for row in part)


def _text_cell(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return as_text(cell)
    return cell if cell == cell else "NaN"


def write_workbook(path: Path, rows: Iterable[Sequence[Cell]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("simulations")
    sheet.freeze_panes = "A2"

    def typed(value: Cell) -> Any:
        # Left to itself, openpyxl takes "=x" for a formula and cuts numbers to 16 digits.
        is_number = not isinstance(value, str) and value - value == 0
        cell = WriteOnlyCell(sheet, value if isinstance(value, str) else str(_text_cell(value)))
        cell.data_type = "n" if is_number else "s"
        return cell

    for row in rows:
        sheet.append([None if cell == "" else typed(cell) for cell in row])
    book.save(path)
