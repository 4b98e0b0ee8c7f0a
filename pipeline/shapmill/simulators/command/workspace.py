"""A private copy of the study's folder, made once and put back in order between runs."""

import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from shapmill.core.errors import InputError
from shapmill.simulators.command.leases import Leases
from shapmill.simulators.command.study_files import is_read_only, is_shared_folder, list_files
from shapmill.simulators.observation.audit import possible_paths

ALWAYS_COPIED_BYTES = 2**27  # past this, large files are shared where that is safe
MOST_COPIED_BYTES = 2**32
_PARENTS_MIRRORED, _MOST_NEIGHBOURS = 2, 1000
_FEW_NEIGHBOURS = 30

Version = tuple[int, ...]


class Workspace:
    """`written` names the files that each run writes anew, of which no old one may be found.

    Each copy and link starts with an access time of zero, so that any program's reading it shows.
    """

    def __init__(
        self, folder: Path, scratch: Path, written: Collection[str], guards_links: bool = True
    ) -> None:
        self.path, self._neighbours = _mirror_parents(folder, scratch / "tree")
        self._folder, self._scratch, self._guards_links = folder, scratch, guards_links
        self._shows_reads = _shows_reads(scratch)
        self._read: set[str] = set()
        self._perhaps_read: set[str] = set()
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
                if name in self._versions and entry.stat(follow_symlinks=False).st_atime_ns:
                    self._read.add(name)
                    self._mark_unread(name)
            elif entry.is_dir(follow_symlinks=False):
                remove_folder(Path(entry))
            else:
                self._note_lost(name, entry)
                Path(entry).unlink()
        for name in sorted(self._folders - intact):
            (self.path / name).mkdir()
        for name in self._origins.keys() - intact:
            if self._versions.pop(name, None):  # removed or replaced, after who knows what
                self._perhaps_read.add(name)
            self._place(name)

    def take_reads(self) -> tuple[dict[str, int], set[str]]:
        """The user's files that were read, with their copies' dates, and those that may be."""
        if not self._shows_reads:
            self._perhaps_read, self._read = set(self._origins), set()
        read, perhaps = (
            {str(self._folder / n): self._date_of_copy(n) for n in names if self._is_users(n)}
            for names in (self._read, self._perhaps_read)
        )
        self._read, self._perhaps_read = set(), set()
        return read, {*perhaps, *self._neighbours.followed()}

    def originals_named(self, arguments: list[str]) -> set[str]:
        """The files outside the copy that arguments may name, or all if reading does not show."""
        return {
            os.path.normpath(self._folder / name)
            for name in possible_paths(arguments)
            if (name.startswith(("/", "..")) or not self._shows_reads)
            and not name.startswith(str(self._scratch))
        }

    def copies(self) -> set[str]:
        return self._versions.keys() - self._linked

    def take_changes(self) -> list[str]:
        """The files that are new or altered since the last time, for a copy that is never reset."""
        changed = []
        for name, entry in self._entries(self.path):
            if entry.is_dir(follow_symlinks=False) and entry.name != "__pycache__":
                self._folders.add(name)
            elif entry.is_file(follow_symlinks=False) and not self._is_intact(name, entry):
                self._versions[name] = _version(entry.stat())
                changed.append(name)
        return changed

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
                self._versions.pop(name, None)
                self._origins[name] = self._built / name
                self._origins[name].parent.mkdir(parents=True, exist_ok=True)
                shutil.move(entry, self._origins[name])
                (self._linked.add if entry.is_symlink() else self._linked.discard)(name)

    def origin_if_intact(self, copy: Path) -> Path | None:
        """The user's own file that this one still equals."""
        name = str(copy.relative_to(self.path))
        is_intact = self._versions.get(name) == _version(copy.lstat())
        return self._origins[name] if is_intact and self._is_users(name) else None

    def _is_users(self, name: str) -> bool:
        return self._origins.get(name) == self._folder / name

    def _date_of_copy(self, name: str) -> int:
        is_copy = name in self._versions and name not in self._linked
        return self._versions[name][2] if is_copy else 0

    def _note_lost(self, name: str, entry: os.DirEntry[str]) -> None:
        """Of a file that was written in place, it still shows whether it was read."""
        status = entry.stat(follow_symlinks=False)
        if self._versions.get(name, (None,))[0] == status.st_ino and not status.st_atime_ns:
            del self._versions[name]

    def _mark_unread(self, name: str) -> None:
        self._versions[name] = _version(_mark_unread(self.path / name))

    def _share_large_files(self, sizes: dict[str, int]) -> set[str]:
        """The largest first, since leases run out."""
        shared, copied = set(), sum(sizes.values())
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if copied <= ALWAYS_COPIED_BYTES:
                break
            is_safe = not self._guards_links or is_read_only(self._origins[name])
            if is_safe or self.leases.take(name, self._origins[name]):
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
        self._mark_unread(name)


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


def _mark_unread(path: Path) -> os.stat_result:
    os.utime(path, ns=(0, path.lstat().st_mtime_ns), follow_symlinks=False)
    return path.lstat()


def _shows_reads(folder: Path) -> bool:
    """Not on a disk that is mounted with noatime."""
    (probe := folder / "probe").write_text("probe")
    _mark_unread(probe)
    return bool(probe.read_text() and probe.stat().st_atime_ns)


class _Neighbours:
    """Links to what lies beside the study's folder and its parent."""

    def __init__(self) -> None:
        self._unfollowed: dict[str, str] = {}
        self._looks = 0

    def link(self, link: Path, original: Path) -> None:
        link.symlink_to(original)
        _mark_unread(link)
        self._unfollowed[str(link)] = str(original)

    def followed(self) -> set[str]:
        """There may be thousands, so after a few runs they are looked at ever more rarely."""
        self._looks += 1
        if self._looks.bit_count() > 1 and len(self._unfollowed) > _FEW_NEIGHBOURS:
            return set()
        links = [
            link
            for link in self._unfollowed
            if not os.path.lexists(link) or os.lstat(link).st_atime_ns
        ]
        return {self._unfollowed.pop(link) for link in links}


def _mirror_parents(folder: Path, top: Path) -> tuple[Path, _Neighbours]:
    """A place for the copy among links to the folder's neighbours, so that `../data` is found."""
    top.mkdir()
    neighbours = _Neighbours()
    for level in reversed([folder, *folder.parents][:-1][:_PARENTS_MIRRORED]):
        with suppress(OSError):
            for neighbour in islice(level.parent.iterdir(), _MOST_NEIGHBOURS):
                if neighbour != level:
                    neighbours.link(top / neighbour.name, neighbour)
        top /= level.name
        top.mkdir()
    return top, neighbours
