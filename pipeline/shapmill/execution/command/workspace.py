"""A private copy of the study's folder, made once and put back in order between runs."""

import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from shapmill.core.errors import InputError
from shapmill.execution.command.leases import Leases
from shapmill.execution.command.study_files import is_read_only, is_shared_folder, list_files

ALWAYS_COPIED_BYTES = 2**27  # past this, large files are shared where that is safe
MOST_COPIED_BYTES = 2**32
_PARENTS_MIRRORED, _MOST_NEIGHBOURS = 2, 1000

Version = tuple[int, ...]


class Workspace:
    """`written` names the files that each run writes anew, of which no old one may be found."""

    def __init__(self, folder: Path, scratch: Path, written: Collection[str]) -> None:
        self.path = _mirror_parents(folder, scratch / "tree")
        self.alias = scratch / "run"  # short, and free of the spaces and quotes in users' names
        self.alias.symlink_to(self.path)
        self.leases = Leases()
        self._built = scratch / "built"
        self._versions: dict[str, Version] = {}
        needed = {str(parent) for name in written for parent in Path(name).parents[:-1]}
        listing = {n: s for n, s in list_files(folder, needed).items() if n not in written}
        sizes = {name: s.st_size for name, s in listing.items() if stat.S_ISREG(s.st_mode)}
        shared = {n for n in listing.keys() - sizes.keys() - needed if is_shared_folder(folder / n)}
        self._folders = needed | listing.keys() - sizes.keys() - shared
        self._origins = {name: folder / name for name in (*sizes, *shared)}
        self._linked = shared | self._share_large_files(sizes)

    def reset(self) -> None:
        """Undo whatever the last run did. What it left alone costs one `stat`."""
        self.path.mkdir(parents=True, exist_ok=True)
        intact = set()
        for name, entry in self._entries(self.path):
            if self._is_intact(name, entry):
                intact.add(name)
            elif entry.is_dir(follow_symlinks=False):
                remove_folder(Path(entry))
            else:
                Path(entry).unlink()
        for name in sorted(self._folders - intact):
            (self.path / name).mkdir()
        for name in self._origins.keys() - intact:
            self._place(name)

    def stop_sharing(self, names: list[str]) -> None:
        """From the next reset on, these files are copies."""
        for name in names:
            self.leases.release(name)
            self._linked.remove(name)
            self._versions.pop(name, None)

    def keep_changes(self) -> None:
        """Make the present state, such as a build's, the one that `reset` returns to."""
        for name, entry in self._entries(self.path):
            if entry.is_dir(follow_symlinks=False):
                self._folders.add(name)
            elif not self._is_intact(name, entry):
                self._origins[name] = self._built / name
                self._origins[name].parent.mkdir(parents=True, exist_ok=True)
                shutil.move(entry, self._origins[name])
                (self._linked.add if entry.is_symlink() else self._linked.discard)(name)

    def origin_if_intact(self, copy: Path) -> Path | None:
        """The user's own file that this one still equals."""
        name = str(copy.relative_to(self.path))
        is_intact = self._versions.get(name) == _version(copy.lstat())
        return self._origins[name] if is_intact and not (self._built / name).exists() else None

    def _share_large_files(self, sizes: dict[str, int]) -> set[str]:
        """The largest first, since leases run out."""
        shared, copied = set(), sum(sizes.values())
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if copied <= ALWAYS_COPIED_BYTES:
                break
            if is_read_only(self._origins[name]) or self.leases.take(name, self._origins[name]):
                shared.add(name)
                copied -= sizes[name]
        if copied > MOST_COPIED_BYTES:
            self.leases.release_all()
            largest = self._origins[max(sizes.keys() - shared, key=sizes.__getitem__)]
            raise InputError(
                f"Each worker would have to copy {copied / 1e6:,.0f} MB of the study's folder. The "
                f"largest file is {largest}. Make large inputs read-only (chmod a-w), which shares "
                "them, and move other large files elsewhere."
            )
        return shared

    def _entries(
        self, folder: Path | str, prefix: str = ""
    ) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Parents first. It enters only what `_folders` holds by then."""
        for entry in list(os.scandir(folder)):
            name = prefix + entry.name
            yield name, entry
            if name in self._folders and entry.is_dir(follow_symlinks=False):
                yield from self._entries(entry.path, f"{name}/")

    def _is_intact(self, name: str, entry: os.DirEntry[str]) -> bool:
        if entry.is_dir(follow_symlinks=False):
            return name in self._folders
        return self._versions.get(name) == _version(entry.stat(follow_symlinks=False))

    def _place(self, name: str) -> None:
        origin, copy = self._origins[name], self.path / name
        try:
            if name in self._linked:
                copy.symlink_to(origin)
            else:
                shutil.copy2(origin, copy)
        except FileNotFoundError:  # it has been deleted since the folder was listed
            return
        except OSError as error:
            raise InputError(
                f"{origin} cannot be copied to {self.path}: {error.strerror}. Set TMPDIR to a "
                "disk with room, or make large inputs read-only (chmod a-w), which shares them."
            ) from None
        self._versions[name] = _version(copy.lstat())


def remove_folder(folder: Path) -> None:
    """Also one in which a run has made folders read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, _, _ in os.walk(folder):
            with suppress(OSError):
                Path(parent).chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _version(status: os.stat_result) -> Version:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _mirror_parents(folder: Path, top: Path) -> Path:
    """A place for the copy among links to the folder's neighbours, so that `../data` is found."""
    top.mkdir()
    for level in reversed([folder, *folder.parents][:-1][:_PARENTS_MIRRORED]):
        with suppress(OSError):
            for neighbour in islice(level.parent.iterdir(), _MOST_NEIGHBOURS):
                if neighbour != level:
                    (top / neighbour.name).symlink_to(neighbour)
        top /= level.name
        top.mkdir()
    return top
