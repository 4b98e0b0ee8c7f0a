"""Outputs as rows of text: names above their values, names beside them, or numbers alone."""

import csv
import re
from collections import Counter
from typing import Any, NamedTuple

from shapmill.core.units import counted
from shapmill.simulators.command.numerals import number, numeral
from shapmill.simulators.returns import BadOutputError

_DELIMITERS = ";\t,="  # failing these, spaces
# Not names: Fortran's overflow, a spreadsheet's error, 1,234 and a complex number.
_SPOILT_NUMBER = re.compile(r"\*+|#\S+[!?]|[-+]?[\d.,]+|[-+.\deE ]*\d ?(i|j|im)")
# Nor is a value text if it starts as a number does, unless it is a date or a time.
_MEANT_AS_NUMBER = re.compile(r"\W*(\d|(nan|inf)[-+(])|(np\.\w+|array|tensor)\(", re.IGNORECASE)
_CLOCK = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?|\d\d?:\d\d:[\d.]+")
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")


class _Row(NamedTuple):
    line: int
    cells: list[str]
    text: str


def parse_csv(text: str) -> Any:
    rows = _rows(text)
    filled = [row for row in rows if any(row.cells)]
    if not filled:
        raise BadOutputError("It is empty.")
    first, *rest = filled
    if _is_header(first, rest):
        return _under_header(first, _body(first, [row for row in rows if row.line > first.line]))
    if _starts_with_names(filled):
        return _beside_names(filled)
    table = [_numbers(row, row.cells) for row in filled]
    _check_lengths(filled, len(first.cells))
    return table


def _rows(text: str) -> list[_Row]:
    numbered = enumerate(text.removesuffix("\n").split("\n"), start=1)
    lines = {n: line.strip(" ") for n, line in numbered if not re.match(r"\s*[#%]\s", line)}
    delimiter = _delimiter([_QUOTED.sub("", line) for line in lines.values() if line])
    rows = []
    for position, line in lines.items():
        try:
            [cells] = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        except csv.Error as error:
            raise BadOutputError(f"Line {position} is not valid CSV: {error}.") from None
        cells = [cell.strip() for cell in cells] or [""]
        if delimiter == ";":
            cells = [c.replace(",", ".") if _DECIMAL_COMMA.fullmatch(c) else c for c in cells]
        rows.append(_Row(position, cells, line))
    _drop_last_delimiters([row.cells for row in rows if any(row.cells)])
    return rows


def _delimiter(lines: list[str]) -> str:
    for each in _DELIMITERS:
        if 2 * sum(each in line for line in lines) >= len(lines):
            return each
    return " " if 2 * sum(" " in line for line in lines) > len(lines) else "\t"


def _drop_last_delimiters(table: list[list[str]]) -> None:
    """A loop prints one after each value. But `gini,` is a name and an undefined value."""
    while table and not any(cells[-1] for cells in table):
        if all(len(cells) == 2 and number(cells[0]) is None for cells in table):
            return
        for cells in table:
            cells.pop()


def _is_header(first: _Row, rest: list[_Row]) -> bool:
    cells = first.cells[1:] or first.cells
    if any(numeral(cell) is not None or _SPOILT_NUMBER.fullmatch(cell) for cell in cells):
        return False
    if all(number(cell) is not None for cell in cells):
        # Above a row of numbers, `gdp,inf` is a header. Above `gini,0.4` it is a name and a value.
        has_name = number(first.cells[0]) is None
        return has_name and bool(rest) and number(rest[0].cells[0]) is not None
    return True


def _body(header: _Row, below: list[_Row]) -> list[_Row]:
    """pandas and Stata leave undefined values empty, so an empty row above others counts."""
    filled = [row for row in below if any(row.cells)]
    if _starts_with_names(filled):
        return filled
    rows = [row for row in below if row.text or len(header.cells) == 1]
    return [row for row in rows if row.line <= filled[-1].line] if filled else rows[:1]


def _starts_with_names(rows: list[_Row]) -> bool:
    firsts = (row.cells[0] for row in rows)
    return any(number(cell) is None and not _SPOILT_NUMBER.fullmatch(cell) for cell in firsts)


def _under_header(header: _Row, body: list[_Row]) -> dict[str, Any]:
    if not body:
        raise BadOutputError(f"Line {header.line}, {' '.join(header.cells)!r:.60}, has no numbers.")
    names = header.cells
    if body[0].text.startswith('"') and len(body[0].cells) == len(names) + 1:
        names = ["", *names]  # R's write.table puts nothing above its row names
    _check_lengths(body, len(names))
    if not names[0] and all(row.cells[0].isdecimal() for row in body):  # R and pandas count rows
        names, body = names[1:], [row._replace(cells=row.cells[1:]) for row in body]
    has_labels = len(names) > 1 and (not names[0] or _starts_with_names(body))
    if has_labels and len(names) == 2:
        return _beside_names(body)
    has_labels &= len(body) > 1 or not names[0]  # in a lone row, text is an entry of its own
    start = int(has_labels)
    check_names(names[start:])
    if len(body) == 1:
        entries = zip(names[start:], body[0].cells[start:], strict=True)
        return {name: _entry(body[0], [cell]) for name, cell in entries}
    table = [_numbers(row, row.cells[start:]) for row in body]
    columns = dict(zip(names[start:], map(list, zip(*table, strict=True)), strict=True))
    if not has_labels:
        return columns
    import pandas as pd

    index = pd.Index([row.cells[0] for row in body], name=names[0] or "row")
    return {name: pd.Series(column, index) for name, column in columns.items()}


def _beside_names(rows: list[_Row]) -> dict[str, Any]:
    for row in rows:
        if len(row.cells) < 2 or numeral(row.cells[0]) is not None:
            raise BadOutputError(
                f"Line {row.line}, {' '.join(row.cells)!r:.60}, is not a name and a value."
            )
    check_names([row.cells[0] for row in rows])
    return {row.cells[0]: _entry(row, row.cells[1:]) for row in rows}


def _entry(row: _Row, cells: list[str]) -> str | list[float]:
    return cells[0] if is_text(cells[0]) and not any(cells[1:]) else _numbers(row, cells)


def is_text(cell: str) -> bool:
    """Whether a value is neither a number nor an attempt at one."""
    is_spoilt = _SPOILT_NUMBER.fullmatch(cell) or _MEANT_AS_NUMBER.match(cell)
    return number(cell) is None and (not is_spoilt or bool(_CLOCK.fullmatch(cell)))


def _numbers(row: _Row, cells: list[str]) -> list[float]:
    values = []
    for cell in cells:
        if (value := number(cell)) is None:
            hint = " Widen the Fortran format, or use g0." if set(cell) == {"*"} else ""
            raise BadOutputError(f"Line {row.line} has {cell!r:.60}, which is not a number.{hint}")
        values.append(value)
    return values


def _check_lengths(rows: list[_Row], length: int) -> None:
    for row in rows:
        if len(row.cells) != length:
            fields = counted(len(row.cells), "field")
            raise BadOutputError(f"Line {row.line} has {fields}, where the first has {length}.")


def check_names(names: list[str]) -> None:
    [(name, count)] = Counter(names).most_common(1)
    if count > 1 or "" in names:
        fault = "has a value without a name" if "" in names else f"names {name!r} twice"
        raise BadOutputError(f"It {fault}. Give each output a name of its own.")
