"""Simulators handed over as Python objects, from a module, a script or a notebook."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any, Self

from shapmill.core.digest import ModelDigester
from shapmill.core.modules import is_importable
from shapmill.simulators.observation.fingerprint import Fingerprint


@dataclass(frozen=True)
class GivenFunction:
    """Any callable. One from a script or notebook travels to the workers by value."""

    function: Callable[..., Any]

    @property
    def import_folders(self) -> list[Path]:
        return []

    def record(self) -> dict[str, Any]:
        return {"function": self._reference} if self._reference else {}

    def fingerprint(self, search_path: Sequence[str]) -> Fingerprint:
        return {"function": self._reference} if self._reference else _parts(self.function)

    def load(self) -> Callable[..., Any]:
        return self.function

    def moved(self, _: Path) -> Self:
        return self

    @property
    def _reference(self) -> str | None:
        if isinstance(self.function, FunctionType) and is_importable(self.function):
            return f"{self.function.__module__}:{self.function.__qualname__}"
        return None


def _parts(function: Callable[..., Any]) -> Fingerprint:
    """The digests of a callable, and of each definition and variable that it uses by value."""
    digester = ModelDigester()
    digests = {"function": digester.digest(function)}
    for key, part in digester.parts():
        namesake = digests.get(key, part)
        digests[key] = part if namesake == part else ModelDigester.whole([namesake, part])
    return digests
