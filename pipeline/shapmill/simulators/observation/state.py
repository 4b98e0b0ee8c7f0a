"""What calls leave in the simulator's own variables."""

import io
import random
import sys
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from shapmill.core.digest import digest, is_table
from shapmill.simulators.observation.reach import ATOMS, GENERATORS, is_machinery, is_users, reach

_NOTHING = ("", None)
_MOST_CELLS = 2**17  # looked at in one array or table


class StateChange(NamedTuple):
    variables: set[str]
    has_grown: bool  # as a cache does: something is there that was not
    only_counts: bool
    has_built: bool  # it imported or compiled something
    has_drawn: bool


class State:
    """It sees neither libraries' own state nor compiled code's. Reruns are there for those."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self.packages: set[str] = set()
        self._generators: list[Any] = []
        self._files: list[io.IOBase] = []
        self.has_pool = False  # whose workers a fork would wait for in vain
        self._values = self._look()
        self._marks = self._take_marks()

    def change(self) -> StateChange:
        """Since the last look. Drawing from a generator does not count: that is randomness."""
        before, now = self._values, self._look()
        marks, self._values, self._marks = self._marks, now, self._take_marks()
        changed = [] if now == before else [k for k in now | before if now.get(k) != before.get(k)]
        steps = [(before.get(path, _NOTHING)[1], now.get(path, _NOTHING)[1]) for path in changed]
        return StateChange(
            {(now.get(path) or before[path])[0] for path in changed},
            has_grown=any(old is None or old == "False" for old, _ in steps),
            only_counts=bool(steps)
            and all(type(old) is int and new == old + 1 for old, new in steps),
            has_built=marks[0] != self._marks[0],
            has_drawn=marks[1] != self._marks[1],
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

    def _take_marks(self) -> tuple[Hashable, Hashable]:
        return _code_loaded(), (global_positions(), *map(_position, self._generators))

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
            elif is_machinery(value) and "Pool" in kind.__name__:
                self.has_pool = True
            elif issubclass(kind, io.IOBase):
                self._files.append(value)
            elif (
                callable(value)
                and (home := sys.modules.get(_home(value)))
                and not is_users(vars(home))
            ):
                self.packages.add(home.__name__)
        return values


def global_positions() -> int:
    return hash(tuple(map(_position, (random, np.random))))


def _position(generator: Any) -> int:
    with suppress(NotImplementedError):  # the system's own has none
        if isinstance(generator, np.random.Generator):
            return hash(str(generator.bit_generator.state))
        if hasattr(generator, "getstate"):
            return hash(generator.getstate())
        state = generator.get_state(legacy=False)["state"]
        return hash(tuple(np.asarray(state.get(part, 0)).tobytes() for part in ("key", "pos")))
    return 0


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
