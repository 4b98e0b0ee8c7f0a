"""A loaded simulator whose every call is observed, and isolated as far as it needs."""

import math
import threading
import time
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np

from shapmill.core.masks import ints_from_words
from shapmill.core.tasks import Failure, Tasks
from shapmill.simulators.caller import Caller, Job, Outcome
from shapmill.simulators.isolation.folders import hiding
from shapmill.simulators.isolation.forks import Forks, Loaded, Tell
from shapmill.simulators.isolation.measures import CHANGED, DREW, FORKED, USED, Isolation
from shapmill.simulators.isolation.policy import Policy
from shapmill.simulators.objects import GivenFunction
from shapmill.simulators.observation import audit
from shapmill.simulators.observation.observations import DRAWS
from shapmill.simulators.observation.observer import Observer
from shapmill.simulators.observation.state import State, global_positions
from shapmill.simulators.restoring import Restoration

Outcomes = Generator[Outcome, None, None]
_UNSEEN_SECONDS = 1e-3  # of calls, after which the folder is looked at even if Python did nothing


class Host:
    """`bystanders` are the driver's own threads, if this is the driver's process."""

    def __init__(
        self,
        job: Job,
        observer: Observer,
        restoration: Restoration,
        tell: Tell = lambda *_: None,
        bystanders: frozenset[int | None] | None = None,
    ) -> None:
        self.observer, self._job, self._restoration, self._tell = observer, job, restoration, tell
        self._is_in_driver, self._bystanders = bystanders is not None, bystanders or ()
        self._is_python, self._is_used = job.simulator.is_python, False
        self._noted_at, self._harmless_files = 0.0, set[str]()
        self._forks: Forks | None = None
        self._policy = Policy(may_fork=False)
        threads = set(threading.enumerate() if self._is_in_driver else [threading.current_thread()])
        observer.declared, positions = job.simulator.data_files(), global_positions()
        with audit.listening(self._bystanders):
            self.caller = Caller(job, lambda text: tell("warning", text))
        seen = observer.sightings() or audit.Sightings()
        draws = seen.took_entropy or positions != global_positions()
        observer.note_load(seen, job.mixer, time.time() - job.began)
        self._state = State(self.caller.function if self._is_python else None)
        if self._is_python:
            observer.note_packages(["python", "numpy", *self._state.packages])
            self._prepare_forks(
                Loaded(job, self.caller, self._state, observer, restoration, draws), threads
            )

    def outcomes(self, tasks: Tasks, isolation: Isolation) -> Outcomes:
        """Each call is made when its outcome is asked for. It stops if a new process is needed."""
        start, files = 0, self.observer.files
        while start < len(tasks):
            is_spent = isolation.fresh and self._is_used and not self._will_fork(isolation)
            if is_spent and not self._is_in_driver:
                return
            with closing(self._next_calls(tasks[start:], isolation)) as calls:
                for outcome in calls:
                    if files.stale:
                        outcome = self._without_stale_files(
                            tasks[start : start + outcome.tasks], isolation, outcome
                        )
                    start += outcome.tasks
                    yield outcome

    def close(self) -> None:
        if self._forks:
            self._forks.close()
        self._forks = None

    def _prepare_forks(self, loaded: Loaded, harmless_threads: set[threading.Thread]) -> None:
        with suppress(OSError):  # there is no memory for a copy
            self._forks = None if self._state.has_pool else Forks(loaded, harmless_threads)
        if self._forks and not (self._forks.is_safe or self._is_in_driver):
            self.close()  # a worker can start a new child instead
        if self._forks and self._restoration.filled:
            self.observer.outbox.tell(state=set(self._restoration.filled))
            self._is_used = True
        # Whoever hands us a function of this process may be watching what its calls leave.
        is_watched = self._is_in_driver and isinstance(self._job.simulator.source, GivenFunction)
        if self._forks and self._forks.is_safe and not is_watched:
            self._policy = Policy(may_fork=not self._forks.open_files.are_written)

    def _will_fork(self, isolation: Isolation) -> bool:
        if self._forks is None or not isolation.fresh:
            return self._forks is not None and self._policy.forks
        # In a driver with threads, such as a notebook, a fork mostly works, but may deadlock.
        has_cause = bool(self.observer.outbox.told.state) or isolation.scramble
        return self._forks.is_safe or has_cause or isolation.patience == math.inf

    def _next_calls(self, tasks: Tasks, isolation: Isolation) -> Outcomes:
        forks = self._will_fork(isolation)
        if not (forks or isolation.fresh or isolation.hidden):
            yield from self._here(tasks, isolation)
            return
        tasks = tasks if self._job.simulator.vectorized else tasks[:1]
        with hiding(self._job.simulator.folder / name for name in isolation.hidden):
            made = self._in_fork(tasks, isolation) if forks else list(self._here(tasks, isolation))
        yield from made

    def _without_stale_files(self, tasks: Tasks, isolation: Isolation, outcome: Outcome) -> Outcome:
        """A program that fails quietly leaves the last call's output to be read as its own."""
        files = self.observer.files
        stale, files.stale = files.stale - self._harmless_files, set()
        if not stale or isinstance(outcome.ending, Failure) or outcome.tasks > 1:
            return outcome
        hidden = (*isolation.hidden, *stale)
        again = next(self._next_calls(tasks, replace(isolation, hidden=hidden)), outcome)
        if again.ending == outcome.ending and np.array_equal(again.values, outcome.values):
            self._harmless_files |= stale
        return again

    def _here(self, tasks: Tasks, isolation: Isolation) -> Outcomes:
        policy, observer, row = self._policy, self.observer, 0
        if isolation.scramble and not self._is_in_driver:
            self._state.scramble_generators()
        self.caller.trace = USED * self._is_used
        with audit.listening(self._bystanders), self.caller.hearing_logs():
            for outcome in self.caller.outcomes(tasks):
                policy.seconds += outcome.seconds
                seen, trace = observer.sightings(), 0
                if policy.seconds >= policy.next_look and self._is_python:
                    trace = self._look(outcome, seen)
                if seen or observer.declared or policy.seconds >= self._noted_at:
                    # What a call keeps in memory, later calls may use without reading it.
                    reader = None if trace & CHANGED else tasks[row : row + outcome.tasks]
                    trace |= self._note(seen, reader, outcome.seconds)
                if self._is_python and not self._is_used:
                    self._is_used, self.caller.trace = True, USED
                yield outcome._replace(trace=outcome.trace | trace) if trace else outcome
                row += outcome.tasks
                if policy.forks:
                    return

    def _in_fork(self, tasks: Tasks, isolation: Isolation) -> list[Outcome]:
        assert self._forks
        patience = isolation.patience if self._is_in_driver else math.inf
        if (forked := self._forks.call(tasks, isolation, patience, self._tell)) is None:
            self.close()
            return []
        in_calls = sum(outcome.seconds for outcome in forked.outcomes)
        self._policy.seconds += in_calls
        if not isolation.fresh:
            self._policy.forked(forked.seconds, in_calls)
        trace = FORKED | self._note(forked.sightings, tasks, forked.seconds)
        return [outcome._replace(trace=trace) for outcome in forked.outcomes]

    def _look(self, outcome: Outcome, seen: audit.Sightings | None) -> int:
        began = time.perf_counter()
        with audit.deafened():
            change = self._state.change()
        if not isinstance(outcome.ending, Failure):
            self._restoration.refuse_lost_settings(change.variables)
        if change.only_counts and seen and seen.written:
            self._policy.never_fork()
        self._policy.looked(change, outcome.seconds, time.perf_counter() - began)
        self.observer.outbox.tell(
            state=change.variables, habits={DRAWS} if change.has_drawn else set()
        )
        return CHANGED * bool(change.variables) | DREW * change.has_drawn

    def _note(self, seen: audit.Sightings | None, tasks: Tasks | None, seconds: float) -> int:
        self._noted_at = self._policy.seconds + _UNSEEN_SECONDS
        mask = ints_from_words(tasks.masks)[0] if tasks and len(tasks) == 1 else None
        has_drawn = bool(seen and seen.took_entropy)
        self.observer.outbox.tell(habits={DRAWS} if has_drawn else set())
        return CHANGED * self.observer.note(seen, mask, seconds) | DREW * has_drawn
