"""Refusing changes to a table that their author may have meant otherwise than they are applied."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from shapmill.core.errors import InputError, listing, suggest
from shapmill.core.mixer import Parameters
from shapmill.problems.parameters import (
    ABSENT,
    REMOVAL,
    Path,
    changed_keys,
    dotted,
    find_path,
    is_removal,
    merged,
    path_to_set,
    value_at,
)

_NEAR = 0.75  # how alike two keys are when one is likely a typo of the other
_LONGEST_VALUE = 200
_MOST_KEYS = 40


def check_changes(
    baseline: Parameters, changes: Mapping[str, Any], where: str, is_draw: bool = False
) -> None:
    """A draw names only what is there, and may equal its point estimate by chance."""
    for name, new in changes.items():
        path = (find_path if is_draw else path_to_set)(name, baseline, where)
        old = value_at(baseline, path)
        if len(path) == 1 and is_removal(old, new):
            raise InputError(
                f"{where} removes {name!r}, but only a key of a table can be removed. Give it a "
                "value that turns it off."
            )
        if old is ABSENT and not is_removal(old, new):
            _check_addition(path, value_at(baseline, path[:-1]), where)
        _check_value(old, new, path, baseline, where, is_draw)


def _check_addition(path: Path, table: Parameters, where: str) -> None:
    _check_spelling(path, table, where)
    if not all(isinstance(key, str) for key in table):
        raise InputError(
            f"{where} adds {dotted(path)!r}, but a dotted name cannot add to a table whose keys "
            f"are not text. {_way_to_add(path)}"
        )


def _check_value(
    old: Any, new: Any, path: Path, baseline: Parameters, where: str, is_draw: bool
) -> None:
    if is_removal(old, new):
        if old is ABSENT:
            keys = list(map(str, value_at(baseline, path[:-1])))
            raise InputError(
                f"{where} removes {dotted(path)!r}, which is not in the baseline. "
                + (suggest(str(path[-1]), keys) if keys else "Leave it out.")
            )
        return
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return
    for key, value in new.items():
        _check_value(old.get(key, ABSENT), value, (*path, key), baseline, where, is_draw)
    if not (omitted := [key for key in old if key not in new]):
        return
    for key in (added := [key for key in new if key not in old]):
        _check_spelling((*path, key), omitted, where)
    restated = [key for key in new if key in old and not _changes(old[key], new[key])]
    if added:
        raise _ambiguous(old, new, path, f"{where} adds {_keys(added)} to")
    if restated and not is_draw:
        raise _ambiguous(old, new, path, f"{where} repeats the value of {_keys(restated)} in")
    if not new:
        raise _ambiguous(old, new, path, f"{where} lists nothing in")


def _changes(old: Any, new: Any) -> bool:
    return is_removal(old, new) or any(changed_keys(old, merged(old, new), ("",)))


def _check_spelling(path: Path, keys: Iterable[Any], where: str) -> None:
    known = {str(key).casefold(): str(key) for key in keys}
    if near := get_close_matches(str(path[-1]).casefold(), known, n=1, cutoff=_NEAR):
        raise InputError(
            f"{where} names {dotted(path)!r}, which is not in the baseline. "
            f"Did you mean {known[near[0]]!r}? {_way_to_add(path)}"
        )


def _way_to_add(path: Path) -> str:
    return f"If it is a new key, list it with every other key of {dotted(path[:-1])!r}."


def _ambiguous(old: Parameters, new: Parameters, path: Path, opening: str) -> InputError:
    omitted = {key: REMOVAL for key in old if key not in new}
    changes = {key: new[key] for key in new if key not in old or _changes(old[key], new[key])}
    if all(isinstance(key, str) for key in old | new):
        keeping = [_entry(dotted((*path, key)), value) for key, value in changes.items()]
    else:
        keeping = [_entry(dotted(path), old | new)]
    how = "write exactly:" if changes else f"leave out {dotted(path)!r}."
    return InputError(
        f"{opening} the table {dotted(path)!r} and omits {_keys(omitted)}, so it may be meant as "
        f"the changes or as the whole table.\nTo keep what it omits, {how}"
        + "".join(f"\n  {line}" for line in keeping if changes)
        + f"\nTo remove what it omits, write:\n  {_entry(dotted(path), new | omitted)}"
    )


def _keys(keys: Iterable[Any]) -> str:
    return listing(map(repr, keys))


def _entry(key: Any, value: Any) -> str:
    """As a study file spells it. What is too long to paste is left for the author to fill in."""
    name = str(key) if re.fullmatch(r"[\w-]+", str(key), re.ASCII) else _toml(str(key))
    return f"{name} = {_toml(value)}"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_entries(value))} }}"
    if isinstance(value, list | tuple):
        text = f"[{', '.join(map(_toml, value))}]"
    elif hasattr(value, "tolist"):
        text = _toml(value.tolist())
    else:
        text = (
            json.dumps(value, ensure_ascii=False) if isinstance(value, bool | str) else str(value)
        )
    return text if len(text) <= _LONGEST_VALUE else "..."


def _entries(table: Parameters) -> Iterator[str]:
    for position, (key, value) in enumerate(table.items()):
        if position == _MOST_KEYS:
            yield "..."
            return
        yield _entry(key, value)
