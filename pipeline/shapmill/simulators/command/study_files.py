"""Which of the files in a study's folder a command gets to see."""

import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from shapmill.core.errors import InputError
from shapmill.store.files import holds_store
from shapmill.store.portable import FAILED_RUNS, SCRATCH_PREFIX

MOST_FILES = 50_000
_LEFT_OUT = {FAILED_RUNS, "__pycache__", "dask-scratch-space"}
_TOOLS = {".git", ".hg", ".svn", ".pixi", "node_modules", "renv"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")

Listing = dict[str, os.stat_result]


def list_files(folder: Path, entered: Collection[str] = ()) -> Listing:
    """Files and folders by relative name. Links count as what they point to.

    A shared folder is listed without its contents, unless it is among `entered`.
    """
    listing: Listing = {}
    for name, status in _walk(folder, "", {folder.resolve(), *folder.resolve().parents}, entered):
        listing[name] = status
        if len(listing) > MOST_FILES:
            raise InputError(
                f"{folder} holds more than {MOST_FILES:,} files, too many to give each run its "
                "own copy. Move the study and its model to a folder of their own, or make large "
                "folders of inputs read-only (chmod -R a-w FOLDER), which shares them instead."
            )
    return listing


def can_be_copied(folder: Path) -> bool:
    try:
        list_files(folder)
    except (InputError, OSError):
        return False
    return True


def is_shared_folder(path: Path) -> bool:
    """Whether no run is going to write in it, so that one link can stand for all its files."""
    return _is_tool(path) or is_read_only(path)


def is_users_folder(path: str) -> bool:
    """Whether it could hold a model or its data."""
    folder = Path(path)
    return not (folder.name.startswith(".") or _is_left_out(folder) or _is_tool(folder))


def _is_tool(folder: Path) -> bool:
    return folder.name in _TOOLS or any(os.path.lexists(folder / m) for m in _ENVIRONMENT_MARKS)


def is_read_only(path: Path) -> bool:
    return not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222)


def _walk(
    folder: Path, prefix: str, above: set[Path], entered: Collection[str]
) -> Iterator[tuple[str, os.stat_result]]:
    for path in sorted(folder.iterdir()):
        try:
            status = path.stat()
        except OSError:  # a broken link, or a temporary file that has gone
            continue
        if not os.access(path, os.R_OK):
            continue
        if stat.S_ISREG(status.st_mode):
            yield prefix + path.name, status
        elif stat.S_ISDIR(status.st_mode) and not (_is_left_out(path) or path.resolve() in above):
            yield prefix + path.name, status
            if prefix + path.name in entered or not is_shared_folder(path):
                yield from _walk(path, f"{prefix}{path.name}/", above | {path.resolve()}, entered)


def _is_left_out(folder: Path) -> bool:
    return holds_store(folder) or folder.name in _LEFT_OUT or folder.name.startswith(SCRATCH_PREFIX)
