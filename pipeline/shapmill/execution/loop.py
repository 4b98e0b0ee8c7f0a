"""The one loop: ask the plan, hand out tasks, store what comes back, tell the plan."""

import queue
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from shapmill.core.plan import Plan
from shapmill.core.tasks import Rows, Tasks
from shapmill.execution.pace import Pace
from shapmill.execution.progress import Progress
from shapmill.execution.recorder import Recorder
from shapmill.execution.runner import Deliver, Delivery, Runner

# Given the most tasks that there will be, so that a small job starts few workers.
OpenRunner = Callable[[Deliver, int], AbstractContextManager[Runner]]
_POLL_SECONDS = 0.05


class Loop:
    def __init__(
        self,
        plan: Plan,
        recorder: Recorder,
        progress: Progress,
        check: Callable[[Rows], None],
        pace: Pace,
    ) -> None:
        """`check` sees every new row, and may end the run by raising."""
        self._plan, self._recorder, self._progress, self._check = plan, recorder, progress, check
        self._pace = pace
        self._arrivals: queue.SimpleQueue[tuple[Delivery, Rows | None]] = queue.SimpleQueue()
        self._backlog: deque[Tasks] = deque()
        self._in_backlog = self._in_flight = 0

    def run(self, open_runner: OpenRunner) -> None:
        if self._has_work():
            with open_runner(self._deliver, self._work_left) as runner:
                while self._has_work():
                    note = runner.maintain(self._work_left)
                    self._progress.show(self._work_left, runner.slots, note)
                    self._hand_out(runner)
                    self._collect()
        if self._recorder.mismatch:
            raise self._recorder.mismatch

    @property
    def _work_left(self) -> int:
        return self._plan.remaining + self._in_backlog + self._in_flight

    def _has_work(self) -> bool:
        if self._recorder.error:
            raise self._recorder.error
        if self._in_flight or self._recorder.mismatch:
            return self._in_flight > 0
        if not self._backlog:
            self._put_back([self._plan.ask(self._pace.batch_size(1, self._work_left))])
        return bool(self._backlog)

    def _hand_out(self, runner: Runner) -> None:
        while runner.has_free_slot and not (self._recorder.is_behind or self._recorder.mismatch):
            size = self._pace.batch_size(runner.slots, self._work_left - self._in_flight)
            if not len(tasks := self._take(size)):
                return
            self._in_flight += len(tasks)
            runner.submit(tasks, self._pace.batch_seconds(runner.slots))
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

    def _deliver(self, delivery: Delivery) -> None:
        try:
            rows = self._recorder.record(delivery.finished, delivery.results)
        except Exception as error:  # on a runner's thread, where nobody would see it
            self._recorder.error, rows = error, None
        self._arrivals.put((delivery, rows))

    def _collect(self) -> None:
        with suppress(queue.Empty):
            self._absorb(*self._arrivals.get(timeout=_POLL_SECONDS))
            while True:
                self._absorb(*self._arrivals.get_nowait())

    def _absorb(self, delivery: Delivery, rows: Rows | None) -> None:
        self._in_flight -= len(delivery.finished) + sum(map(len, delivery.unstarted))
        self._put_back(delivery.unstarted)
        if rows is not None:
            self._pace.observe(rows)
            self._progress.count(rows)
            self._check(rows)
            self._plan.tell(rows)
