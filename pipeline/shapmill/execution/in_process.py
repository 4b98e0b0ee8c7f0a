"""Running simulations in this process, for debuggers and cheap functions."""

import signal
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from shapmill.core.errors import InputError
from shapmill.core.tasks import Failure, Status, Tasks
from shapmill.core.units import format_seconds
from shapmill.execution.interrupts import was_interrupted
from shapmill.execution.runner import DELIVERY_SECONDS, Deliver, Delivery, Results, stretches
from shapmill.execution.simulator.caller import (
    Caller,
    Job,
    Outcome,
    SimulationFailedError,
)
from shapmill.execution.simulator.fingerprint import Fingerprint
from shapmill.execution.simulator.here import loaded_here, printing_to_stderr


class InProcessRunner:
    """A second thread delivers, so that a slow simulation cannot hold back finished ones."""

    slots = 1
    has_free_slot = True

    def __init__(self, job: Job, caller: Caller, deliver: Deliver) -> None:
        self._caller, self._deliver = caller, deliver
        self._timeout = job.simulator.limits.timeout
        self._lock = threading.Lock()
        self._undelivered: Tasks | None = None
        self._outcomes: deque[tuple[Outcome, Fingerprint]] = deque()

    def submit(self, tasks: Tasks, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._undelivered = tasks
        outcomes = self._caller.outcomes(tasks)
        try:
            with printing_to_stderr():
                while outcome := self._next(outcomes):
                    self._outcomes.append((outcome, self._caller.files.news()))
                    if time.monotonic() > deadline:
                        break
        finally:
            self.flush(hand_back=True)

    def maintain(self, work_left: int) -> str:
        return ""

    def flush(self, hand_back: bool = False) -> None:
        with self._lock:
            if self._undelivered is None or not (self._outcomes or hand_back):
                return
            ended = [self._outcomes.popleft() for _ in range(len(self._outcomes))]
            files = {key: digest for _, news in ended for key, digest in news.items()}
            results = Results(stretches(o for o, _ in ended), files, self._caller.takes_seed)
            finished, rest = self._undelivered[: len(results)], self._undelivered[len(results) :]
            self._undelivered = None if hand_back else rest
            self._deliver(Delivery(finished, results, [rest] if hand_back else []))

    def _next(self, outcomes: Iterator[Outcome]) -> Outcome | None:
        """What a simulator returns after catching an interrupt or a timeout is no result."""
        if self._timeout is None:
            outcome = next(outcomes, None)
        else:
            with _alarm(self._timeout) as expired:
                outcome = next(outcomes, None)
            if outcome and expired and not isinstance(outcome.ending, Failure):
                outcome = outcome._replace(ending=expired[0])
        if was_interrupted.is_set():
            raise KeyboardInterrupt
        return outcome


@contextmanager
def in_process_runner(job: Job, deliver: Deliver) -> Iterator[InProcessRunner]:
    with loaded_here(job) as caller:
        runner, stop = InProcessRunner(job, caller, deliver), threading.Event()

        def deliver_regularly() -> None:
            while not stop.wait(DELIVERY_SECONDS):
                runner.flush()

        threading.Thread(target=deliver_regularly, daemon=True).start()
        try:
            yield runner
        finally:
            stop.set()


@contextmanager
def _alarm(seconds: float) -> Iterator[list[Failure]]:
    """A timeout without a child to kill. It can stop Python code, in the main thread only."""
    if threading.current_thread() is not threading.main_thread():
        raise InputError("With workers=0 a timeout works only in the main thread. Use workers=1.")

    expired: list[Failure] = []

    def expire(*_: object) -> None:
        expired.append(Failure(Status.TIMEOUT, f"Still running after {format_seconds(seconds)}."))
        raise SimulationFailedError(expired[0])

    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8), 1)
    try:
        yield expired
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
