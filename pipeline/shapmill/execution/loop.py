"""The one loop: ask the plan, hand out tasks, store what comes back, tell the plan."""

import queue
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import NamedTuple, Self

from shapmill.core.plan import Plan
from shapmill.core.tasks import Rows, Tasks
from shapmill.execution.pace import Pace
from shapmill.execution.progress import Progress
from shapmill.execution.recorder import Recorder
from shapmill.execution.runner import Deliver, Delivery, Results, Runner, Wish
from shapmill.simulators.isolation.measures import Isolation

# Given the most tasks that there will be, so that a small job starts few workers.
OpenRunner = Callable[[Deliver, int], AbstractContextManager[Runner]]
_POLL_SECONDS = 0.05


class Request(NamedTuple):
    """For a stored simulation to be run again."""

    task: Tasks
    isolation: Isolation
    workers: Wish


class Loop:
    """Workers are started when there is first something for them to do."""

    def __init__(
        self,
        plan: Plan,
        recorder: Recorder,
        progress: Progress,
        pace: Pace,
        open_runner: OpenRunner,
        isolation: Isolation,
    ) -> None:
        self.isolation = isolation
        self.checks: list[Callable[[Rows, Results], None]] = []  # may end the run by raising
        self.is_parallel = False  # whether two calls could ever have run at once
        self._plan, self._recorder, self._progress, self._pace = plan, recorder, progress, pace
        self._open_runner, self._stack = open_runner, ExitStack()
        self._runner: Runner | None = None
        self._arrivals: queue.SimpleQueue[tuple[Delivery, Rows | None]] = queue.SimpleQueue()
        self._backlog: deque[Tasks] = deque()
        self._in_backlog = self._in_flight = 0
        self._requests: dict[bytes, Request] = {}  # not yet answered
        self._unsent: deque[Request] = deque()
        self._answers: dict[bytes, tuple[Rows, Results]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def work_left(self) -> int:
        return self._plan.remaining + self._in_backlog + self._in_flight

    def has_work(self) -> bool:
        if self._in_flight or self._recorder.mismatch:
            return self._in_flight > 0
        if not self._backlog:
            self._put_back([self._plan.ask(self._pace.batch_size(1, self.work_left))])
        return bool(self._backlog)

    def simulate(self, until: Callable[[], bool] = lambda: False) -> None:
        while self.has_work() and not until():
            self._step(goes_on=True)
        if self._recorder.mismatch and not self._in_flight:
            raise self._recorder.mismatch

    def drain(self, until: Callable[[], bool] = lambda: False) -> None:
        """Wait for the simulations that are running, and start no others."""
        while self._in_flight and not until():
            self._step(goes_on=False)

    def repeat(self, requests: Sequence[Request], meanwhile: bool) -> list[tuple[Rows, Results]]:
        """Their results are not stored. Unless the plan may go on `meanwhile`, it waits."""
        if not meanwhile:
            self.drain()
        self._requests = {_key(request.task): request for request in requests}
        self._unsent.extend(self._requests.values())
        while self._requests:
            self._step(goes_on=meanwhile)
        answers, self._answers = self._answers, {}
        return [answers[_key(request.task)] for request in requests]

    def _step(self, goes_on: bool) -> None:
        if self._runner is None:
            most = max(self.work_left, len(self._requests))
            self._runner = self._stack.enter_context(self._open_runner(self._deliver, most))
        runner = self._runner
        wanted = len(self._requests) + (self.work_left if goes_on else self._in_flight)
        note = runner.maintain(wanted)
        self.is_parallel |= runner.slots > 1
        self._progress.show(
            self.work_left, runner.slots, note or "verifying" * bool(self._requests)
        )
        while self._unsent and runner.has_free_slot:
            task, isolation, workers = self._unsent.popleft()
            runner.submit(task, self._pace.batch_seconds(runner.slots), isolation, workers)
        if goes_on and self._arrivals.empty():
            self._hand_out(runner)
        self._collect()
        self._recorder.raise_if_broken(may_hear_more=self._in_flight > 0)

    def _hand_out(self, runner: Runner) -> None:
        while runner.has_free_slot and self._recorder.takes_more:
            size = self._pace.batch_size(runner.slots, self.work_left - self._in_flight)
            if not len(tasks := self._take(size)):
                return
            self._in_flight += len(tasks)
            runner.submit(tasks, self._pace.batch_seconds(runner.slots), self.isolation, None)
            if not self._arrivals.empty():  # the plan should know all it can before it chooses
                return

    def _take(self, count: int) -> Tasks:
        if not self._backlog:
            return self._plan.ask(count)
        tasks = self._backlog.popleft()
        self._in_backlog -= len(tasks)
        self._put_back([tasks[count:]])
        return tasks[:count]

    def _put_back(self, parts: list[Tasks]) -> None:
        self._backlog.extendleft(part for part in reversed(parts) if len(part))
        self._in_backlog += sum(map(len, parts))

    def _request_in(self, delivery: Delivery) -> Request | None:
        """A rerun travels alone, and no plan asks for a task that is stored."""
        parts = (part for part in (delivery.finished, *delivery.unstarted) if len(part) == 1)
        return next((self._requests.get(_key(part)) for part in parts), None)

    def _deliver(self, delivery: Delivery) -> None:
        take = self._recorder.read if self._request_in(delivery) else self._recorder.record
        try:
            rows = take(delivery.finished, delivery.results)
        except Exception as error:  # on a runner's thread, where nobody would see it
            self._recorder.error, rows = error, None
        self._arrivals.put((delivery, rows))

    def _collect(self) -> None:
        with suppress(queue.Empty):
            self._absorb(*self._arrivals.get(timeout=_POLL_SECONDS))
            while True:
                self._absorb(*self._arrivals.get_nowait())

    def _absorb(self, delivery: Delivery, rows: Rows | None) -> None:
        if request := self._request_in(delivery):
            if rows is None:
                self._unsent.append(request)
            else:
                self._answers[_key(request.task)] = rows, delivery.results
                del self._requests[_key(request.task)]
            return
        self._in_flight -= len(delivery.finished) + sum(map(len, delivery.unstarted))
        self._put_back([delivery.finished] * (rows is None) + delivery.unstarted)
        if rows is not None:
            self._pace.observe(rows)
            self._progress.count(rows)
            for check in self.checks:
                check(rows, delivery.results)
            self._plan.tell(rows)


def _key(task: Tasks) -> bytes:
    return task.keys.tobytes()
