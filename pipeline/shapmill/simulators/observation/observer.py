"""From what each call was seen to do, to what the driver needs to know of it."""

import os
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

from shapmill.core.modules import is_local
from shapmill.simulators.observation import audit
from shapmill.simulators.observation.contents import path_digest
from shapmill.simulators.observation.environment import (
    environment_digests,
    is_relevant,
    variable_digest,
)
from shapmill.simulators.observation.files import FileObserver
from shapmill.simulators.observation.fingerprint import ENVIRONMENT, FILE, LISTING, PACKAGE
from shapmill.simulators.observation.observations import RUNS_PROGRAMS, Outbox
from shapmill.simulators.observation.paths import Paths, is_file, size_of
from shapmill.simulators.observation.reach import reach
from shapmill.simulators.observation.readers import EVERYONE, Readers

_MOST_PATTERNS = 200


class Observer:
    """Lives beside the simulator."""

    def __init__(self, search_path: Sequence[str], run_began: float, is_python: bool) -> None:
        self.outbox, self._paths = Outbox(), Paths(search_path)
        self.files = FileObserver(self._paths, self.outbox, run_began, is_python)
        self.declared: list[Path] = []
        self._is_python = is_python
        self._modules = set(sys.modules)
        self._patterns: set[str] = set()
        audit.take_sightings()  # of whatever ran in this process before

    def sightings(self) -> audit.Sightings | None:
        """What has happened in this process since the last look."""
        if len(sys.modules) != len(self._modules):
            modules = dict(sys.modules)
            for name in modules.keys() - self._modules:
                file = getattr(modules[name], "__dict__", {}).get("__file__")
                audit.sightings().modules[name] = file if isinstance(file, str) else ""
            self._modules = set(modules)
        return audit.take_sightings()

    @audit.deafened()
    def note(self, seen: audit.Sightings | None, mask: int | None, seconds: float) -> bool:
        """Take in one call, and say whether it made a file. With no mask it counts for all."""
        seen, readers = seen or audit.Sightings(), EVERYONE if mask is None else (mask, mask)
        for path in self.declared:
            digest = path_digest(path, is_declared=True, is_quick=True)
            self.outbox.tell_digests("inputs", {FILE + self._paths.name(str(path)): digest})
        if seen.launched_in or seen.databases or not self._is_python:
            self.outbox.tell(habits={RUNS_PROGRAMS})
        self._note_environment(seen, readers)
        self._note_patterns(seen.patterns, readers)
        self.note_packages(n for n, file in seen.modules.items() if file and not is_local(file))
        return self.files.note(seen, readers, time.time() - seconds)

    def note_load(self, seen: audit.Sightings, parameters: object, seconds: float) -> None:
        """Compiled code may open a distant file that a parameter names, and nobody would see."""
        values = (found.value for found in reach(parameters))
        texts = {str(value) for value in values if isinstance(value, str | PurePath)}
        named = (
            os.path.normpath(Path(self._paths.folder, text)) for text in texts if os.sep in text
        )
        seen.perhaps_read.update(p for p in named if is_file(p) and not self._paths.is_inside(p))
        self.note(seen, None, seconds)

    def note_packages(self, modules: Iterable[str]) -> None:
        for name in {module.partition(".")[0] for module in modules}:
            if name != "shapmill" and name not in sys.stdlib_module_names:
                facts = getattr(sys.modules.get(name), "__dict__", {})
                version = f"{facts.get('__version__')} {size_of(facts.get('__file__') or '')}"
                self.outbox.tell_digests("setting", {PACKAGE + name: version}, EVERYONE)

    def _note_environment(self, seen: audit.Sightings, readers: Readers) -> None:
        told = self.outbox.told
        for name in filter(is_relevant, seen.variables):
            key = ENVIRONMENT + name  # as first found, since the simulator may set it
            digest = told.setting.get(key) or variable_digest(name)
            self.outbox.tell_digests("setting", {key: digest}, readers)
        if seen.took_whole_environment and not told.environment:
            whole = {ENVIRONMENT + name: each for name, each in environment_digests().items()}
            self.outbox.tell_digests("environment", whole)

    def _note_patterns(self, patterns: set[str], readers: Readers) -> None:
        # The study's own folder gains a file whenever a table is saved.
        for pattern in patterns - {self._paths.folder, f"{self._paths.folder}{os.sep}*"}:
            has_room = len(self._patterns) < _MOST_PATTERNS or pattern in self._patterns
            if has_room and self._paths.is_inside(pattern) and self._paths.matters(pattern):
                self._patterns.add(pattern)
                self.outbox.tell_digests(
                    "setting", {LISTING + self._paths.name(pattern): ""}, readers
                )
