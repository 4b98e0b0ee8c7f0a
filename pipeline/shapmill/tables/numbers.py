"""Numbers as people and spreadsheets write them."""

import math
import re
from contextlib import suppress

from shapmill.tables.formats import Cell

# NaN is not among these: it says that the simulation ran, and that the output is undefined.
MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "null", "none", "missing", ".", ".."})
MISSING |= {"-", "--", "\u2013", "\u2014", "?", "\\n"}
SWITCHES = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "on": 1.0, "off": 0.0}

_CURRENCY = r"[$\u20ac\u00a3\u00a5]"


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{other}\s'\u2019]\d{{3}})+"
    return re.compile(
        rf"(?P<sign>[-+]?)\s*(?:{_CURRENCY}\s*)?(?P<inner>-?)(?=[{mark}]?\d)"
        rf"(?P<whole>{grouped}|\d*)(?:[{mark}](?P<fraction>\d*))?"
        rf"(?:[eEdD](?P<exponent>[-+]?\d{{1,3}}))?\s*(?:(?P<percent>%)|{_CURRENCY})?"
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_missing(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.casefold() in MISSING


def is_number(cell: Cell) -> bool:
    return not is_missing(cell) and bool(readings(cell))


def readings(cell: Cell) -> set[float]:
    """What the cell can mean, under either decimal mark."""
    return {value for mark in _PATTERNS if (value := number(cell, mark)) is not None}


def number(cell: Cell, mark: str) -> float | None:
    """The cell's value if the decimal mark is `mark`: NaN if missing, None if it is no number."""
    if not isinstance(cell, str):
        return cell
    if "_" not in cell and (mark == "." or "." not in cell):
        with suppress(ValueError):
            return float(cell)
    if is_missing(cell):
        return math.nan
    return SWITCHES.get(cell.casefold(), _formatted(cell, mark))


def _formatted(text: str, mark: str) -> float | None:
    text = text.removeprefix("'").replace("\u2212", "-").replace("\u2013", "-")
    if not (parts := _PATTERNS[mark].fullmatch(text)):
        return None
    digits = re.sub(r"\D", "", parts["whole"])
    exponent = int(parts["exponent"] or 0) - 2 * bool(parts["percent"])
    size = float(f"0{digits}.{parts['fraction'] or 0}e{exponent}")
    return -size if "-" in parts["sign"] + parts["inner"] else size
