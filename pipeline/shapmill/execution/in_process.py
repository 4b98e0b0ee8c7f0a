"""Running simulations in this process, for debuggers and cheap functions."""

import signal
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from shapmill.core.errors import InputError
from shapmill.core.tasks import Failure, Status, Tasks
from shapmill.core.units import format_seconds
from shapmill.execution.interrupts import was_interrupted
from shapmill.execution.runner import DELIVERY_SECONDS, Deliver, Delivery, Results, Wish, stretches
from shapmill.simulators.caller import Job, Outcome, SimulationFailedError
from shapmill.simulators.here import loading, printing_to_stderr, surroundings_of
from shapmill.simulators.isolation.host import Host
from shapmill.simulators.isolation.measures import Isolation
from shapmill.simulators.observation.observations import Observations
from shapmill.simulators.observation.observer import Observer
from shapmill.simulators.restoring import Restoration


class InProcessRunner:
    """A second thread delivers, so that a slow simulation cannot hold back finished ones."""

    slots = 1
    has_free_slot = True

    def __init__(self, job: Job, host: Host) -> None:
        self.deliver: Deliver = lambda _: None
        self._host = host
        self._timeout = job.simulator.limits.timeout
        self._lock = threading.Lock()
        self._undelivered: Tasks | None = None
        self._outcomes: deque[Outcome] = deque()
        self._news = deque([host.observer.outbox.take()])

    def submit(self, tasks: Tasks, seconds: float, isolation: Isolation, workers: Wish) -> None:
        deadline, outbox = time.monotonic() + seconds, self._host.observer.outbox
        self._undelivered = tasks
        try:
            with printing_to_stderr(), closing(self._host.outcomes(tasks, isolation)) as outcomes:
                while outcome := self._next(outcomes):
                    if outbox.has_news:
                        self._news.append(outbox.take())
                    self._outcomes.append(outcome)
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
            news = Observations()
            while self._news:
                news.add(self._news.popleft())
            results = Results(stretches(ended), news, self._host.caller.takes_seed)
            finished, rest = self._undelivered[: len(results)], self._undelivered[len(results) :]
            self._undelivered = None if hand_back else rest
            self.deliver(Delivery(finished, results, [rest] if hand_back else []))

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
def in_process_runner(job: Job) -> Iterator[InProcessRunner]:
    runners: list[InProcessRunner] = []
    stop = threading.Event()

    def deliver_regularly() -> None:
        while not stop.wait(DELIVERY_SECONDS):
            for runner in runners:
                runner.flush()

    threading.Thread(target=deliver_regularly, daemon=True).start()
    with ExitStack() as stack:
        stack.callback(stop.set)
        stack.enter_context(surroundings_of(simulator := job.simulator))
        observer = Observer(simulator.search_path, job.began, simulator.is_python)
        stack.callback(observer.files.close)
        others = frozenset(each.ident for each in threading.enumerate()) - {threading.get_ident()}
        with loading():
            host = stack.enter_context(
                closing(Host(job, observer, Restoration(), bystanders=others))
            )
        runners.append(InProcessRunner(job, host))
        yield runners[0]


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
