"""Walltimes, which each batch system spells in its own way."""

import datetime
import math
import re

from shapmill.core.errors import InputError
from shapmill.core.units import parse_seconds
from shapmill.execution.dask.jobs.kinds import Kind

_CLOCK = re.compile(r"(?:(\d+)-)?(\d+(?::\d+){0,2})")
_HOURS_FIRST = (3600, 60, 1)


def walltime_seconds(walltime: object, kind: Kind) -> float:
    """Digits and colons mean what they mean to the batch system; "4h" is understood too."""
    if isinstance(walltime, datetime.time):  # TOML's reading of 04:00:00 without quotes
        walltime = walltime.isoformat("seconds")
    text = str(walltime).strip()
    if text.lower() in ("unlimited", "infinite"):
        return math.inf
    if match := _CLOCK.fullmatch(text):
        fields = [int(field) for field in match[2].split(":")]
        is_native = match[1] is None and len(fields) <= len(kind.clock)
        units = kind.clock[len(fields) - 1] if is_native else _HOURS_FIRST
        seconds = 86400 * int(match[1] or 0) + sum(map(int.__mul__, fields, units))
        return seconds or math.inf
    if isinstance(walltime, str) and ":" not in text and re.search("[a-zA-Z]$", text):
        return parse_seconds(text, "walltime in [cluster]")
    raise InputError(f'walltime in [cluster] must be like "04:00:00" or "4h", not {walltime!r}.')


def walltime_text(seconds: float, kind: Kind) -> str:
    """Hours, minutes and seconds, or as many of those as the batch system takes."""
    units = kind.clock[-1]
    minutes, rest = divmod(math.ceil(seconds / units[-1]) * units[-1], 60)
    return ":".join(f"{field:02}" for field in (*divmod(minutes, 60), rest)[: len(units)])
