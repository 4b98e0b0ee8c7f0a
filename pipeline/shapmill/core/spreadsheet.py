"""Keeps users' text from being run as a formula when a spreadsheet opens a CSV file."""

import re

# Apostrophes before the sign are matched too, so that `from_text` can always undo `as_text`.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def as_text(cell: str) -> str:
    """`cell`, behind an apostrophe if it starts like a formula. Meant for names, not numbers."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
