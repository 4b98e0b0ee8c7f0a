"""What a simulator's process has to tell the driver. Files are named as in a fingerprint."""

from dataclasses import dataclass, field

from shapmill.simulators.observation.fingerprint import Fingerprint, is_sure, unsure
from shapmill.simulators.observation.readers import Readers, joined

MOST_NAMES = 10_000  # remembered, of a simulator that makes up a new one in every call


@dataclass
class Observations:
    inputs: Fingerprint = field(default_factory=dict)
    setting: Fingerprint = field(default_factory=dict)  # may differ from the driver's
    environment: Fingerprint = field(default_factory=dict)  # all of it, if a program got that
    readers: dict[str, Readers] = field(default_factory=dict)
    recent: set[str] = field(default_factory=set)  # inputs that are newer than the run
    written: set[str] = field(default_factory=set)
    created: set[str] = field(default_factory=set)
    logs: set[str] = field(default_factory=set)  # appended to
    scratch: set[str] = field(default_factory=set)  # that a call here wrote and then read
    filled: dict[str, str] = field(default_factory=dict)  # the same, once and whole: its digest
    churned: set[str] = field(default_factory=set)  # that somebody keeps writing and reading
    state: set[str] = field(default_factory=set)  # variables that calls have changed
    habits: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def add(self, later: "Observations") -> None:
        for kind, news in vars(later).items():
            getattr(self, kind).update(news)


# Habits.
RUNS_PROGRAMS = "runs programs"  # or a database, whose use of files is not seen
DRAWS = "draws random numbers"


class Outbox:
    """Tells each fact once."""

    def __init__(self) -> None:
        self.has_news = False
        self.told, self._news = Observations(), Observations()

    def take(self) -> Observations:
        news, self._news, self.has_news = self._news, Observations(), False
        return news

    def tell(self, **names: set[str]) -> None:
        for kind, found in names.items():
            told = getattr(self.told, kind)
            if len(told) < MOST_NAMES and (new := found - told):
                told |= new
                getattr(self._news, kind).update(new)
                self.has_news = True

    def tell_digests(self, kind: str, found: Fingerprint, readers: Readers | None = None) -> bool:
        """Whether any was news. What has been told as sure is not told again as unsure."""
        told, is_news = getattr(self.told, kind), False
        for key, digest in found.items():
            before = told.get(key)
            if before != digest and not (before and is_sure(before) and unsure(before) == digest):
                told[key] = getattr(self._news, kind)[key] = digest
                is_news = True
            known = self.told.readers.get(key)
            if readers and (every := joined(known or readers, readers)) != known:
                self.told.readers[key] = self._news.readers[key] = every
                self.has_news = True
        self.has_news |= is_news
        return is_news
