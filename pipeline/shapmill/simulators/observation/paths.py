"""Which of the paths that a simulator touches are the user's affair."""

import os
import sys
import tempfile
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from shapmill.core.modules import is_local
from shapmill.simulators.observation.contents import SOURCE_SUFFIXES
from shapmill.simulators.observation.fingerprint import file_name
from shapmill.simulators.observation.observations import MOST_NAMES
from shapmill.store.files import holds_store

_SYSTEM = ("/usr/", "/etc/", "/lib/", "/lib64/", "/bin/", "/sbin/", "/System/", "/Library/")
_NOT_FILES = ("/proc/", "/sys/", "/dev/fd/", "/dev/pts/")


class Paths:
    def __init__(self, search_path: Sequence[str]) -> None:
        self.folder, self._search_path = search_path[0], search_path
        self.matters = lru_cache(MOST_NAMES)(self._matters)
        self.name = lru_cache(MOST_NAMES)(lambda path: file_name(Path(path), search_path))

    def names(self, paths: Iterable[str]) -> set[str]:
        """Of those that matter and are still there."""
        return {self.name(path) for path in paths if self.matters(path) and status_of(path)}

    def is_inside(self, path: str) -> bool:
        return f"{path}{os.sep}".startswith(self.folder.rstrip(os.sep) + os.sep)

    def is_installed(self, path: str) -> bool:
        """Then its upgrade is no more a new model than one of numpy is."""
        is_systems = path.startswith(_SYSTEM) or Path(path).parent.name == "bin"
        return is_systems and not self.is_inside(path)

    def is_source(self, module_file: str) -> bool:
        """Leaves out code that libraries generate and import from temporary folders."""
        file = Path(module_file)
        if not (file.is_absolute() and self.matters(module_file)):
            return False
        entries = (Path(entry).absolute() for entry in (*self._search_path, *sys.path))
        return not file.is_relative_to(tempfile.gettempdir()) or any(
            map(file.is_relative_to, entries)
        )

    def _matters(self, path: str) -> bool:
        """Not what libraries are made of or keep for themselves, and not a store."""
        where = Path(path)
        if path.startswith(_NOT_FILES) or str(where.parent) == "/dev" or not is_local(path):
            return False
        home = os.path.commonpath([path, self.folder])
        inner = where.relative_to(home).parts
        is_hidden = home != self.folder and any(part.startswith(".") for part in inner[:-1])
        is_stored = any(map(holds_store, (where, *where.parents)))
        return not (is_hidden or is_stored or "__pycache__" in inner)


def is_script(path: str) -> bool:
    is_code = Path(path).suffix.lower() in SOURCE_SUFFIXES or os.access(path, os.X_OK)
    return is_code and is_file(path)


def is_file(path: str) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (false, not an error, for text that is no name)


def status_of(path: str) -> os.stat_result | None:
    try:
        return Path(path).stat()
    except (OSError, ValueError):
        return None


def date_of(path: str) -> float:
    """When it was last written, or 0 if it is not there."""
    return max(status.st_mtime, 1) if (status := status_of(path)) else 0


def size_of(path: str) -> int:
    return status.st_size if (status := status_of(path)) else 0
