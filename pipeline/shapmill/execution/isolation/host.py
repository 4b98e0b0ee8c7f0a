"""A loaded simulator whose every call is observed, and isolated as far as it needs."""

import math
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, suppress

from shapmill.core.masks import ints_from_words
from shapmill.core.tasks import Failure, Tasks
from shapmill.execution.child.endings import describe_death
from shapmill.execution.isolation.folders import hiding
from shapmill.execution.isolation.measures import CHANGED, FORKED, USED, Isolation
from shapmill.execution.isolation.policy import Policy
from shapmill.execution.isolation.spare import Spare
from shapmill.execution.observation import audit
from shapmill.execution.observation.observer import Observer
from shapmill.execution.observation.state import State, noticing_draws
from shapmill.execution.simulator.caller import Caller, Job, Outcome, SimulationFailedError
from shapmill.execution.simulator.functions import NamedFunction
from shapmill.execution.simulator.objects import GivenFunction

Tell = Callable[..., None]  # takes ("warning", text), or ("calling", the pid of a fork or None)
_UNSEEN_SECONDS = 1e-3  # of calls, after which the folder is looked at even if Python did nothing


class Host:
    """`bystanders` are the driver's own threads, if this is the driver's process."""

    def __init__(
        self,
        job: Job,
        observer: Observer,
        tell: Tell = lambda *_: None,
        bystanders: frozenset[int | None] | None = None,
    ) -> None:
        self.observer, self._job, self._tell = observer, job, tell
        self._is_in_driver, self._bystanders = bystanders is not None, bystanders or ()
        self._is_used = self._has_state = False
        self._noted_at = 0.0
        self._spare: Spare | None = None
        source, threads = job.simulator.source, set(threading.enumerate())
        observer.declared = job.simulator.data_files()
        with self._listening(), noticing_draws() as self._draws_on_import:
            self.caller = Caller(job, lambda text: self._tell("warning", text))
        observer.note(observer.sightings(), None, time.time() - job.began)
        self._is_python = job.simulator.is_python
        self._state = State(self.caller.function if self._is_python else None)
        if self._is_python:
            observer.note_packages(["python", "numpy", *self._state.packages])
            self._make_spare(threads if self._is_in_driver else {threading.current_thread()})
        # Whoever hands us a function of this process may be watching what its calls leave.
        is_watched = self._is_in_driver and isinstance(source, GivenFunction)
        self._policy = Policy(bool(self._spare and self._spare.is_safe) and not is_watched)

    def outcomes(self, tasks: Tasks, isolation: Isolation) -> Generator[Outcome, None, None]:
        """Each call is made when its outcome is asked for. It stops if a new process is needed."""
        files = [self._job.simulator.folder / name for name in isolation.hidden]
        start = 0
        while start < len(tasks):
            forks = self._forks(isolation)
            is_spent = isolation.fresh and self._is_used and self._is_python and not forks
            if is_spent and not self._is_in_driver:
                return
            is_single = (forks or isolation.fresh or files) and not self._job.simulator.vectorized
            part = tasks[start : start + 1 if is_single else None]
            if forks or files:
                with hiding(files):
                    made = [*(self._in_fork if forks else self._here)(part, isolation)]
                calls: Iterator[Outcome] = (outcome for outcome in made)
            else:
                calls = self._here(part, isolation)
            with closing(calls):  # type: ignore[type-var]
                for outcome in calls:
                    start += outcome.tasks
                    yield outcome

    def close(self) -> None:
        if self._spare:
            self._spare.close()
        self._spare = None

    def _listening(self) -> AbstractContextManager[None]:
        return audit.listening(self._bystanders)

    def _make_spare(self, harmless: set[threading.Thread]) -> None:
        self._state.flush_files()
        with suppress(OSError):  # there is no memory for a copy
            self._spare = Spare(self._call_for_spare)
            self._spare.is_safe &= harmless.issuperset(threading.enumerate())
            if not (self._spare.is_safe or self._is_in_driver):  # a worker can start a new child
                self.close()

    def _forks(self, isolation: Isolation) -> bool:
        if self._spare is None or not isolation.fresh:
            return self._spare is not None and self._policy.forks
        # In a driver with threads, such as a notebook, a fork mostly works, but may deadlock.
        is_routine = isolation.patience < math.inf and not (self._has_state or isolation.scramble)
        return self._spare.is_safe or not is_routine

    def _here(self, tasks: Tasks, isolation: Isolation) -> Iterator[Outcome]:
        policy, observer, row = self._policy, self.observer, 0
        if isolation.scramble and not self._is_in_driver and not self._is_used:
            self._state.scramble_generators()
        self.caller.trace = USED if self._is_used and self._is_python else 0
        with self._listening(), self.caller.hearing_logs():
            for outcome in self.caller.outcomes(tasks):
                policy.seconds += outcome.seconds
                seen, has_changed = observer.sightings(), False
                if policy.seconds >= policy.next_look and self._is_python:
                    has_changed = self._look(outcome.seconds)
                if seen or observer.declared or policy.seconds >= self._noted_at:
                    # What a call keeps in memory, later calls may use without reading it.
                    reader = None if has_changed else tasks[row : row + outcome.tasks]
                    has_changed |= self._note(seen, reader, outcome.seconds)
                if not self._is_used:
                    self._is_used, self.caller.trace = True, USED * self._is_python
                yield outcome._replace(trace=outcome.trace | CHANGED) if has_changed else outcome
                row += outcome.tasks
                if policy.forks:
                    return

    def _look(self, call_seconds: float) -> bool:
        began = time.perf_counter()
        with audit.deafened():
            change = self._state.change()
        self._policy.looked(change, call_seconds, time.perf_counter() - began)
        self.observer.note_state(change.variables)
        self._has_state |= bool(change.variables)
        return bool(change.variables)

    def _note(self, seen: audit.Sightings | None, tasks: Tasks | None, seconds: float) -> bool:
        self._noted_at = self._policy.seconds + _UNSEEN_SECONDS
        mask = ints_from_words(tasks.masks)[0] if tasks and len(tasks) == 1 else None
        return self.observer.note(seen, mask, seconds)

    def _in_fork(self, tasks: Tasks, isolation: Isolation) -> Iterator[Outcome]:
        assert self._spare
        began, outcomes = time.perf_counter(), []
        warned: list[str] = []
        seen, ending = None, None
        patience = (
            math.inf if self._spare.is_safe and not self._is_in_driver else isolation.patience
        )
        try:
            with closing(self._spare.run((tasks, isolation), patience)) as messages:  # type: ignore[type-var]
                for kind, content in messages:
                    match kind:
                        case "outcomes":
                            outcomes, seen = content
                        case "ended":
                            ending = Failure(*describe_death(content), warnings=warned)
                        case _:
                            warned += [content] * (kind == "warning")
                            self._tell(kind, content)
        except SimulationFailedError as error:  # the driver's alarm
            ending = error.failure
        self._tell("calling", None)
        seconds = time.perf_counter() - began
        if not (outcomes or ending):  # it has deadlocked, or the spare has been killed
            self.close()
            return
        outcomes = outcomes or [Outcome(ending, [], seconds, len(tasks), FORKED)]  # type: ignore[arg-type]
        in_calls = sum(outcome.seconds for outcome in outcomes)
        self._policy.seconds += in_calls
        if not isolation.fresh:
            self._policy.forked(seconds, in_calls)
        trace = FORKED | CHANGED * self._note(seen, tasks, seconds)
        yield from (outcome._replace(trace=trace) for outcome in outcomes)

    def _call_for_spare(self, request: tuple[Tasks, Isolation], send: Tell) -> None:
        (tasks, isolation), source = request, self._job.simulator.source
        self._tell, self._bystanders = send, ()
        self.caller.adopt_this_process()
        with self._listening(), self.caller.hearing_logs():
            is_due = isolation.scramble or (isolation.reload and self._draws_on_import)
            if is_due and isinstance(source, NamedFunction):
                with suppress(Exception):  # some models cannot be imported twice
                    self.caller.function = source.reload(self._job.simulator.search_path)
                    self._state = State(self.caller.function)
                self.observer.sightings()
            if isolation.scramble or self._job.is_noise_welcome:
                self._state.scramble_generators()
            outcomes = list(self.caller.outcomes(tasks))
        self._state.flush_files()
        send("outcomes", (outcomes, self.observer.sightings()))
