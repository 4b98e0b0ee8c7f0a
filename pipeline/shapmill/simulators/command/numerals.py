"""Numbers as programs print them."""

import math
import re

# Fortran writes 1.0D+00, and drops the letter from an exponent of three digits: 1.0-100.
_NUMERAL = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))(?:[edq]([-+]?\d+)|(?<=\.\d|\d\d)([-+]\d{3}))?")
_UNDEFINED = {"", ".", "na", "n/a", "#n/a", "nan", "null", "none", "missing", "nothing"}
_WORDS = {"inf": math.inf, "infinity": math.inf, "true": 1.0, "false": 0.0}
_WORDS |= dict.fromkeys(_UNDEFINED, math.nan)


def numeral(text: str) -> float | None:
    """The value of text that is written with digits."""
    parts = _NUMERAL.fullmatch(text.strip().lower())
    if not parts or (parts[3] and "." not in parts[1]):
        return None
    return float(f"{parts[1]}e{parts[2] or parts[3] or 0}")


def number(text: str) -> float | None:
    """The same, or the value of a word such as NA or -Inf."""
    if (value := numeral(text)) is not None:
        return value
    word = text.strip().lower()
    if word[:1] in ("-", "+") and word[1:].startswith(("inf", "nan")) and word[1:] in _WORDS:
        return _WORDS[word[1:]] * (-1 if word[0] == "-" else 1)
    return _WORDS.get(word)
