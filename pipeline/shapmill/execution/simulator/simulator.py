"""A simulator, and the conditions under which it runs."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from shapmill.core.digest import digest, modules_behind
from shapmill.core.errors import InputError
from shapmill.core.modules import local_search_path
from shapmill.execution.simulator.fingerprint import (
    Fingerprint,
    file_key,
    files_fingerprint,
    imported_files,
)
from shapmill.store.files import is_store


class Source(Protocol):
    """Where a simulator's code comes from."""

    @property
    def import_folders(self) -> list[Path]:
        """Folders that its imports need, beyond the study's."""

    @property
    def reread_files(self) -> list[Path]:
        """Files that every call reads anew, so that an edit during a run would reach results."""

    def record(self) -> dict[str, Any]:
        """The keys of [simulator] that would name it again; none if there are no such keys."""

    def fingerprint(self, search_path: Sequence[str]) -> Fingerprint: ...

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
        code = sorted(imported_files(modules_behind(parameters), self.search_path))
        data = files_fingerprint([*code, *self.data_files()], self.search_path)
        for entry in self.data:  # a file added to a folder is a change too
            names = sorted(file_key(path, self.search_path) for path in self._matches(entry))
            data[f"list of files in {entry}"] = digest(names)
        return self.source.fingerprint(self.search_path) | data


def _files_in(path: Path) -> Iterator[Path]:
    """Without stores and caches, which change as a study runs."""
    if path.is_file():
        yield path
    elif path.is_dir() and path.name != "__pycache__" and not is_store(path):
        for inner in path.iterdir():
            yield from () if inner.name.startswith(".") else _files_in(inner)
