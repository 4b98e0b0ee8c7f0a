"""A Simulator from the keys of [simulator]."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shapmill.core import checks
from shapmill.core.errors import InputError, listing
from shapmill.core.units import parse_bytes, parse_seconds
from shapmill.problems.spec import Spec
from shapmill.simulators.command.command import Command
from shapmill.simulators.command.source import CommandSource
from shapmill.simulators.functions import NamedFunction
from shapmill.simulators.objects import GivenFunction
from shapmill.simulators.simulator import Limits, Simulator, Source

_COMMAND_OPTIONS = ("template", "outputs", "build")
KEYS = (
    "function",
    "command",
    *_COMMAND_OPTIONS,
    "timeout",
    "memory",
    "cores",
    "concurrency",
    "data",
)
# A command times itself, and then keeps its directory. Its worker steps in only this much later.
_SECONDS_TO_KEEP_A_RUN = 30


def build_simulator(
    settings: Mapping[str, Any], folder: Path, vectorized: bool = False
) -> Simulator:
    """From Python, `function` may be a callable, a Command or a command's list of arguments.

    A key that is None counts as left out.
    """
    given = {key: value for key, value in settings.items() if value is not None}
    timeout = parse_seconds(given["timeout"], "timeout") if "timeout" in given else None
    source = _source(given, folder, timeout)
    if vectorized and isinstance(source, CommandSource):
        raise InputError("A command gets one set of parameters a call. Leave out `vectorized`.")
    if timeout and isinstance(source, CommandSource):
        timeout += _SECONDS_TO_KEEP_A_RUN
    at_once = given.get("concurrency")
    limits = Limits(
        timeout=timeout,
        memory=parse_bytes(given["memory"], "memory") if "memory" in given else None,
        cores=checks.whole_number(given.get("cores", 1), "cores", least=1),
        concurrency=None if at_once is None else checks.whole_number(at_once, "concurrency", 1),
    )
    data = given.get("data", [])
    entries = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(entry, str | Path) for entry in entries):
        raise InputError(f'data must list files, such as ["prices.csv"], not {data!r}.')
    return Simulator(source, folder, limits, tuple(map(str, entries)), vectorized)


def _source(given: Mapping[str, Any], folder: Path, timeout: float | None) -> Source:
    function = given.get("function")
    options = {key: given[key] for key in _COMMAND_OPTIONS if key in given}
    if "command" in given and function is not None:
        raise InputError("[simulator] has both function and command. Keep one.")
    if "command" in given or isinstance(function, list | tuple):
        return CommandSource(Command(given.get("command", function), **options), folder, timeout)
    if options:
        raise InputError(f"[simulator] has {listing(options)}, which only a command can use.")
    if isinstance(function, Command):
        return CommandSource(function, folder, timeout)
    if callable(function):
        return GivenFunction(function)
    if isinstance(function, str):
        return NamedFunction(function, folder)
    raise InputError(
        'The simulator must be a function, such as function = "model.py:simulate", or a command, '
        f'such as command = ["Rscript", "model.R", "{{params}}", "{{outputs}}"], not {function!r}.'
    )


def check_parameters(simulator: Simulator, spec: Spec) -> None:
    if isinstance(simulator.source, CommandSource):
        simulator.source.check_parameters(spec)


def simulator_record(simulator: Simulator) -> dict[str, Any]:
    """What `replay` needs to find the simulator again."""
    return {
        "keys": simulator.source.record(),
        "folder": str(simulator.folder),
        "search_path": simulator.search_path,
        "vectorized": simulator.vectorized,
    }
