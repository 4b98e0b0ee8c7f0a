"""How wide LaTeX sets a table, in points: a close upper bound for an article's \\small."""

import re
import string
import textwrap
import unicodedata

from shapmill.reports.latex_names import escape
from shapmill.reports.layout import Ruler

TEXT_WIDTH = 345.0
QUAD = 9.25
_DIGIT, _WIDEST, _CODE_POINT = 4.65, 9.6, 45.0
_WIDEST_LINE, _LETTERS_A_LINE = 60.0, 11
_CLASSES = {
    string.ascii_lowercase: 5.15,
    string.ascii_uppercase + "%&#@+<=>_": 7.7,
    string.digits + "acegosz": _DIGIT,
    "frtI()-": 3.65,
    "ijl .,:;'[]!": 3.1,
    "mw": 7.7,
    "MW": _WIDEST,
}
_WIDTHS = {character: width for each, width in _CLASSES.items() for character in each}


def text_width(text: str) -> float:
    letters = (c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))
    return sum(_WIDTHS.get(c) or (_CODE_POINT if "U+" in escape(c) else _WIDEST) for c in letters)


def number_width(cell: str) -> float:
    """In maths, where a hyphen is a minus sign and `e` a power of ten."""
    return text_width(re.sub(r"(?<=\d)e", "+10", cell).replace("-", "+"))


def heading_lines(heading: str) -> list[str]:
    """A column's heading, broken into lines if it is much wider than any number."""
    if text_width(heading) <= _WIDEST_LINE:
        return [heading]
    return textwrap.wrap(heading, _LETTERS_A_LINE, break_long_words=False) or [heading]


def heading_width(heading: str) -> float:
    return max(map(text_width, heading_lines(heading)))


POINTS = Ruler(text_width, heading_width, number_width, gap=12.0)
