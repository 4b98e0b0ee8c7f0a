"""Running simulations in this process, for debuggers and cheap functions."""

import importlib
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from shapmill.core.errors import InputError
from shapmill.core.modules import is_local
from shapmill.core.tasks import Failure, Status, Tasks
from shapmill.core.units import format_seconds
from shapmill.execution.runner import DELIVERY_SECONDS, Deliver, Delivery, Results, stretches
from shapmill.execution.simulator.caller import (
    Caller,
    Job,
    Outcome,
    SimulationFailedError,
    load_error,
)
from shapmill.execution.simulator.fingerprint import Fingerprint
from shapmill.execution.simulator.functions import NamedFunction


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
            with redirect_stdout(sys.stderr):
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
        if self._timeout is None:
            return next(outcomes, None)
        with _alarm(self._timeout):
            return next(outcomes, None)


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
def loaded_here(job: Job) -> Iterator[Caller]:
    """The simulator, in its folder. A study file's is read afresh, and leaves no module behind."""
    simulator, original_path = job.simulator, list(sys.path)
    is_named = isinstance(simulator.source, NamedFunction)
    set_aside = _remove_modules(simulator.search_path) if is_named else {}
    sys.path[:0] = simulator.search_path
    importlib.invalidate_caches()
    try:
        with chdir(simulator.folder):
            try:
                with redirect_stdout(sys.stderr):
                    caller = Caller(job)
            except (Exception, SystemExit) as error:
                raise InputError(load_error(error)) from error
            yield caller
    finally:
        sys.path[:] = original_path
        if is_named:
            _remove_modules(simulator.search_path)
            sys.modules.update(set_aside)


def _remove_modules(folders: list[str]) -> dict[str, Any]:
    """Take the user's modules out of sys.modules: another study may have a `helpers` too."""
    removed = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        top = name.partition(".")[0]
        is_theirs = isinstance(file, str) and file.endswith(".py") and is_local(file)
        places = (Path(folder, top + suffix) for folder in folders for suffix in ("", ".py"))
        if is_theirs and top != "__main__" and any(place.exists() for place in places):
            removed[name] = sys.modules.pop(name)
    return removed


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    """A timeout without a child to kill. It can stop Python code, in the main thread only."""
    if threading.current_thread() is not threading.main_thread():
        raise InputError("With workers=0 a timeout works only in the main thread. Use workers=1.")

    def expire(*_: object) -> None:
        message = f"Still running after {format_seconds(seconds)}."
        raise SimulationFailedError(Failure(Status.TIMEOUT, message))

    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
