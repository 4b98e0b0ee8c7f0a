"""Sorting the files that a call touched into inputs, scratch, logs and what it made."""

import os
from pathlib import Path

from shapmill.simulators.observation.audit import Sightings, content_digest
from shapmill.simulators.observation.contents import (
    CLOCK_TICK_SECONDS,
    LARGEST_READ_BYTES,
    path_digest,
)
from shapmill.simulators.observation.fingerprint import FILE, unsure
from shapmill.simulators.observation.folder_watch import Activity, FolderWatch
from shapmill.simulators.observation.observations import MOST_NAMES, Outbox
from shapmill.simulators.observation.paths import (
    Paths,
    date_of,
    is_file,
    is_script,
    size_of,
    status_of,
)
from shapmill.simulators.observation.readers import EVERYONE, Readers

_DATABASE_ENDINGS = ("", "-journal", "-wal", "-shm")


class FileObserver:
    def __init__(self, paths: Paths, outbox: Outbox, run_began: float, is_python: bool) -> None:
        self.stale: set[str] = set()  # what the last call read from an earlier call's program
        self._paths, self._outbox, self._run_began = paths, outbox, run_began
        self._is_python = is_python
        self._watch = FolderWatch(paths.folder)
        self._shared: set[str] = set()  # logs and databases, which several calls may write at once
        self._filled: set[str] = set()
        self._sizes: dict[str, int] = {}
        self._outputs: dict[str, float] = {}  # of programs, with their dates
        self._overwritten: set[str] = set()
        self._read_in_folder: set[str] = set()

    def close(self) -> None:
        self._watch.close()

    def note(self, seen: Sightings, readers: Readers, began: float) -> bool:
        """Returns whether the call made a file."""
        activity, names = self._watch.news(), self._paths.names
        self._shared |= seen.appended | {
            d + end for d in seen.databases for end in _DATABASE_ENDINGS
        }
        scratch = self._note_scratch(seen, activity, began)
        by_programs = activity.created if seen.launched_in or not self._is_python else set()
        created = names((seen.created | by_programs) - self._shared)
        written = names(seen.written | (seen.databases & activity.written))
        self._outbox.tell(created=created, written=written, logs=names(seen.appended))
        if self._note_inputs(seen, activity, scratch, readers):
            self._watch.news()  # of our own reading
        return bool(created)

    def _note_scratch(self, seen: Sightings, activity: Activity, began: float) -> set[str]:
        """Files that a call wrote and then read, which another call could overwrite in between."""
        own = seen.read_back | (seen.written & (seen.named | activity.read))
        self.stale = set()
        if seen.launched_in:
            own |= self._note_programs_outputs(seen.read - seen.written, activity, began)
            # What a program does in a folder that is not watched can only be assumed.
            blind = {
                f
                for f in seen.launched_in
                if not (self._watch.can_see and self._paths.is_inside(f))
            }
            own |= {path for path in seen.written if str(Path(path).parent) in blind}
        churned = set()
        for path in activity.read & activity.written - own:
            # This may have been another worker's own file, so only a second time counts. Logs grow.
            churned |= {path} if size_of(path) <= self._sizes.get(path, -1) else set()
            if len(self._sizes) < MOST_NAMES:
                self._sizes[path] = size_of(path)
        scratch = own - self._note_fills(seen, own)
        self._outbox.tell(scratch=self._real_names(scratch), churned=self._real_names(churned))
        return own

    def _note_fills(self, seen: Sightings, own: set[str]) -> set[str]:
        """Files that a call left as it put them in place. A second time, they are scratch."""
        first = own & seen.filled.keys() - self._filled if len(self._filled) < MOST_NAMES else ()
        fills = {path for path in first if "" != seen.filled[path] == content_digest(path)}
        self._filled |= fills
        for path in fills:
            digests = dict.fromkeys(self._real_names({path}), seen.filled[path])
            self._outbox.tell_digests("filled", digests)
        return fills

    def _note_programs_outputs(self, read: set[str], activity: Activity, began: float) -> set[str]:
        """Of the files that a call has read, those that a program has just written."""
        dates = {path: date_of(path) for path in read}
        as_before = {path for path in read if 0 < dates[path] == self._outputs.get(path)}
        new = {p for p in read - as_before if not 0 < dates[p] < began - CLOCK_TICK_SECONDS}
        self.stale = as_before & self._overwritten  # one that is written once is a cache
        if len(self._outputs) < MOST_NAMES:
            self._overwritten |= new & (self._outputs.keys() | activity.written - activity.created)
            self._outputs |= {path: dates[path] for path in new if dates[path]}
        return new

    def _real_names(self, paths: set[str]) -> set[str]:
        """A private folder has links to large files, and those are still shared."""
        that_matter = filter(self._paths.matters, paths - self._shared)
        return {self._paths.name(os.path.realpath(path)) for path in that_matter}

    def _note_inputs(
        self, seen: Sightings, activity: Activity, scratch: set[str], readers: Readers
    ) -> bool:
        paths, has_digested = self._paths, False
        modules = set(filter(paths.is_source, seen.modules.values()))
        scripts = {p for p in seen.named if is_script(p) and date_of(p) < self._run_began}
        sure = (
            {p for p in seen.read if not Path(p).is_dir() or p in seen.copied} | modules | scripts
        )
        perhaps = self._read_by_others(seen, activity) | seen.perhaps_read
        for path in filter(
            paths.matters, (sure | perhaps) - scratch - self._shared | seen.databases
        ):
            if not (status_of(path) or paths.is_inside(path)):
                continue
            digest = _digest(path, seen.copied.get(path))
            is_whole = size_of(path) <= LARGEST_READ_BYTES and not Path(path).is_dir()
            digest = (
                digest
                if path in sure and is_whole and not paths.is_installed(path)
                else unsure(digest)
            )
            by = EVERYONE if path in modules or path in seen.perhaps_read else readers
            if self._outbox.tell_digests("inputs", {FILE + paths.name(path): digest}, by):
                has_digested = True
                if date_of(path) >= self._run_began and path not in {*modules, *seen.copied}:
                    self._outbox.tell(recent={paths.name(path)})
        return has_digested

    def _read_by_others(self, seen: Sightings, activity: Activity) -> set[str]:
        """By compiled code or a program, or by anyone else while the call lasted."""
        read = activity.read
        if not self._is_python:  # each worker reads the whole folder once, to copy it
            read, self._read_in_folder = read & self._read_in_folder, read | self._read_in_folder
        known = self._outbox.told.inputs
        return {
            path
            for path in read | seen.named
            if is_file(path)
            and (path not in activity.written or FILE + self._paths.name(path) in known)
        }


def _digest(path: str, date_of_copy: int | None) -> str:
    status = status_of(path)
    if date_of_copy and status and abs(status.st_mtime_ns - date_of_copy) > 10**6:
        return "edited-since-it-was-copied"
    return path_digest(Path(path), is_quick=True)
