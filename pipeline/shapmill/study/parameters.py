"""Parameter sets, whose tables may nest. A path is the keys that lead to one value."""

import reprlib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from shapmill.core.encoding import same
from shapmill.core.errors import InputError, suggest
from shapmill.core.mixer import Parameters

Path = tuple[str, ...]
ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "nothing"})()


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def value_at(parameters: Parameters, path: Path) -> Any:
    value: Any = parameters
    for key in path:
        value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def with_value(parameters: Parameters, path: Path, value: Any) -> Parameters:
    """A copy with one value replaced, which shares all that it can."""
    key, *rest = path
    return parameters | {key: with_value(parameters[key], tuple(rest), value) if rest else value}


def all_paths(parameters: Parameters, prefix: Path = ()) -> Iterator[Path]:
    for key, value in parameters.items():
        yield (*prefix, key)
        if isinstance(value, dict):
            yield from all_paths(value, (*prefix, key))


def find_path(name: str, baseline: Parameters, where: str) -> Path:
    """The parameter that a name means: `beta`, or `household.beta` inside a table."""
    if name in baseline:
        return (name,)
    paths = {dotted(path): path for path in all_paths(baseline)}
    if name not in paths:
        raise InputError(
            f"{where} names {name!r}, which is not in the baseline. {suggest(name, paths)}"
        )
    return paths[name]


def overlay(baseline: Parameters, changes: Mapping[str, Any], where: str) -> Parameters:
    """The baseline with some values changed."""
    result = baseline
    for name, value in changes.items():
        path = find_path(name, baseline, where)
        result = with_value(result, path, _merged(value_at(result, path), value, path, where))
    return result


def _merged(old: Any, new: Any, path: Path, where: str) -> Any:
    """A table lists only what changes, unless new keys show that it replaces the old one."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    if new.keys() <= old.keys():
        return old | {key: _merged(old[key], new[key], (*path, key), where) for key in new}
    dropped = [str(key) for key in old if key not in new]
    for key in new:
        if key not in old and get_close_matches(str(key), dropped, cutoff=0.75):
            raise InputError(
                f"{where} names {dotted((*path, key))!r}, which is not in the baseline. "
                + suggest(str(key), dropped)
            )
    return new


def changed_paths(old: Any, new: Any, path: Path = ()) -> Iterator[Path]:
    """The deepest paths at which two sets differ. A table with other keys differs as a whole."""
    if isinstance(old, dict) and isinstance(new, dict) and (old.keys() == new.keys() or not path):
        for key in old | new:
            yield from changed_paths(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key))
    elif old is not new and (old is ABSENT or new is ABSENT or not same(old, new)):
        yield path


def describe_changes(old: Parameters, new: Parameters, where: str) -> Iterator[str]:
    for path in changed_paths(old, new):
        before, after = (reprlib.repr(value_at(side, path)) for side in (old, new))
        yield f"{where} {dotted(path)} was {before} and is now {after}"
