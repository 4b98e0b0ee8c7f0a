"""Parameter sets, whose tables may nest. A path is the keys that lead to one value."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import Any

from shapmill.core.encoding import same
from shapmill.core.errors import InputError, suggest
from shapmill.core.mixer import Parameters

Path = tuple[str, ...]
REMOVAL = {"remove": True}


class _Absent(Enum):  # an enum is still the same object once it has been sent to a worker
    ABSENT = "nothing"

    def __repr__(self) -> str:
        return self.value

    __str__ = __repr__


ABSENT: Any = _Absent.ABSENT


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def value_at(parameters: Parameters, path: Path) -> Any:
    value: Any = parameters
    for key in path:
        value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def with_value(parameters: Parameters, path: Path, value: Any) -> Parameters:
    """A copy with one value set, or removed if it is ABSENT, which shares all that it can."""
    if value is ABSENT and value_at(parameters, path) is ABSENT:
        return parameters
    key, *rest = path
    changed = parameters | {key: with_value(parameters[key], tuple(rest), value) if rest else value}
    if changed[key] is ABSENT:
        del changed[key]
    return changed


def all_paths(parameters: Parameters, prefix: Path = ()) -> Iterator[Path]:
    for key, value in parameters.items():
        yield (*prefix, key)
        if isinstance(value, dict):
            yield from all_paths(value, (*prefix, key))


def tables_above(path: Path) -> list[Path]:
    return [path[:depth] for depth in range(1, len(path))]


def find_path(name: str, baseline: Parameters, where: str, added: Iterable[Path] = ()) -> Path:
    """The parameter that a name means: `beta`, or `household.beta` inside a table."""
    if name in baseline:
        return (name,)
    paths = {dotted(path): path for path in (*added, *all_paths(baseline))}
    if name not in paths:
        raise InputError(
            f"{where} names {name!r}, which is not in the baseline. {suggest(name, paths)}"
        )
    return paths[name]


def path_to_set(name: str, baseline: Parameters, where: str) -> Path:
    """The same, but a dotted name may also end in a new key of one of the baseline's tables."""
    table, _, key = name.rpartition(".")
    parents = (p for p in all_paths(baseline) if dotted(p) == table)
    added = ((*p, key) for p in parents if key and isinstance(value_at(baseline, p), dict))
    return find_path(name, baseline, where, added)


def overlay(baseline: Parameters, changes: Mapping[str, Any], where: str) -> Parameters:
    """The baseline with changes applied. At any depth, what they omit keeps its value."""
    result = baseline
    for name, value in changes.items():
        path = path_to_set(name, baseline, where)
        if not isinstance(value_at(result, path[:-1]), dict):
            raise InputError(f"{where} sets {name!r}, but also does away with its table. Keep one.")
        old = value_at(result, path)
        is_removed = len(path) > 1 and is_removal(old, value)
        result = with_value(result, path, ABSENT if is_removed else merged(old, value))
    return result


def is_removal(old: Any, new: Any) -> bool:
    """`{remove = true}`, except for a table that has a key of that name to set."""
    is_spelt_so = isinstance(new, dict) and len(new) == 1 and new.get("remove") is True
    return is_spelt_so and not (isinstance(old, dict) and "remove" in old)


def merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    # Listing every key places a new one among them, as a new tax bracket needs.
    keys = new if new.keys() > old.keys() else old | new
    return {
        key: merged(old.get(key), new[key]) if key in new else old[key]
        for key in keys
        if not is_removal(old.get(key), new.get(key))
    }


def changed_keys(old: Any, new: Any, path: Path = ()) -> Iterator[Path]:
    """The deepest paths at which two sets differ, with those that only one of them has."""
    if old is new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from changed_keys(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key))
    elif old is ABSENT or new is ABSENT or not same(old, new):
        yield path


def changed_paths(old: Parameters, new: Parameters) -> Iterator[Path]:
    """The same, but a key that comes or goes counts as a change of its whole table."""
    for path in changed_keys(old, new):
        is_in_both = all(value_at(side, path) is not ABSENT for side in (old, new))
        yield path if is_in_both else path[:-1] or path


def describe_changes(old: Parameters, new: Parameters, where: str) -> Iterator[str]:
    for path in changed_keys(old, new):
        before, after = (reprlib.repr(value_at(side, path)) for side in (old, new))
        yield f"{where} {dotted(path)} was {before} and is now {after}"
