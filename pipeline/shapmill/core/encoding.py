"""Parameter values as strict JSON, and back. Decoding never runs code."""

import datetime
import math
import reprlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shapmill.core.digest import digest

_LARGEST_ARRAY = 100_000
_CLOCKS = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}


@dataclass(frozen=True)
class Opaque:
    """Stands for a value that JSON cannot hold: enough to compare it, not to rebuild it."""

    digest: str
    text: str = field(compare=False)

    def __repr__(self) -> str:
        return self.text


def encode(value: Any) -> Any:
    """JSON's own values stay as they are; any other becomes an object with a `$type`."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else {"$type": "float", "value": str(value)}
    if type(value) is list:
        return [encode(item) for item in value]
    if type(value) is tuple:
        return {"$type": "tuple", "value": encode(list(value))}
    if isinstance(value, dict):
        if "$type" not in value and all(type(key) is str for key in value):
            return {key: encode(item) for key, item in value.items()}
        return {"$type": "dict", "value": encode([list(item) for item in value.items()])}
    if type(value) is np.ndarray and value.dtype.kind in "biuf" and 0 < value.size < _LARGEST_ARRAY:
        return {"$type": "array", "dtype": str(value.dtype), "value": encode(value.tolist())}
    if type(value) in _CLOCKS.values():
        return {"$type": type(value).__name__, "value": value.isoformat()}
    if not isinstance(value, Opaque):
        value = Opaque(digest(value), reprlib.repr(value))
    return {"$type": "opaque", "value": value.digest, "text": value.text}


def decode(data: Any) -> Any:
    if isinstance(data, list):
        return [decode(item) for item in data]
    if not isinstance(data, dict):
        return data
    if "$type" not in data:
        return {key: decode(item) for key, item in data.items()}
    value = decode(data["value"])
    match data["$type"]:
        case "float":
            return float(value)
        case "tuple":
            return tuple(value)
        case "dict":
            return dict(value)
        case "array":
            return np.array(value, dtype=data["dtype"])
        case "datetime" | "date" | "time" as kind:
            return getattr(_CLOCKS[kind], "fromisoformat")(value)  # noqa: B009
    return Opaque(value, data["text"])


def same(first: Any, second: Any) -> bool:
    """Exact equality of parameter values, under which NaN equals NaN."""
    return first is second or bool(_comparable(encode(first)) == _comparable(encode(second)))


def _comparable(data: Any) -> Any:
    if isinstance(data, list):
        return [_comparable(item) for item in data]
    if not isinstance(data, dict):
        return data, isinstance(data, bool)
    if data.get("$type") in ("tuple", "array"):  # a study file can only write these as lists
        return _comparable(data["value"])
    ignored = "text" if data.get("$type") == "opaque" else None
    return {key: _comparable(item) for key, item in data.items() if key != ignored}


def has_opaque(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(has_opaque, value.values()))
    if isinstance(value, list | tuple):
        return any(map(has_opaque, value))
    return isinstance(value, Opaque)
