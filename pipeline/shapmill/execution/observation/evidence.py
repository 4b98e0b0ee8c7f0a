"""All that a run's processes have observed, put together in the driver."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from shapmill.execution.observation.contents import MISSING, SOURCE_SUFFIXES
from shapmill.execution.observation.environment import environment_digests
from shapmill.execution.observation.fingerprint import (
    ENVIRONMENT,
    FILE,
    LISTING,
    Fingerprint,
    agree,
    is_sure,
    look_up,
    unsure,
)
from shapmill.execution.observation.observer import Observations
from shapmill.execution.observation.readers import joined


class Evidence:
    def __init__(
        self,
        fingerprint: Fingerprint,
        readers: Mapping[str, Sequence[int]],
        search_path: Sequence[str],
        is_command: bool,
    ) -> None:
        self.fingerprint, self.readers = dict(fingerprint), {k: list(v) for k, v in readers.items()}
        self.edited: set[str] = set()  # inputs that have changed under the run
        self.drifted: set[str] = set()  # the same, of what is only perhaps an input
        self.scratch: Counter[str] = Counter()
        self.state: set[str] = set()
        self.runs_programs = is_command  # whose files outside the study's folder go unseen
        self._search_path, self._environment = search_path, environment_digests()
        self._recent: set[str] = set()
        self._written: set[str] = set()
        self._created: set[str] = set()
        self._logs: set[str] = set()
        self._settings: dict[str, dict[str, str]] = defaultdict(dict)  # a process for each digest

    @property
    def carried(self) -> tuple[str, ...]:
        """Files that one call made and another read: a cache, honest or not."""
        return tuple(sorted(self._recent & self._created))

    @property
    def rewritten(self) -> list[str]:
        return sorted(self._recent & self._written)

    @property
    def is_code_edited(self) -> bool:
        return any(Path(key).suffix.lower() in SOURCE_SUFFIXES for key in self.edited)

    def add(self, seen: Observations, process: str, is_rerun: bool) -> None:
        self._recent |= seen.recent
        self._written |= seen.written
        self._created |= seen.created
        self.state |= seen.state
        self.runs_programs |= bool(seen.launched_in)
        if not is_rerun:  # which may well use a name again that belongs to its coalition
            self.scratch += seen.scratch
        for key in (FILE + name for name in seen.written):  # what a model writes, it may change
            self.edited.discard(key)
            if key in self.fingerprint:
                self.fingerprint[key] = unsure(self.fingerprint[key])
        for key, digest in seen.inputs.items():
            self._add_input(key, digest)
        self._logs |= {FILE + name for name in seen.logs}
        for key in self._logs & self.fingerprint.keys():  # somebody was following it
            if not is_sure(self.fingerprint[key]):
                del self.fingerprint[key]
                self.drifted.discard(key)
        for key, digest in seen.setting.items():
            self._settings[key].setdefault(digest, process)
            if key not in self.fingerprint:  # the driver's own, since the next driver will compare
                self.fingerprint[key] = unsure(self._look_up(key))
        for key, readers in seen.readers.items():
            self.readers[key] = list(joined(self.readers.get(key, readers), readers))

    def disagreements(self) -> Iterator[tuple[str, str, str]]:
        """Each thing that two processes found different, with those processes."""
        for key, processes in self._settings.items():
            first, *others = processes.values()
            yield from ((key, first, other) for other in others)

    def look_again(self) -> None:
        """Notice what is only perhaps an input and has changed since it was first seen."""
        for key, now in self._unsure_files().items():
            if not agree(now, self.fingerprint[key]) and not self._is_models_own(key):
                self.drifted.add(key)

    def settle(self) -> None:
        """Once reruns have passed: such things count as they are now."""
        self.fingerprint |= {
            key: now
            for key, now in self._unsure_files().items()
            if not agree(now, self.fingerprint[key])
        }

    def _unsure_files(self) -> Fingerprint:
        keys = (key for key, digest in self.fingerprint.items() if not is_sure(digest))
        return {key: unsure(self._look_up(key)) for key in keys if key.startswith((FILE, LISTING))}

    def _add_input(self, key: str, digest: str) -> None:
        if not agree(digest, self.fingerprint.get(key, "")) and agree(
            digest, full := self._look_up(key)
        ):
            digest = full if is_sure(digest) else unsure(full)  # which outlasts a new comment
        if self._is_models_own(key) or key.removeprefix(FILE) in self._recent:
            digest = unsure(digest)
        known = self.fingerprint.setdefault(key, digest)
        if agree(known, digest):
            self.fingerprint[key] = known.removesuffix(unsure("")) if is_sure(digest) else known
        elif not self._is_models_own(key):
            (self.edited if is_sure(known) else self.drifted).add(key)

    def _is_models_own(self, key: str) -> bool:
        name = key.removeprefix(FILE)
        return name in self._written or name in self._created

    def _look_up(self, key: str) -> str:
        if key.startswith(ENVIRONMENT):  # as it was before a simulator in this process could set it
            return self._environment.get(key.removeprefix(ENVIRONMENT), MISSING)
        return look_up(key, self._search_path, known=self.fingerprint.get(key, "")) or MISSING


def is_inside(name: str) -> bool:
    """Whether a file is in the study's folder."""
    return not name.startswith((os.sep, os.pardir + os.sep))
