"""From what each call was seen to do, to what the driver needs to know of it."""

import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from shapmill.core.modules import is_local
from shapmill.execution.observation import audit
from shapmill.execution.observation.contents import (
    CLOCK_TICK_SECONDS,
    LARGEST_READ_BYTES,
    SOURCE_SUFFIXES,
    path_digest,
)
from shapmill.execution.observation.environment import (
    environment_digests,
    is_relevant,
    variable_digest,
)
from shapmill.execution.observation.fingerprint import (
    ENVIRONMENT,
    FILE,
    LISTING,
    PACKAGE,
    WHOLE_ENVIRONMENT,
    Fingerprint,
    file_name,
    unsure,
)
from shapmill.execution.observation.folder_watch import Activity, FolderWatch
from shapmill.execution.observation.readers import EVERYONE, Readers, joined
from shapmill.store.files import holds_store

_SYSTEM = ("/usr/", "/etc/", "/lib/", "/lib64/", "/bin/", "/sbin/", "/System/", "/Library/")
_NOT_FILES = ("/proc/", "/sys/", "/dev/fd/", "/dev/pts/")
_MOST_PATHS = 10_000  # remembered, of a simulator that makes up a new name in every call


@dataclass
class Observations:
    """News from a simulator's process. Files are named as in a fingerprint."""

    inputs: Fingerprint = field(default_factory=dict)
    setting: Fingerprint = field(default_factory=dict)  # may differ from the driver's
    readers: dict[str, Readers] = field(default_factory=dict)
    recent: set[str] = field(default_factory=set)  # inputs that are newer than the run
    written: set[str] = field(default_factory=set)
    created: set[str] = field(default_factory=set)
    logs: set[str] = field(default_factory=set)  # appended to
    scratch: Counter[str] = field(default_factory=Counter)  # calls that wrote and then read each
    state: set[str] = field(default_factory=set)  # variables that calls have changed
    launched_in: set[str] = field(default_factory=set)  # where the first program was

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def add(self, later: "Observations") -> None:
        for name, news in vars(later).items():
            getattr(self, name).update(news)


class Observer:
    """Lives beside the simulator, and tells each fact once."""

    def __init__(self, search_path: Sequence[str], run_began: float, watches_folder: bool) -> None:
        self.news = Observations()
        self.has_news = False  # perhaps; it is quicker to ask than the news itself
        self.declared: list[Path] = []
        self._search_path, self._run_began = search_path, run_began
        self._folder = search_path[0]
        self._watch = FolderWatch(self._folder if watches_folder else None)
        self._modules = set(sys.modules)
        self._told = Observations()
        audit.take_sightings()  # of whatever ran in this process before
        self._logs: set[str] = set()
        self._sizes: dict[str, int] = {}  # of the files that were written and read by anyone
        self._is_of_interest = lru_cache(_MOST_PATHS)(self._is_of_interest)  # type: ignore[method-assign]
        self._name = lru_cache(_MOST_PATHS)(lambda path: file_name(Path(path), search_path))

    def close(self) -> None:
        self._watch.close()

    def take_news(self) -> Observations:
        news, self.news, self.has_news = self.news, Observations(), False
        return news

    def sightings(self) -> audit.Sightings | None:
        """What has happened in this process since the last look."""
        if len(sys.modules) != len(self._modules):
            modules = dict(sys.modules)
            for name in modules.keys() - self._modules:
                file = getattr(modules[name], "__dict__", {}).get("__file__")
                audit.sightings().modules[name] = file if isinstance(file, str) else ""
            self._modules = set(modules)
        return audit.take_sightings()

    def note(self, seen: audit.Sightings | None, mask: int | None, seconds: float) -> bool:
        """Take in one call, and say whether it made a file. With no mask it counts for all."""
        seen, activity = seen or audit.Sightings(), self._watch.news()
        readers = EVERYONE if mask is None else (mask, mask)
        with audit.deafened():
            self.news.logs |= self._lasting(seen.appended - self._logs)
            self._logs |= seen.appended
            if not self._told.launched_in:
                self._told.launched_in = self.news.launched_in = seen.launched_in
            scratch = self._note_scratch(seen, activity, time.time() - seconds)
            created = self._note_writes(seen, activity)
            self._note_reads(seen, activity, scratch, readers)
            self._note_setting(seen, readers)
            for path in self.declared:
                self._tell_input(
                    FILE + self._name(str(path)), path_digest(path, True, is_quick=True)
                )
        if self.news.inputs:
            self._watch.news()  # of our own reading
        self.has_news = bool(self.news)
        return bool(created)

    def note_state(self, variables: set[str]) -> None:
        self.news.state |= variables - self._told.state
        self._told.state |= variables
        self.has_news |= bool(self.news.state)

    def _note_scratch(self, seen: audit.Sightings, activity: Activity, began: float) -> set[str]:
        """Files that a call wrote and then read, which another call could overwrite in between."""
        own = seen.read_back | (seen.written & (seen.named | activity.read))
        if seen.launched_in:
            own |= {
                p for p in seen.read - seen.written if not 0 < _date(p) < began - CLOCK_TICK_SECONDS
            }
            # What a program does in a folder that is not watched can only be assumed.
            blind = (f for f in seen.launched_in if not self._is_watched(f))
            own |= {p for folder in blind for p in seen.written if str(Path(p).parent) == folder}
        calls = Counter(own)
        for path in activity.read & activity.written - own:
            # This may have been another worker's call, so only a second time counts. Logs grow.
            size = _size(path)
            if size <= self._sizes.get(path, -1):
                calls[path] = 2
            if len(self._sizes) < _MOST_PATHS:
                self._sizes[path] = size
        for path in filter(self._is_of_interest, calls.keys() - self._logs):
            name = self._name(os.path.realpath(path))
            if self._told.scratch[name] < 2 and len(self._told.scratch) < _MOST_PATHS:
                self._told.scratch[name] += calls[path]
                self.news.scratch[name] += calls[path]
        return own

    def _note_writes(self, seen: audit.Sightings, activity: Activity) -> set[str]:
        made = seen.created | (activity.created if seen.launched_in else set())
        created = self._lasting(made - self._logs)
        for kind, names in (
            ("created", created),
            ("written", self._lasting(seen.written)),
        ):
            if len(told := getattr(self._told, kind)) < _MOST_PATHS:
                getattr(self.news, kind).update(names - told)
                told |= names
        return created

    def _note_reads(
        self, seen: audit.Sightings, activity: Activity, scratch: set[str], readers: Readers
    ) -> None:
        modules = {file for file in seen.modules.values() if self._is_source(file)}
        scripts = {p for p in seen.named if self._is_script(p) and _date(p) < self._run_began}
        sure = {path for path in seen.read if not os.path.isdir(path) or path in seen.copied}  # noqa: PTH112
        sure |= modules | scripts
        told = self._told.inputs
        by_others = (
            path
            for path in activity.read | seen.named
            if (path not in activity.written or FILE + self._name(path) in told)
            and (os.path.isfile(path) and not path.endswith(".pyc"))  # noqa: PTH113
        )
        for path in (sure | {*by_others, *seen.perhaps_read}) - scratch - self._logs:
            is_ours = self._is_inside(path)
            if not self._is_of_interest(path) or not (is_ours or _date(path)):
                continue
            key = FILE + self._name(path)
            is_outdated = path in seen.copied and abs(seen.copied[path] / 1e9 - _date(path)) > 1e-3
            digest = (
                "outdated"
                if is_outdated and seen.copied[path] > 1e9
                else path_digest(Path(path), is_quick=True)
            )
            is_sure = path in sure and (is_ours or not _is_installed(path))
            is_small = _size(path) <= LARGEST_READ_BYTES and not os.path.isdir(path)  # noqa: PTH112
            is_recent = _date(path) >= self._run_began and path not in {*modules, *seen.copied}
            if (
                self._tell_input(key, digest if is_sure and is_small else unsure(digest))
                and is_recent
            ):
                self.news.recent.add(self._name(path))
            self._tell_readers(key, EVERYONE if path in modules | seen.perhaps_read else readers)

    def _note_setting(self, seen: audit.Sightings, readers: Readers) -> None:
        found = {ENVIRONMENT + n: variable_digest(n) for n in seen.variables if is_relevant(n)}
        if seen.took_whole_environment and WHOLE_ENVIRONMENT not in self._told.setting:
            whole = {ENVIRONMENT + name: each for name, each in environment_digests().items()}
            self._tell_setting(whole | {WHOLE_ENVIRONMENT: ""}, EVERYONE)
        for pattern in filter(self._is_of_interest, seen.patterns):
            # The study's own folder gains a file whenever a table is saved.
            if pattern != os.path.join(self._folder, "*") and self._is_inside(pattern):  # noqa: PTH118
                folder = Path(pattern).parent
                if folder.is_dir() or "*" in str(folder):
                    found[LISTING + self._name(pattern)] = ""
        self._tell_setting(found, readers)
        self.note_packages(
            name for name, file in seen.modules.items() if file and not is_local(file)
        )

    def note_packages(self, modules: Iterable[str]) -> None:
        names = {name.partition(".")[0] for name in modules} - {
            "shapmill",
            *sys.stdlib_module_names,
        }
        known = ((name, getattr(sys.modules.get(name), "__dict__", {})) for name in names)
        found = {
            PACKAGE + name: f"{facts.get('__version__')} {_size(facts.get('__file__') or '')}"
            for name, facts in known
        }
        self._tell_setting(found, EVERYONE)

    def _tell_input(self, key: str, digest: str) -> bool:
        told = self._told.inputs
        is_news = told.get(key) not in (digest, digest.removesuffix(unsure("")))
        if is_news:
            told[key] = self.news.inputs[key] = digest
        return is_news

    def _tell_setting(self, found: Fingerprint, readers: Readers) -> None:
        for key, digest in found.items():
            if key not in self._told.setting:
                self._told.setting[key] = self.news.setting[key] = digest
            self._tell_readers(key, readers)

    def _tell_readers(self, key: str, readers: Readers) -> None:
        told = self._told.readers
        if (every := joined(told.get(key, readers), readers)) != told.get(key):
            told[key] = self.news.readers[key] = every

    def _lasting(self, paths: set[str]) -> set[str]:
        return {self._name(path) for path in filter(self._is_of_interest, paths) if _date(path)}

    def _is_inside(self, path: str) -> bool:
        return path == self._folder or path.startswith(self._folder.rstrip(os.sep) + os.sep)

    def _is_watched(self, folder: str) -> bool:
        return self._watch.can_see and self._is_inside(folder)

    def _is_of_interest(self, path: str) -> bool:
        """Not what libraries are made of or keep for themselves, and not a store."""
        where = Path(path)
        if path.startswith(_NOT_FILES) or str(where.parent) == "/dev" or not is_local(path):
            return False
        home = os.path.commonpath([path, self._folder])
        inner = where.relative_to(home).parts[:-1]
        is_hidden = home != self._folder and any(part.startswith(".") for part in inner)
        return not (
            is_hidden or "__pycache__" in inner or any(map(holds_store, (where, *where.parents)))
        )

    def _is_source(self, file: str) -> bool:
        """Leaves out code that libraries generate and import from their caches."""
        entries = (Path(entry).absolute() for entry in (*self._search_path, *sys.path))
        is_found = self._is_of_interest(file) if Path(file).is_absolute() else False
        is_temporary = Path(file).is_relative_to(tempfile.gettempdir())
        return is_found and (not is_temporary or any(map(Path(file).is_relative_to, entries)))

    def _is_script(self, path: str) -> bool:
        is_code = Path(path).suffix.lower() in SOURCE_SUFFIXES or os.access(path, os.X_OK)
        return os.path.isfile(path) and is_code  # noqa: PTH113


def _is_installed(path: str) -> bool:
    """Then its upgrade is no more a new model than one of numpy is."""
    return path.startswith(_SYSTEM) or Path(path).parent.name == "bin"


def _date(path: str) -> float:
    """When it was last written, or 0 if it is not there."""
    try:
        return max(os.stat(path).st_mtime, 1)  # noqa: PTH116
    except (OSError, ValueError):
        return 0


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size  # noqa: PTH116
    except (OSError, ValueError):
        return 0
