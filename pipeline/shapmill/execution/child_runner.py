"""Running simulations in one child of this process, which starts sooner than Dask does."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from shapmill.core.errors import InputError
from shapmill.core.tasks import Tasks
from shapmill.execution.batch import Batch
from shapmill.execution.runner import Deliver, Delivery, Wish
from shapmill.simulators.caller import Job
from shapmill.simulators.child.process import Child, Shipment
from shapmill.simulators.isolation.measures import Isolation


class ChildRunner:
    slots = 1
    has_free_slot = True

    def __init__(self, job: Job, deliver: Deliver) -> None:
        self._shipment, self._deliver = Shipment.of(job), deliver
        self._child: Child | None = None

    def submit(self, tasks: Tasks, seconds: float, isolation: Isolation, workers: Wish) -> None:
        self._child = self._child or Child(self._shipment)
        batch = Batch(self._child, self._shipment, tasks, seconds, isolation)
        for update in batch.updates(lambda: False, lambda: math.inf):
            if update.load_error:
                raise InputError(update.load_error)
            finished, tasks = tasks[: len(update.results)], tasks[len(update.results) :]
            self._deliver(Delivery(finished, update.results, [tasks] * update.is_last))
        if not batch.child_is_reusable:
            self.close()

    def maintain(self, work_left: int) -> str:
        return ""

    def close(self, patience: float = 0) -> None:
        if self._child:
            self._child.close(patience)
        self._child = None


@contextmanager
def child_runner(job: Job, deliver: Deliver) -> Iterator[ChildRunner]:
    runner = ChildRunner(job, deliver)
    try:
        yield runner
        runner.close(patience=1)
    finally:
        runner.close()
