"""Running batches on Dask workers.

Each batch is pinned to an idle worker. So none waits behind a long simulation, and when a worker
dies Dask cannot quietly rerun what was already delivered: only the rest is handed back.
"""

import itertools
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace

from distributed import Future

from shapmill.core.errors import InputError, ShapmillError
from shapmill.core.tasks import Tasks
from shapmill.execution.batch import Update
from shapmill.execution.dask.fleet import Fleet
from shapmill.execution.dask.losses import Cause, Losses
from shapmill.execution.dask.places import Durations, Place, Places
from shapmill.execution.dask.task import end_run, run_batch
from shapmill.execution.dask.worker_poll import WorkerPoll
from shapmill.execution.runner import Deliver, Delivery, Results, Wish
from shapmill.simulators.caller import Job
from shapmill.simulators.child.process import Shipment
from shapmill.simulators.isolation.measures import Isolation

_STOP_SECONDS = 3
_SPARE_SECONDS = 10  # for which a worker must be needless before its job is given back
_CLOCK_SLACK_SECONDS = 3


@dataclass
class _Flight:
    place: Place
    tasks: Tasks  # not yet delivered
    has_whole_job: bool
    delivered: int = 0
    future: "Future[None] | None" = None
    is_missing: bool = False


class DaskRunner:
    def __init__(self, fleet: Fleet, job: Job, deliver: Deliver) -> None:
        simulator = job.simulator
        self._shipment = Shipment.of(job, fleet.has_evictions)
        self._isolation = Isolation()  # that of the latest batch, which a claim is run under
        self._fleet, self._client, self._deliver = fleet, fleet.client, deliver
        self._most_flights = simulator.limits.concurrency or sys.maxsize
        self.id = f"shapmill-{uuid.uuid4().hex}"
        self._numbers = itertools.count()
        self._lock = threading.RLock()
        self._flights: dict[str, _Flight] = {}
        self._places = Places(fleet.end_of)
        self._durations = Durations(job.known_seconds, simulator.limits.timeout)
        self._losses = Losses(fleet.has_evictions, job.mixer.name)
        self._error: ShapmillError | None = None
        self._finished = len(job.known_seconds)
        self._worker_poll, self._note = WorkerPoll(fleet.client), ""
        self.slots = 0

    @property
    def has_free_slot(self) -> bool:
        with self._lock:
            has_room = len(self._flights) < self._most_flights and self._error is None
            return has_room and self._places.count_open() > 0

    def submit(self, tasks: Tasks, seconds: float, isolation: Isolation, workers: Wish) -> None:
        self._isolation = isolation
        with self._lock:
            place = self._places.take(workers)
        if place:
            latest = place.latest_start(self._places.allowance) - time.monotonic()
            self._launch(place, tasks, min(seconds, latest))
        else:  # the place ran out of time while the plan was choosing
            self._deliver(Delivery(tasks[:0], Results(), [tasks]))

    def maintain(self, work_left: int) -> str:
        if self._error:
            raise self._error
        if (threads := self._worker_poll.poll()) is not None:
            self._note_workers(threads)
            self._serve_claims()
            shortfall = self._balance(work_left - len(self._losses.set_aside))
            self._note = self._fleet.maintain(set(self._places.by_address), shortfall)
            busy = [place for place in self._places.by_address.values() if place.busy]
            if busy and not any(place.has_shipment for place in busy):
                self._note = ", ".join(filter(None, ["loading the simulator", self._note]))
        return self._note

    def close(self) -> None:
        """Collect what has finished, and leave nothing of this run on the workers."""
        with suppress(Exception):  # the cluster may be the very thing that broke
            self._client.run(end_run, self.id, on_error="ignore", callback_timeout=_STOP_SECONDS)
            deadline = time.monotonic() + _STOP_SECONDS
            while self._flights and time.monotonic() < deadline:
                time.sleep(0.02)
        with self._lock:
            self._flights.clear()

    def _launch(self, place: Place, tasks: Tasks, seconds: float, whole_job: bool = False) -> None:
        key = f"{self.id}-{next(self._numbers)}"
        with self._lock:
            whole_job = whole_job or time.monotonic() <= place.fresh_until
            flight = self._flights[key] = _Flight(place, tasks, whole_job)
        shipment = None if place.has_shipment else self._shipment
        with warnings.catch_warnings(action="ignore"):  # of the size of a large shipment
            flight.future = self._client.submit(
                run_batch,
                self.id,
                shipment,
                tasks,
                seconds,
                self._isolation,
                key=key,
                workers=[place.address],
            )

    def on_update(self, key: str, update: Update) -> None:
        with self._lock:
            if (flight := self._flights.get(key)) is None:
                return
            if update.load_error:
                self._error = InputError(update.load_error)
            count, kept = len(update.results), update.kept - flight.delivered
            results = replace(update.results, worker=flight.place.address)
            delivery = Delivery(flight.tasks[:count], results, [flight.tasks[kept:]])
            flight.tasks, flight.delivered = flight.tasks[count:kept], flight.delivered + count
            flight.place.has_shipment = True
            flight.place.is_leaving |= update.was_evicted
            self._finished += count
            for stretch in update.results.stretches:
                calls = [stretch.seconds.sum()] if self._shipment.vectorized else stretch.seconds
                self._durations.add(map(float, calls[-100:]))
            is_over = update.is_last and not flight.tasks
            if is_over:
                self._places.give_back(flight.place)
            self._deliver(delivery)
            if is_over:
                del self._flights[key]
            elif update.is_last:
                self._lose(key, Cause.EVICTION)

    def _note_workers(self, threads: dict[str, int]) -> None:
        with self._lock:
            self._places.update(threads, self._durations.allowance())
            self.slots = min(sum(threads.values()), self._most_flights)
            for key, flight in list(self._flights.items()):
                assert flight.future
                if flight.is_missing:  # since the last poll, so its last results have arrived
                    flight.place.has_shipment = False
                    self._lose(key, Cause.EVICTION if flight.place.is_leaving else Cause.DEATH)
                is_broken = flight.future.status in ("error", "cancelled")
                flight.is_missing = is_broken or flight.place.address not in threads

    def _lose(self, key: str, cause: Cause) -> None:
        flight = self._flights.pop(key)
        place = flight.place
        if time.monotonic() > place.end - _CLOCK_SLACK_SECONDS:
            is_whole = flight.has_whole_job and not flight.delivered
            cause = Cause.WHOLE_WALLTIME if is_whole else Cause.WALLTIME

        def evidence() -> str:
            if cause is Cause.DEATH and flight.future and flight.future.status == "error":
                return repr(flight.future.exception())
            return self._fleet.last_words(place.address)

        self._places.give_back(place)
        job_threads = place.threads if self._fleet.can_replace_workers else 1
        self._deliver(self._losses.settle(flight.tasks, cause, evidence, job_threads))

    def _serve_claims(self) -> None:
        claims = self._losses.need_fresh_job
        while claims and len(self._flights) < self._most_flights:
            with self._lock:
                if (place := self._places.take_fresh(alone=claims[0].threads > 1)) is None:
                    return
                tasks = claims.pop(0).tasks
            self._launch(place, tasks, 0, whole_job=True)

    def _balance(self, work_left: int) -> int:
        """Give back the workers that are of no use, and count the places that are lacking."""
        with self._lock:
            now, claims = time.monotonic(), self._losses.need_fresh_job
            running, places = len(self._flights), self._places.by_address.values()
            room = self._most_flights - running
            lacking = min(work_left - running - len(claims), room) - self._places.count_open()
            idle = [place for place in places if not place.busy and not place.is_leaving]
            # Work that is left, while workers stand idle, is waiting for a result.
            is_stuck = bool(idle) and all(now > p.idle_since + _SPARE_SECONDS for p in idle)
            self._losses.raise_if_final(
                self._finished, not running and not claims and (not work_left or is_stuck)
            )
            for place in idle if self._fleet.can_replace_workers else ():
                is_spare = now > place.idle_since + _SPARE_SECONDS and (
                    bool(claims) or lacking + place.threads <= 0
                )
                if is_spare or not self._places.is_usable(place):
                    lacking += place.threads * self._places.is_usable(place)
                    place.is_leaving = True
                    self._fleet.dismiss(place.address)
            return max(lacking, 0) + sum(claim.threads for claim in claims[:room])


@contextmanager
def dask_runner(fleet: Fleet, job: Job, deliver: Deliver) -> Iterator[DaskRunner]:
    runner = DaskRunner(fleet, job, deliver)
    with fleet.listening(runner.id, runner.on_update), closing(runner):
        yield runner
