"""A Simulator from the keys of [simulator]."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shapmill.core import checks
from shapmill.core.errors import InputError
from shapmill.core.units import parse_bytes, parse_seconds
from shapmill.execution.simulator.functions import GivenFunction, NamedFunction
from shapmill.execution.simulator.simulator import Limits, Simulator, Source

KEYS = ("function", "timeout", "memory", "cores", "data")


def build_simulator(
    settings: Mapping[str, Any], folder: Path, vectorized: bool = False
) -> Simulator:
    """From Python, `function` may be a callable. A key that is None counts as left out."""
    given = {key: value for key, value in settings.items() if value is not None}
    limits = Limits(
        timeout=parse_seconds(given["timeout"], "timeout") if "timeout" in given else None,
        memory=parse_bytes(given["memory"], "memory") if "memory" in given else None,
        cores=checks.whole_number(given.get("cores", 1), "cores", least=1),
    )
    data = given.get("data", [])
    entries = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(entry, str | Path) for entry in entries):
        raise InputError(f'data must list files, such as ["prices.csv"], not {data!r}.')
    return Simulator(_source(given, folder), folder, limits, tuple(map(str, entries)), vectorized)


def _source(given: Mapping[str, Any], folder: Path) -> Source:
    function = given.get("function")
    if callable(function):
        return GivenFunction(function)
    if isinstance(function, str):
        return NamedFunction(function, folder)
    raise InputError(
        f'The simulator must be a function, such as function = "model.py:simulate", '
        f"not {function!r}."
    )


def simulator_record(simulator: Simulator) -> dict[str, Any]:
    """What `replay` needs to find the simulator again."""
    record = simulator.source.record()
    return {"keys": record, "folder": str(simulator.folder), "search_path": simulator.search_path}
