"""Checks on arguments and settings, with errors that name the culprit."""

import math
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from shapmill.core.errors import InputError, suggest


def whole_number(value: Any, name: str, least: int) -> int:
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not is_whole or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def positive_number(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def table(value: Any, name: str, keys: Collection[str] | None = None) -> dict[str, Any]:
    """A mapping with text for keys, and only the given ones if any are given."""
    if not hasattr(value, "items") or not all(isinstance(key, str) for key, _ in value.items()):
        raise InputError(f"{name} must be a table of names and values, not {value!r:.80}.")
    found: Mapping[str, Any] = dict(value.items())
    for key in found:
        if keys is not None and key not in keys:
            raise InputError(f"{name} has an unknown key {key!r}. {suggest(key, keys)}")
    return dict(found)


def names(value: Any, name: str) -> list[str]:
    is_list = isinstance(value, Collection) and not isinstance(value, str | Mapping | set)
    if not is_list or not all(isinstance(each, str) for each in value):
        raise InputError(f'{name} must be a list of names, such as ["A", "B"], not {value!r:.80}.')
    return list(map(str, value))


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false, not {value!r:.80}.")
    return bool(value)
