"""A simulator, and the conditions under which it runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from shapmill.core.errors import InputError
from shapmill.core.modules import local_search_path
from shapmill.execution.simulator.fingerprint import Fingerprint, files_fingerprint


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
        files = []
        for entry in self.data:
            path = self.folder / Path(entry).expanduser()
            matches = [path] if path.exists() else list(Path("/").glob(str(path).lstrip("/")))
            if not matches:
                raise InputError(f"The data file {path} does not exist. Correct it in `data`.")
            for match in matches:
                files += [p for p in match.rglob("*") if p.is_file()] if match.is_dir() else [match]
        return sorted(files)

    def fingerprint(self) -> Fingerprint:
        data = files_fingerprint(self.data_files(), self.search_path)
        return self.source.fingerprint(self.search_path) | data
