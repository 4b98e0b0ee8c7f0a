"""Running batches on Dask workers.

Each batch is pinned to an idle worker. So none waits behind a long simulation, and when a worker
dies Dask cannot quietly rerun what was already delivered: only the rest is handed back.
"""

import itertools
import pickle
import threading
import time
import uuid
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from distributed import Future

from shapmill.core.errors import InputError, RunError, ShapmillError
from shapmill.core.tasks import Failure, Status, Tasks
from shapmill.execution.child.batch import Update
from shapmill.execution.child.process import Shipment
from shapmill.execution.dask.fleet import Fleet
from shapmill.execution.dask.task import end_run, run_batch
from shapmill.execution.runner import Deliver, Delivery, Results, stretches
from shapmill.execution.simulator.caller import Job, Outcome
from shapmill.execution.simulator.packing import pack

_MOST_WORKERS_LOST = 3  # by one simulation, before it is held to be the cause
_CENSUS_SECONDS = 0.25
_STOP_SECONDS = 3


@dataclass
class _Flight:
    worker: str
    tasks: Tasks  # not yet delivered
    delivered: int = 0
    future: "Future[None] | None" = None


class DaskRunner:
    def __init__(self, fleet: Fleet, job: Job, deliver: Deliver) -> None:
        simulator = job.simulator
        self._shipment = Shipment(
            str(simulator.folder),
            simulator.search_path,
            pack(job),
            simulator.limits,
            simulator.vectorized,
        )
        self._fleet, self._client, self._deliver = fleet, fleet.client, deliver
        self._id = f"shapmill-{uuid.uuid4().hex}"
        self._numbers = itertools.count()
        self._lock = threading.RLock()
        self._flights: dict[str, _Flight] = {}
        self._threads: dict[str, int] = {}
        self._idle: list[str] = []  # a worker's address for each of its idle threads
        self._supplied: set[str] = set()  # workers that have the shipment
        self._losses: Counter[tuple[bytes, int]] = Counter()
        self._error: ShapmillError | None = None
        self._next_census, self._note = 0.0, ""
        self._client.subscribe_topic(self._id, self._on_event)

    @property
    def slots(self) -> int:
        return sum(self._threads.values())

    @property
    def has_free_slot(self) -> bool:
        return bool(self._idle) and self._error is None

    def submit(self, tasks: Tasks, seconds: float) -> None:
        key = f"{self._id}-{next(self._numbers)}"
        with self._lock:
            flight = self._flights[key] = _Flight(self._idle.pop(), tasks)
        shipment = None if flight.worker in self._supplied else self._shipment
        with warnings.catch_warnings(action="ignore"):  # of the size of a large shipment
            flight.future = self._client.submit(
                run_batch, self._id, shipment, tasks, seconds, key=key, workers=[flight.worker]
            )

    def maintain(self, work_left: int) -> str:
        if self._error:
            raise self._error
        if time.monotonic() >= self._next_census:
            self._take_census()
            self._note = self._fleet.maintain(set(self._threads), work_left)
            self._next_census = time.monotonic() + (_CENSUS_SECONDS if self._threads else 0)
        return self._note

    def close(self) -> None:
        """Collect what has finished, and leave nothing of this run on the workers."""
        with suppress(Exception):  # the cluster may be the very thing that broke
            self._client.run(end_run, self._id, on_error="ignore", callback_timeout=_STOP_SECONDS)
            deadline = time.monotonic() + _STOP_SECONDS
            while self._flights and time.monotonic() < deadline:
                time.sleep(0.02)
            self._client.unsubscribe_topic(self._id)
        with self._lock:
            self._flights.clear()

    def _on_event(self, event: tuple[float, Any]) -> None:
        key, content = event[1]
        update: Update = pickle.loads(content)
        with self._lock:
            if (flight := self._flights.get(key)) is None:
                return
            if update.load_error:
                self._error = InputError(update.load_error)
            count, kept = len(update.results), update.kept - flight.delivered
            delivery = Delivery(flight.tasks[:count], update.results, [flight.tasks[kept:]])
            flight.tasks, flight.delivered = flight.tasks[count:kept], flight.delivered + count
            self._supplied.add(flight.worker)
            if update.is_last:
                self._idle.append(flight.worker)
            self._deliver(delivery)
            if update.is_last:
                del self._flights[key]

    def _take_census(self) -> None:
        try:
            threads = self._client.nthreads()
        except Exception as error:
            raise RunError(f"The Dask scheduler can no longer be reached: {error}") from error
        with self._lock:
            if threads != self._threads:
                busy = Counter(flight.worker for flight in self._flights.values())
                self._threads, self._idle = threads, list((Counter(threads) - busy).elements())
            for key, flight in list(self._flights.items()):
                assert flight.future
                if flight.worker not in threads or flight.future.status in ("error", "cancelled"):
                    self._supplied.discard(flight.worker)
                    self._idle += [flight.worker] * (flight.worker in threads)
                    self._deliver(self._after_loss(self._flights.pop(key).tasks))

    def _after_loss(self, tasks: Tasks) -> Delivery:
        """Hand the tasks back in parts, until one that keeps killing workers stands alone."""
        if len(tasks) == 1:
            task = (tasks.masks.tobytes(), int(tasks.draws[0]))
            self._losses[task] += 1
            if self._losses[task] >= _MOST_WORKERS_LOST:
                message = f"Its worker died under it {_MOST_WORKERS_LOST} times."
                outcome = Outcome(Failure(Status.CRASH, message), [], float("nan"))
                return Delivery(tasks, Results(stretches([outcome])))
        step = max(1, len(tasks) // 8)
        parts = [tasks[start : start + step] for start in range(0, len(tasks), step)]
        return Delivery(tasks[:0], Results(), parts)


@contextmanager
def dask_runner(fleet: Fleet, job: Job, deliver: Deliver) -> Iterator[DaskRunner]:
    runner = DaskRunner(fleet, job, deliver)
    try:
        yield runner
    finally:
        runner.close()
