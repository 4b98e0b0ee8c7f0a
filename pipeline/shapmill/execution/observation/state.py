"""What calls leave in the simulator's own variables."""

import io
import random
import sys
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from shapmill.core.digest import digest
from shapmill.execution.observation.reach import ATOMS, GENERATORS, is_table, is_users, reach

_MOST_CELLS = 2**17  # looked at in one array or table


class StateChange(NamedTuple):
    variables: set[str]
    has_grown: bool  # as a cache does: something is there that was not
    has_built: bool  # it imported or compiled something


class State:
    """It sees neither libraries' own state nor compiled code's. Reruns are there for those."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self.packages: set[str] = set()
        self._generators: list[Any] = []
        self._files: list[io.IOBase] = []
        self._values, self._code = self._look(), _code_loaded()

    def change(self) -> StateChange:
        """Since the last look. Drawing from a generator does not count: that is randomness."""
        before, now = self._values, self._look()
        code, self._values, self._code = self._code, now, _code_loaded()
        changed = [] if now == before else [k for k in now | before if now.get(k) != before.get(k)]
        return StateChange(
            {(now.get(path) or before[path])[0] for path in changed},
            any(before.get(path, ("", None))[1] in (None, "False") for path in changed),
            code != self._code,
        )

    def scramble_generators(self) -> None:
        """So that a result that hangs on their position cannot repeat, as it would in two forks."""
        for each in (random, np.random, *self._generators):
            if isinstance(each, np.random.Generator):
                each.bit_generator.state = type(each.bit_generator)().state
            else:
                each.seed()

    def flush_files(self) -> None:
        for file in (sys.stdout, sys.stderr, *self._files):
            with suppress(OSError, ValueError, AttributeError):
                file.flush()

    def _look(self) -> dict[Hashable, tuple[str, Any]]:
        values: dict[Hashable, tuple[str, Any]] = {}
        self._generators, self._files = [], []
        for path, variable, value, *_ in reach(self._function):
            kind = type(value)
            if issubclass(kind, ModuleType):  # a module that is imported late is no state
                if not is_users(vars(value)):
                    self.packages.add(value.__name__)
                continue
            with suppress(Exception):  # a user's class can make anything raise
                values[path] = variable, _summary(value)
            if issubclass(kind, GENERATORS):
                self._generators.append(value)
            elif issubclass(kind, io.IOBase):
                self._files.append(value)
            elif (
                callable(value)
                and (home := sys.modules.get(_home(value)))
                and not is_users(vars(home))
            ):
                self.packages.add(home.__name__)
        return values


@contextmanager
def noticing_draws() -> Iterator[list[bool]]:
    """The list fills if the global generators move, or one is seeded from the system."""
    draws, entropy = [], vars(random)["_urandom"]

    def positions() -> str:
        return digest([random.getstate(), np.random.get_state()])

    def noted(count: int) -> Any:
        draws.append(True)
        return entropy(count)

    before, vars(random)["_urandom"] = positions(), noted
    try:
        yield draws
    finally:
        vars(random)["_urandom"] = entropy
        draws += [True] * (positions() != before)


def _home(value: Any) -> str:
    with suppress(Exception):
        return str(value.__module__)
    return ""


def _summary(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (str, bytes, int):
        return value
    if kind in ATOMS or issubclass(kind, np.generic) or kind.__module__ == "itertools":
        return repr(value)
    if issubclass(kind, np.ndarray):
        return hash(np.asarray(value).flat[:: 1 + value.size // _MOST_CELLS].tobytes())
    if is_table(value):
        return digest(value.iloc[:: 1 + value.size // _MOST_CELLS])
    return kind


def _code_loaded() -> tuple[int, str]:
    """Linux counts executable memory, which is where every JIT compiler's work ends up."""
    with suppress(OSError):
        status = Path("/proc/self/status").read_text()
        return len(sys.modules), status.partition("VmLib:")[2].partition("\n")[0]
    return len(sys.modules), ""
