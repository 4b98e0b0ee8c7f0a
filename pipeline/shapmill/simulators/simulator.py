"""A simulator, and the conditions under which it runs."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

from shapmill.core.digest import digest
from shapmill.core.errors import InputError
from shapmill.core.modules import local_search_path
from shapmill.simulators.functions import NamedFunction
from shapmill.simulators.memory import Memory
from shapmill.simulators.objects import GivenFunction
from shapmill.simulators.observation.fingerprint import (
    FILE,
    Fingerprint,
    file_name,
    files_fingerprint,
)
from shapmill.store.files import is_store


class Source(Protocol):
    """Where a simulator's code comes from."""

    @property
    def import_folders(self) -> list[Path]:
        """Folders that its imports need, beyond the study's."""

    def record(self) -> dict[str, Any]:
        """The keys of [simulator] that would name it again; none if there are no such keys."""

    def fingerprint(self, search_path: Sequence[str]) -> Fingerprint:
        """What is known of it before it is loaded."""

    def moved(self, folder: Path) -> Self:
        """The same, in a copy of the study's folder."""

    def load(self) -> Callable[..., Any]: ...


@dataclass(frozen=True)
class Limits:
    """What simulations may use."""

    timeout: float | None = None
    memory: int | None = None
    cores: int = 1
    concurrency: int | None = None  # the most at once, as a licence may demand


@dataclass(frozen=True)
class Simulator:
    source: Source
    folder: Path  # the working directory, from which relative paths start
    limits: Limits = Limits()
    data: tuple[str, ...] = ()  # files, folders or patterns that the results depend on
    vectorized: bool = False

    @cached_property
    def search_path(self) -> list[str]:
        folders = [self.folder, *self.source.import_folders, *local_search_path()]
        return list(dict.fromkeys(map(str, folders)))

    @property
    def is_python(self) -> bool:
        """Then its calls share a process and a folder, as a command's never do."""
        return isinstance(self.source, NamedFunction | GivenFunction)

    def moved(self, search_path: list[str]) -> "Simulator":
        """In a copy of the study's folder, with which `search_path` starts."""
        folder = Path(search_path[0])
        moved = replace(self, source=self.source.moved(folder), folder=folder)
        vars(moved)["search_path"] = search_path
        return moved

    def data_files(self) -> list[Path]:
        return sorted(file for entry in self.data for file in self._matches(entry))

    def _matches(self, entry: str) -> list[Path]:
        path = self.folder / Path(entry).expanduser()
        found = (
            [path] if path.exists() else list(self.folder.glob(os.path.relpath(path, self.folder)))
        )
        if not found:
            raise InputError(f"The data file {path} does not exist. Correct it in `data`.")
        return [file for match in found for file in _files_in(match)]

    def fingerprint(self, parameters: object = None) -> Fingerprint:
        """Parameters may be functions or objects, whose code then belongs to the model."""
        search_path = self.search_path
        (memory := Memory([self.source, parameters])).refuse_outdated_code()
        found = memory.fingerprint(search_path)
        found |= files_fingerprint(self.data_files(), search_path)
        for entry in self.data:  # a file added to a folder is a change too
            names = sorted(FILE + file_name(path, search_path) for path in self._matches(entry))
            found[f"list of files in {entry}"] = digest(names)
        return self.source.fingerprint(search_path) | found


def _files_in(path: Path) -> Iterator[Path]:
    """Without stores and caches, which change as a study runs."""
    if path.is_file():
        yield path
    elif path.is_dir() and path.name != "__pycache__" and not is_store(path):
        for inner in path.iterdir():
            yield from () if inner.name.startswith(".") else _files_in(inner)
