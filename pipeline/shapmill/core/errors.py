"""Errors meant for users: each is a sentence that names the culprit and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class ShapmillError(Exception):
    """The root of every error that shapmill raises on purpose."""


class InputError(ShapmillError, ValueError):
    """A study, store, table or argument cannot be used as given."""


class RunError(ShapmillError):
    """A run cannot go on. What had finished is stored."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists a few when none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[near[0]]!r}?"
    return f"Choose from {listing(map(repr, by_folded.values()))}."


def listing(items: Iterable[str], most: int = 12) -> str:
    """Items joined by commas, cut short so that a message stays readable."""
    every = list(items)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest
