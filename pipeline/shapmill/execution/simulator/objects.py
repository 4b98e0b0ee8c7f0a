"""Simulators handed over as Python objects, from a module, a script or a notebook."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any

from shapmill.core.digest import CODE, Digester, digest, modules_behind
from shapmill.core.modules import is_importable
from shapmill.execution.simulator.drift import Settings, settings_in_memory
from shapmill.execution.simulator.fingerprint import (
    VARIES,
    Fingerprint,
    files_fingerprint,
    imported_files,
)
from shapmill.execution.simulator.functions import NamedFunction

# A simulator that runs in this process may fill a cache or count its calls, and that is no change
# to the model. So each state that it left stands for the one it began in, and tallies for any.
_began_as: dict[tuple[str, str], str] = {}
_tallies: set[tuple[str, str]] = set()
_TALLY_TYPES = (int, list, set, deque, Counter)


@dataclass(frozen=True)
class GivenFunction:
    """Any callable. One from a script or notebook travels to the workers by value."""

    function: Callable[..., Any]

    @property
    def import_folders(self) -> list[Path]:
        return []

    @property
    def reread_files(self) -> list[Path]:
        return []

    def record(self) -> dict[str, Any]:
        return {"function": self._reference} if self._reference else {}

    def fingerprint(self, search_path: Sequence[str]) -> Fingerprint:
        if self._reference:
            own = NamedFunction(self._reference, Path(search_path[0])).fingerprint(search_path)
        else:
            own = _State(self.function).as_it_began()
        files = self._files(search_path)
        settings = {"value of a module's constant": digest(settings_in_memory(files))}
        return own | settings | files_fingerprint(sorted(files), search_path)

    def load(self) -> Callable[..., Any]:
        return self.function

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.function, settings_in_memory(self._files([])))

    def _files(self, search_path: Sequence[str]) -> set[Path]:
        return imported_files(modules_behind(self.function), search_path)

    @contextmanager
    def running_here(self) -> Iterator[None]:
        before = _State(self.function)
        try:
            yield
        finally:
            _State(self.function).note_changes_since(before)

    @property
    def _reference(self) -> str | None:
        if isinstance(self.function, FunctionType) and is_importable(self.function):
            return f"{self.function.__module__}:{self.function.__qualname__}"
        return None


def _rebuilt(function: Callable[..., Any], settings: Settings) -> GivenFunction:
    for module, constants in settings.items():
        vars(import_module(module)).update(constants)
    return GivenFunction(function)


class _State:
    """The digests of a callable and its parts, as they are now."""

    def __init__(self, function: Callable[..., Any]) -> None:
        digester = Digester()
        self._digests = {"function": digester.digest(function)}
        self._countable = set()
        for key, value, part in digester.parts():
            namesake = self._digests.get(key, part)
            self._digests[key] = part if namesake == part else digest([namesake, part])
            if isinstance(value, _TALLY_TYPES):
                self._countable.add(key)
        self._code = digest([part for key, part in self._digests.items() if key.startswith(CODE)])

    def as_it_began(self) -> Fingerprint:
        return {
            key: VARIES if (self._code, key) in _tallies else _began_as.get((key, part), part)
            for key, part in self._digests.items()
        }

    def note_changes_since(self, before: "_State") -> None:
        for key, began in before.as_it_began().items():
            if (part := self._digests.get(key, "")) != before._digests[key]:
                _began_as[key, part] = began
                if key in self._countable:
                    _tallies.add((self._code, key))
