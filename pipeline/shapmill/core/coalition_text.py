"""Reads a coalition as users type it: `Labour+Trade`, `{Labour, Trade}`, `baseline` or `all`."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from shapmill.core.errors import InputError, suggest

NO_GROUP = frozenset({"", "baseline", "none", "\u2205"})
EVERY_GROUP = frozenset({"all", "counterfactual"})
SEPARATOR = re.compile(r"[+,;]")


def parse_coalition(text: str, groups: Sequence[str]) -> int:
    """The mask that `text` names. A name may itself hold separators; quotes settle any doubt."""
    spellings, most_pieces = _spellings(tuple(groups))
    if not any("{" in name for name in groups):
        text = unbraced(text)
    word = text.strip().casefold()
    if text.strip() not in spellings and word not in spellings:
        if word in NO_GROUP:
            return 0
        if word in EVERY_GROUP:
            return (1 << len(groups)) - 1
    starts = [0, *(found.end() for found in SEPARATOR.finditer(text)), len(text) + 1]
    readings: dict[int, set[int]] = {0: {0}}  # the masks that the first k pieces can mean
    for stop in range(1, len(starts)):
        for start in range(max(0, stop - most_pieces), stop):
            name = text[starts[start] : starts[stop] - 1].strip()
            bit = spellings.get(name) or spellings.get(name.casefold())
            if bit and start in readings:
                # Two readings are enough to prove an ambiguity.
                longer = [mask | bit for mask in readings[start]][:2]
                readings.setdefault(stop, set()).update(longer)
    if len(starts) - 1 not in readings:
        stuck = max(readings)
        name = text[starts[stuck] : starts[stuck + 1] - 1].strip()
        raise InputError(f"{name!r} is not a group. {suggest(name, groups)}")
    mask, *others = readings[len(starts) - 1]
    if others:
        raise InputError(f"{text!r} can mean more than one coalition. Put each name in quotes.")
    return mask


def unbraced(text: str) -> str:
    """The inside of a set such as `{A, B}`."""
    inside = re.fullmatch(r"\s*\{([^{}]*)\}\s*", text)
    return inside[1] if inside else text


@lru_cache(maxsize=4)
def _spellings(groups: tuple[str, ...]) -> tuple[dict[str, int], int]:
    """Each group's bit under every accepted spelling, and the most pieces that a name has."""
    folded = Counter(name.casefold() for name in groups)
    bits = {name: 1 << index for index, name in enumerate(groups)}
    caseless = {name.casefold(): bit for name, bit in bits.items() if folded[name.casefold()] == 1}
    quoted = {f"{mark}{name}{mark}": bit for name, bit in bits.items() for mark in "'\""}
    most_pieces = max((len(SEPARATOR.split(name)) for name in groups), default=1)
    return caseless | quoted | bits, most_pieces
