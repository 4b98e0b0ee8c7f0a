"""All that a run's processes have observed, put together in the driver."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from shapmill.core.digest import VARIABLE
from shapmill.simulators.observation.contents import MISSING, SOURCE_SUFFIXES
from shapmill.simulators.observation.environment import environment_digests
from shapmill.simulators.observation.fingerprint import (
    ENVIRONMENT,
    FILE,
    FOR_PROGRAMS,
    LISTING,
    Fingerprint,
    agree,
    for_programs,
    is_sure,
    look_up,
    sure,
    unsure,
)
from shapmill.simulators.observation.made_files import MadeFiles
from shapmill.simulators.observation.observations import RUNS_PROGRAMS, Observations
from shapmill.simulators.observation.readers import joined


class Evidence:
    def __init__(
        self,
        fingerprint: Fingerprint,
        readers: Mapping[str, Sequence[int]],
        search_path: Sequence[str],
        is_python: bool,
    ) -> None:
        self.fingerprint, self.readers = dict(fingerprint), {k: list(v) for k, v in readers.items()}
        self.seen = Observations()  # by any process
        self.edited: set[str] = set()  # inputs that have changed under the run
        self.drifted: set[str] = set()  # the same, of what is only perhaps an input
        self._search_path, self._environment = search_path, environment_digests()
        self._made_before = MadeFiles(search_path[0] if is_python else None)
        self._scratch_users: dict[str, set[str]] = defaultdict(set)
        self._contents: dict[str, set[str]] = defaultdict(set)  # of those; "" if not known
        self._settings: dict[str, dict[str, str]] = defaultdict(dict)  # a process for each digest
        self._environments: dict[str, Fingerprint] = {}  # a process for each distinct one

    @property
    def carried(self) -> tuple[str, ...]:
        """Files that one call made and another read: a cache, honest or not."""
        seen = self.seen
        older = (name for name in self._made_before.names if FILE + name in seen.inputs)
        return tuple(sorted({*older, *(seen.recent & seen.created)} - seen.logs))

    @property
    def runs_programs(self) -> bool:
        return RUNS_PROGRAMS in self.seen.habits

    @property
    def is_code_edited(self) -> bool:
        return any(Path(key).suffix.lower() in SOURCE_SUFFIXES for key in self.edited)

    def shared_scratch(self, least_users: int) -> list[str]:
        """Files that calls in different processes write and read, or seem to.

        If each put the same bytes in place at one stroke, none can have read another's.
        """
        users = self._scratch_users
        owned = (name for name, processes in users.items() if len(processes) >= least_users)
        varied = (name for name in owned if "" in (found := self._contents[name]) or len(found) > 1)
        return sorted({*varied, *(self.seen.churned - users.keys())})

    def list_made_files(self) -> None:
        """With their last dates, since calls may have written to them again."""
        self._made_before.add(self.seen.created | (self.seen.written & self._made_before.names))

    def forget_scratch(self) -> None:
        self._scratch_users.clear()
        self._contents.clear()
        self.seen.churned.clear()

    def add(self, seen: Observations, process: str, is_rerun: bool) -> None:
        # An editor may save an input as a new file, in the middle of a call.
        inputs = {key.removeprefix(FILE) for key, each in self.fingerprint.items() if is_sure(each)}
        seen.created -= inputs - seen.written
        known = set(self.fingerprint)
        self.seen.add(seen)
        self._made_before.add(seen.created)
        # A rerun may well use a name again that belongs to its coalition.
        for name, content in (
            () if is_rerun else (seen.filled | dict.fromkeys(seen.scratch, "")).items()
        ):
            self._scratch_users[name].add(process)
            self._contents[name].add(content)
        for key, digest in seen.inputs.items():
            self._add_input(key, digest)
        self._excuse_own_doing(seen)
        for key, digest in seen.setting.items():
            self._settings[key].setdefault(digest, process)
            self._watch(key)
        if seen.environment and seen.environment not in self._environments.values():
            self._environments[process] = seen.environment
        if seen.environment or (seen.inputs.keys() - known):
            self._watch_for_programs()
        for key, readers in seen.readers.items():
            self.readers[key] = list(joined(self.readers.get(key, readers), readers))

    def disagreements(self) -> Iterator[tuple[str, str, str]]:
        """Each thing that two processes found different, with those processes."""
        for key, processes in self._settings.items():
            first, *others = processes.values()
            yield from ((key, first, other) for other in others)
        for (one, ours), (other, theirs) in pairwise(self._environments.items()):
            yield from (
                (key, one, other) for key in ours | theirs if ours.get(key) != theirs.get(key)
            )

    def look_again(self) -> None:
        """What is only perhaps an input counts as it is now. If that is news, it has drifted."""
        for key, before in self.fingerprint.items():
            is_watched = key.startswith((FILE, LISTING)) and not is_sure(before)
            if is_watched and not agree(now := self._look_up(key), before):
                self.fingerprint[key] = unsure(now)
                self.drifted |= {key} if key.startswith(FILE) and not self._is_own(key) else set()
        self._watch_for_programs()

    def _watch_for_programs(self) -> None:
        if self._environments:
            self.fingerprint[FOR_PROGRAMS], keys = for_programs(self.fingerprint, self._search_path)
            for key in keys:
                self._watch(key)

    def _add_input(self, key: str, digest: str) -> None:
        is_new = not agree(digest, self.fingerprint.get(key, ""))
        if is_new and agree(digest, full := self._look_up(key)):
            digest = full if is_sure(digest) else unsure(full)  # which outlasts a new comment
        if self._is_own(key) or key.removeprefix(FILE) in self.seen.recent:
            digest = unsure(digest)
        known = self.fingerprint.setdefault(key, digest)
        if agree(known, digest):
            self.fingerprint[key] = sure(known) if is_sure(digest) else known
        elif not self._is_own(key):
            (self.edited if is_sure(known) else self.drifted).add(key)

    def _excuse_own_doing(self, seen: Observations) -> None:
        """What a model writes to, it may change."""
        endings = tuple(f".{name}" for name in seen.state)
        changed = [k for k in self.fingerprint if k.startswith(VARIABLE) and k.endswith(endings)]
        for key in (*changed, *(FILE + name for name in seen.written)):
            self.edited.discard(key)
            self.drifted.discard(key)
            if key in self.fingerprint:
                self.fingerprint[key] = unsure(self.fingerprint[key])
        for key in {FILE + name for name in self.seen.logs} & self.fingerprint.keys():
            if not is_sure(self.fingerprint[key]):  # somebody was only following it
                del self.fingerprint[key]
                self.drifted.discard(key)

    def _is_own(self, key: str) -> bool:
        name = key.removeprefix(FILE)
        return any(
            name in each for each in (self.seen.written, self.seen.created, self._made_before.names)
        )

    def _watch(self, key: str) -> None:
        """With the driver's own digest, since it is the next driver that will compare."""
        if key not in self.fingerprint:
            self.fingerprint[key] = unsure(self._look_up(key))

    def _look_up(self, key: str) -> str:
        if key.startswith(ENVIRONMENT):  # as it was before a simulator in this process could set it
            return self._environment.get(key.removeprefix(ENVIRONMENT), MISSING)
        return look_up(key, self._search_path, known=self.fingerprint.get(key, "")) or MISSING
