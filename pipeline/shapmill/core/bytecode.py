"""What a function reaches for, read from its bytecode."""

import dis
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any


def surroundings(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosing variables that a function reads."""
    loads = (
        i for i in _instructions(function.__code__) if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    known = function.__globals__
    found = {load.argval: known[load.argval] for load in loads if load.argval in known}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            found[name] = cell.cell_contents
    return found


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
