"""Keeping Python calls away from each other's files."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shapmill.simulators.command.janitor import scratch_folder
from shapmill.simulators.command.workspace import Workspace
from shapmill.simulators.observation import audit

_TAIL_BYTES = 256


class PrivateFolder:
    """One worker's copy of the study's folder. What calls write there also reaches the original."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._workspace = Workspace(folder, scratch_folder(self)[0], (), guards_links=False)
        self._workspace.reset()
        self.path = self._workspace.path
        self._ends = {name: _end_of(self.path / name) for name in self._workspace.copies()}

    def moved(self, entry: str) -> str:
        """An entry of the search path, in the copy."""
        is_inside = Path(entry).is_relative_to(self._folder)
        return str(self.path / Path(entry).relative_to(self._folder)) if is_inside else entry

    def share(self, file: str) -> None:
        """For a file that is appended to: every worker's lines belong in the one original."""
        copy = Path(file)
        if copy.is_relative_to(self.path) and not copy.is_symlink():
            original = self._folder / copy.relative_to(self.path)
            if original.parent.is_dir() and (
                not copy.exists() or self._workspace.origin_if_intact(copy)
            ):
                copy.unlink(missing_ok=True)
                copy.symlink_to(original)

    @audit.deafened()
    def publish(self) -> None:
        for name in self._workspace.take_changes():
            original = self._folder / name
            draft = original.with_name(f".{original.name}.{os.uname().nodename}.{os.getpid()}")
            with suppress(OSError):  # results are in the store, and do not hang on these
                original.parent.mkdir(parents=True, exist_ok=True)
                length, tail = before = self._ends.get(name, (0, b""))
                self._ends[name] = _end_of(copy := self.path / name)
                if tail and self._ends[name][0] > length and _end_of(copy, length) == before:
                    with copy.open("rb") as log, original.open("ab") as shared:  # a program's log
                        log.seek(length)
                        shutil.copyfileobj(log, shared)
                else:
                    shutil.copy(copy, draft)
                    draft.replace(original)


def _end_of(file: Path, length: int | None = None) -> tuple[int, bytes]:
    """Its length, and the bytes before that, by which it shows whether it has only grown."""
    with file.open("rb") as opened:
        length = opened.seek(0, os.SEEK_END) if length is None else length
        opened.seek(start := max(length - _TAIL_BYTES, 0))
        return length, opened.read(length - start)


@contextmanager
def hiding(files: Iterable[Path]) -> Iterator[None]:
    """Move files aside for the length of a call."""
    moved = []
    try:
        for file in files:
            aside = file.with_name(f".{file.name}.shapmill-aside")
            with suppress(OSError), audit.deafened():
                moved.append((file.replace(aside), file))
        yield
    finally:
        for aside, file in moved:
            with suppress(OSError), audit.deafened():
                aside.replace(file)
