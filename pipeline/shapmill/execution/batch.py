"""Seeing one batch through a child: its time limits, its crashes and its results."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from shapmill.core.outputs import Layout
from shapmill.core.tasks import Failure, Status, Tasks
from shapmill.core.units import format_seconds
from shapmill.execution.runner import DELIVERY_SECONDS, Results, stretches
from shapmill.simulators.caller import Outcome
from shapmill.simulators.child.endings import GRACE_SECONDS, describe_death
from shapmill.simulators.child.process import Child, Shipment
from shapmill.simulators.isolation.measures import Isolation
from shapmill.simulators.observation.observations import Observations

# A simulator may catch a batch system's signal and fail in its own way, before the worker hears.
_FAILURE_HOLD_SECONDS = 0.5
_SENT_FROM_OUTSIDE = {-signal.SIGTERM, -signal.SIGKILL, -signal.SIGINT, -signal.SIGHUP}


@dataclass(frozen=True)
class Update:
    """The next results of a batch, of which only the first `kept` tasks will ever run."""

    results: Results
    kept: int
    is_last: bool = False
    load_error: str | None = None
    was_evicted: bool = False


class Batch:
    def __init__(
        self, child: Child, shipment: Shipment, tasks: Tasks, seconds: float, isolation: Isolation
    ) -> None:
        self.child_is_reusable = False
        self._child, self._shipment = child, shipment
        self._tasks, self._seconds, self._isolation = tasks, seconds, isolation
        self._outcomes: list[Outcome] = []
        self._arrivals: list[float] = []  # of the outcomes
        self._observations = Observations()
        self._warnings: list[str] = []
        self._ending: Layout | Failure = Layout(())
        self._load_error: str | None = None
        self._finished, self._kept = 0, len(tasks)
        self._deadline = self._call_started = self._died_at = math.inf
        self._is_over = False

    def updates(
        self, should_stop: Callable[[], bool], evicted_at: Callable[[], float]
    ) -> Iterator[Update]:
        """`evicted_at` gives the time at which the worker was told to end, or infinity."""
        if self._child.is_ready:
            self._start()
        while True:
            before = self._kept, self._child.is_ready
            self._follow(until=time.monotonic() + DELIVERY_SECONDS)
            if not self._is_over:
                self._enforce_limits()
            if self._shipment.may_be_evicted and self._has_failure():
                time.sleep(_FAILURE_HOLD_SECONDS)
            if (eviction := evicted_at()) < math.inf:
                yield self._last_update_before(eviction)
                return
            if self._is_over or should_stop():
                break
            if self._outcomes or (self._kept, self._child.is_ready) != before:
                yield self._update()
        self._kept = self._finished
        yield self._update(is_last=True)

    def _start(self) -> None:
        self._call_started = time.monotonic()
        self._deadline = self._call_started + self._seconds
        self._child.send(self._tasks, self._deadline, self._isolation)

    def _follow(self, until: float) -> None:
        timeout = self._shipment.limits.timeout or math.inf
        while not self._is_over:
            # Read these before the pipe: then nothing that was sent earlier can be missed.
            now, exit_code = time.monotonic(), self._child.exit_code
            wait = min(until, self._call_started + timeout) - now
            for kind, *content in self._child.receive(wait if exit_code is None else 0):
                self._handle(kind, content)
            if self._is_over:
                return
            if now > self._deadline and not self._shipment.vectorized:
                self._kept = min(self._kept, self._finished + 1)  # the child starts no other
            if exit_code is not None:
                self._died(exit_code)
            elif now >= self._call_started + timeout:
                self._fail(Status.TIMEOUT, f"Still running after {format_seconds(timeout)}.")
            if now >= until:
                return

    def _handle(self, kind: str, content: list[Any]) -> None:
        match kind:
            case "outcome":
                ending, *rest = content
                self._ending = ending or self._ending
                self._add(Outcome(self._ending, *rest))
                self._call_started, self._warnings = time.monotonic(), []
            case "warning":
                self._warnings.append(content[0])
            case "observed":
                self._observations.add(content[0])
            case "calling":
                self._child.fork = content[0]
            case "ready":
                self._child.is_ready, self._child.takes_seed = True, content[0]
                self._start()
            case "broken":
                self._load_error, self._is_over = content[0], True
            case "end":
                self.child_is_reusable, self._is_over = content[0], True

    def _enforce_limits(self) -> None:
        self._child.trim_output()
        memory = self._shipment.limits.memory
        if memory and self._child.memory_in_use() > memory:
            self._fail(
                Status.OUT_OF_MEMORY, f"Used more than its {memory / 1e6:,.0f} MB of memory."
            )

    def _died(self, exit_code: int) -> None:
        self._died_at = min(self._died_at, time.monotonic())
        if exit_code in _SENT_FROM_OUTSIDE and time.monotonic() < self._died_at + GRACE_SECONDS:
            time.sleep(0.05)
        else:
            self._fail(*describe_death(exit_code))

    def _fail(self, status: Status, message: str) -> None:
        failure = self._child.failure(status, message, self._warnings)
        self._is_over = True
        if not self._child.is_ready:
            evidence = f"{failure.traceback}\n{failure.output_tail}".strip()
            self._load_error = f"The simulator could not be loaded. {message}\n{evidence}"
        elif self._finished < self._kept:
            count = self._kept - self._finished if self._shipment.vectorized else 1
            seconds = time.monotonic() - self._call_started
            self._add(Outcome(failure, [], seconds, count))

    def _add(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        self._arrivals.append(time.monotonic())
        self._finished += outcome.tasks

    def _has_failure(self) -> bool:
        return bool(self._load_error) or any(isinstance(o.ending, Failure) for o in self._outcomes)

    def _last_update_before(self, eviction: float) -> Update:
        """What a simulator does once signalled is no result: it may return half-converged."""
        for index, outcome in enumerate(self._outcomes):
            if self._arrivals[index] > eviction or isinstance(outcome.ending, Failure):
                del self._outcomes[index:]
                break
        self.child_is_reusable = False
        return replace(self._update(is_last=True), load_error=None, was_evicted=True)

    def _update(self, is_last: bool = False) -> Update:
        child = self._child
        results = Results(
            stretches(self._outcomes), self._observations, child.takes_seed, child.mark
        )
        self._outcomes, self._arrivals, self._observations = [], [], Observations()
        return Update(results, self._kept, is_last, self._load_error)
