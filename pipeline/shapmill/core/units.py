"""Durations and sizes as people write them."""

import math
import re
from datetime import timedelta
from numbers import Real

from shapmill.core.errors import InputError

_SECONDS = {"ms": 1e-3, "": 1, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_TERM = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*")


def parse_seconds(duration: str | float | timedelta, what: str) -> float:
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    return _parse(duration, _SECONDS, f'{what} must be a duration such as "90s", "15m" or "2h"')


def parse_bytes(size: str | float, what: str) -> int:
    return int(_parse(size, _BYTES, f'{what} must be a size such as "500MB" or "4GB"'))


def _parse(quantity: str | float, units: dict[str, float] | dict[str, int], rule: str) -> float:
    total = math.nan
    if isinstance(quantity, str) and not _TERM.sub("", quantity.lower()):
        total = sum(
            float(number) * units.get(unit, units.get(unit.removesuffix("s"), math.nan))
            for number, unit in _TERM.findall(quantity.lower())
        )
    elif isinstance(quantity, Real) and not isinstance(quantity, bool):
        total = float(quantity)
    if not 0 < total < math.inf:
        raise InputError(f"{rule}, not {quantity!r}.")
    return float(total)


def format_seconds(seconds: float) -> str:
    for unit, length in (("years", 31_557_600), ("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1000:.2g} ms"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
