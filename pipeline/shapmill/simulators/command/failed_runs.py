"""Keeping the directory of a run that failed, without filling the disk."""

import os
import shlex
import shutil
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from shapmill.simulators.command.placeholders import write_text
from shapmill.simulators.command.workspace import Workspace, remove_folder
from shapmill.store.portable import FAILED_RUNS

MOST_KEPT, MOST_KEPT_BYTES = 20, 2**30
LOG = "shapmill-log.txt"
_LARGEST_INPUT_COPIED = 2**20


def keep(workspace: Workspace, folder: Path, arguments: list[str], log: str) -> str:
    """A sentence that says where. It is beside the study, since a compute node's disk is wiped."""
    home = folder / FAILED_RUNS
    stamp = f"run-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-"

    def save(file: str, copy: str) -> None:
        origin = workspace.origin_if_intact(Path(file))
        if origin and Path(file).stat().st_size > _LARGEST_INPUT_COPIED:
            Path(copy).symlink_to(origin)
        elif Path(file).is_file():
            shutil.move(file, copy)

    try:
        home.mkdir(exist_ok=True)
        kept = Path(tempfile.mkdtemp(prefix=stamp, dir=home))
        shutil.copytree(workspace.path, kept, symlinks=True, copy_function=save, dirs_exist_ok=True)
        line = shlex.join(argument.replace(str(workspace.alias), ".") for argument in arguments)
        write_text(kept / LOG, f"$ {line}\n{log}")
    except OSError as error:
        return f"Its directory could not be kept in {home}: {error.strerror or 'copying failed'}."
    _drop_oldest(home)
    return f"Its directory is kept in {kept}"


def _drop_oldest(home: Path) -> None:
    """The newest stays, whatever its size."""
    total = 0
    for newer, run in enumerate(sorted(home.glob("run-*"), reverse=True)):
        total += _size(run)
        if newer >= MOST_KEPT or (newer and total > MOST_KEPT_BYTES):
            remove_folder(run)


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # another worker may be dropping it
                total += Path(parent, name).lstat().st_size
    return total
