"""Which jobs have become workers, as the scheduler sees it."""

import math
import time

from distributed import Scheduler, SchedulerPlugin

from shapmill.execution.dask.jobs.preload import SECONDS_LEFT


class WorkerRegistry(SchedulerPlugin):
    """Written on the scheduler's thread and read on others, one whole entry at a time."""

    def __init__(self) -> None:
        self.jobs: dict[str, str] = {}  # by worker address, also of workers that have left
        self.ends: dict[str, float] = {}
        self._is_needed: dict[str, bool] = {}  # by job

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        state = scheduler.workers[worker]
        self.jobs[worker] = str(state.name)
        self.ends[worker] = time.monotonic() + state.extra.get(SECONDS_LEFT, math.inf)
        self._is_needed[str(state.name)] = True

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: object) -> None:
        self.dismiss(worker)

    def dismiss(self, worker: str) -> None:
        if worker in self.jobs:
            self._is_needed[self.jobs[worker]] = False

    def has_joined(self, job: str) -> bool:
        return job in self._is_needed

    def is_needed(self, job: str) -> bool:
        return self._is_needed[job]
