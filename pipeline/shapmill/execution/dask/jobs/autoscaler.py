"""Keeping as many jobs in the queue as the work calls for."""

import itertools
import math
import time
from collections.abc import Collection

from shapmill.core.errors import RunError
from shapmill.core.messages import warn
from shapmill.core.units import counted, format_seconds
from shapmill.execution.dask.jobs import start_failures
from shapmill.execution.dask.jobs.batch_system import BatchSystem, RejectedError
from shapmill.execution.dask.jobs.folder import RunFolder
from shapmill.execution.dask.jobs.script import JobMaker
from shapmill.execution.dask.jobs.settings import JobSettings
from shapmill.execution.dask.jobs.watch import Submission, Watch
from shapmill.execution.dask.jobs.worker_registry import WorkerRegistry

_SUBMITTING_SECONDS = 1.0  # at a stretch, before the jobs are looked at again
_SURPLUS_SECONDS = 5.0  # for which a queued job must be needless to lose its place
_LEAVING_SECONDS = 10.0


class Autoscaler:
    """Its calls wait on the batch system, so they belong on a thread of their own."""

    def __init__(
        self, settings: JobSettings, folder: RunFolder, address: str, registry: WorkerRegistry
    ) -> None:
        self._settings, self._folder = settings, folder
        self._address, self._registry = address, registry
        self._maker = JobMaker(settings, folder, address)
        job = self._maker.make("job")
        self._system = BatchSystem(settings.kind_name, job.job_name, job.cancel_command)
        folder.note(settings.kind_name, job.job_name)
        self._names = (f"job-{number}" for number in itertools.count(1))
        self._jobs: list[Submission] = []
        self._submitted: set[str] = set()
        self._failures = start_failures.StartFailures()
        self._last_needed = time.monotonic()
        self._watch = Watch(self._system, folder)
        self._told: set[str] = set()

    def tend(self, shortfall: int, in_use: Collection[str]) -> str:
        """One round of upkeep. The jobs `in_use` lack places for `shortfall` simulations."""
        self._watch.update([job for job in self._jobs if not self._registry.has_joined(job.name)])
        self._cancel([job for job in self._jobs if self._has_ended(job)])
        waiting = [job for job in self._jobs if job.name not in in_use]
        room = self._settings.jobs - len(self._jobs)
        needed = math.ceil(shortfall / self._settings.slots) - len(waiting)
        if needed >= 0:
            self._last_needed = time.monotonic()
            self._submit(min(needed, room))
        elif time.monotonic() > self._last_needed + _SURPLUS_SECONDS:
            self._cancel([job for job in waiting if not (job.started or job.has_joined)][needed:])
        self._give_up_if_hopeless()
        return self._note()

    def close(self) -> None:
        """Cancel every job, and give the batch system a moment to let go of them."""
        self._cancel(self._jobs)
        deadline, gap = time.monotonic() + _LEAVING_SECONDS, 0.25
        while self._submitted and time.monotonic() < deadline:
            time.sleep(gap)
            gap *= 1.5
            listing = self._system.listing() or {}
            if all(listing[number].is_over for number in listing.keys() & self._submitted):
                return

    def _has_ended(self, job: Submission) -> bool:
        if self._registry.has_joined(job.name):
            if not job.has_joined:
                job.has_joined = True
                self._failures.clear()
            return not self._registry.is_needed(job.name)
        if job.has_ended and not job.was_cancelled(self._maker.walltime):
            log = self._folder.end_of_log(job.name) or ("" if job.started else None)
            shared = str(self._settings.shared_folder)
            self._failures.add(start_failures.failed_start(log, str(job), self._address, shared))
        return job.has_ended

    def _submit(self, count: int) -> None:
        deadline = time.monotonic() + _SUBMITTING_SECONDS
        for name in itertools.islice(self._names, 0 if self._failures.is_pausing else count):
            try:
                number = self._system.submit(self._maker.make(name))
            except RejectedError as error:
                self._failures.add(start_failures.rejected(str(error)))
                return
            self._jobs.append(Submission(name, number))
            self._submitted.add(number)
            self._folder.note(number)
            if time.monotonic() > deadline:
                return

    def _cancel(self, jobs: list[Submission]) -> None:
        """Also those that seem to have ended, which the batch system might otherwise requeue."""
        if numbers := {job.number for job in jobs}:
            self._system.cancel(numbers)
            self._jobs = [job for job in self._jobs if job.number not in numbers]

    def _give_up_if_hopeless(self) -> None:
        """A cap on queued jobs rejects only the last ones, and a sick node spoils only its own."""
        failure = self._failures.latest
        if failure is None or not self._failures.is_out_of_patience:
            return
        if any(job.has_joined or failure.is_rejection for job in self._jobs):
            if failure.summary not in self._told:
                self._told.add(failure.summary)
                warn(f"Going on with {counted(len(self._jobs), 'job')}. {failure}")
        elif not any(job.started and job.submitted < self._failures.since for job in self._jobs):
            raise RunError(str(failure))

    def _note(self) -> str:
        waiting = [job for job in self._jobs if not job.has_joined]
        queued = [job for job in waiting if job.started is None]
        parts = []
        if queued:
            wait = format_seconds(max(1, round(time.monotonic() - queued[0].submitted)))
            reason = queued[0].listed.reason and f" ({queued[0].listed.reason})"
            parts.append(f"{counted(len(queued), 'job')} waiting in the queue for {wait}{reason}")
        if len(waiting) > len(queued):
            parts.append(f"{counted(len(waiting) - len(queued), 'job')} starting")
        if self._failures.latest and len(self._jobs) < self._settings.jobs:
            parts.append(self._failures.latest.summary)
        return ", ".join(parts)
