"""Telling stores from other folders, and getting on with network file systems."""

import errno
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from shapmill.core.errors import InputError

METADATA = "zarr.json"
STUDY = "study"  # a subgroup, so that files which are not Zarr's stay out of the root's listing
SPARE = "spare-"
MARK = "shapmill_format"
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PAUSES_SECONDS = (0, 0.01, 0.1, 0.5, 2)

_Result = TypeVar("_Result")


def patiently(action: Callable[[], _Result]) -> _Result:
    """NFS calls a file stale when another node has replaced it. Its name then opens the new one."""
    for pause in _PAUSES_SECONDS:
        try:
            return action()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
        time.sleep(pause)
    return action()


def content_of(file: Path) -> bytes:
    """Empty if there is no such file."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return patiently(file.read_bytes)
    return b""


def make_directory(path: Path) -> None:
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(exist_ok=True)
        sync_directory(path.parent)


def sync_directory(path: Path) -> None:
    """Some mounts refuse this. A power cut may then undo a commit, as a stale copy would."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno in NO_SPACE:
            raise


def is_store(path: Path) -> bool:
    files = METADATA, f"{STUDY}/{METADATA}", f"{STUDY}/{SPARE}root.json"  # the last is format 1's
    return any(MARK.encode() in content_of(path / file) for file in files)


def holds_store(folder: str | Path) -> bool:
    """A quick look, for walks that pass stores by."""
    return os.path.lexists(Path(folder, STUDY, METADATA))


def is_unused(path: Path) -> bool:
    """Whether this is an empty folder, or one in which a store was begun and never finished."""
    if not path.is_dir() or is_store(path):
        return False
    names = {entry.name for entry in path.iterdir() if not entry.name.startswith(".")}
    return not names or (
        names == {STUDY} and (not any((path / STUDY).iterdir()) or (path / STUDY / "lock").exists())
    )


def require_store(path: Path) -> None:
    if is_store(path):
        return
    if not path.exists() or is_unused(path):
        raise InputError(f"There is no store at {path}. `shapmill run STUDY` makes one.")
    if (path / STUDY / "lock").exists():
        raise unreadable(path)
    raise InputError(
        f"{path} is not a shapmill store, and has been left as it is. "
        "Give the path of a store or, to start one, of a new or empty folder."
    )


def unreadable(store: Path) -> InputError:
    return InputError(
        f"{store / METADATA} and its spare are missing or damaged, so the store cannot be read. "
        "Copy it again, or restore that file from a backup; nothing has been changed."
    )
