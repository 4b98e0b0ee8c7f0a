"""Keeping as many jobs in the queue as the work calls for."""

import itertools
import math
import os
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from shapmill.core.errors import RunError
from shapmill.core.units import counted, format_seconds
from shapmill.execution.dask.jobs import setbacks
from shapmill.execution.dask.jobs.batch_system import BatchSystem, Listed, RejectedError
from shapmill.execution.dask.jobs.folder import RunFolder
from shapmill.execution.dask.jobs.preload import EVICTED
from shapmill.execution.dask.jobs.roster import Roster
from shapmill.execution.dask.jobs.script import JobMaker
from shapmill.execution.dask.jobs.settings import JobSettings
from shapmill.execution.progress import say

_SHORTEST_LISTING_GAP, _LONGEST_LISTING_GAP = 5.0, 60.0
_SUBMITTING_SECONDS = 1.0  # at a stretch, before the jobs are looked at again
_LONGEST_START_SECONDS = 900
_SURPLUS_SECONDS = 5.0  # for which a queued job must be needless to lose its place
_LEAVING_SECONDS = 10.0


@dataclass
class _Job:
    name: str
    number: str
    submitted: float = field(default_factory=time.monotonic)
    started: float | None = None
    has_joined: bool = False
    listed: Listed = field(default_factory=Listed)


class Keeper:
    """Its calls wait on the batch system, so they belong on a thread of their own."""

    def __init__(
        self, settings: JobSettings, folder: RunFolder, address: str, roster: Roster
    ) -> None:
        self._settings, self._folder = settings, folder
        self._address, self._roster = address, roster
        self._maker = JobMaker(settings, folder, address)
        job = self._maker.make("job")
        self._system = BatchSystem(settings.kind_name, job.job_name, job.cancel_command)
        folder.note(settings.kind_name, job.job_name)
        self._names = (f"job-{number}" for number in itertools.count(1))
        self._jobs: list[_Job] = []
        self._submitted: set[str] = set()
        self._setbacks = setbacks.Setbacks()
        self._last_listing = self._last_needed = time.monotonic()
        self._listing_shows_ours = self._was_rejected = False
        self._told: set[str] = set()

    def tend(self, shortfall: int, in_use: Collection[str]) -> str:
        """One round of upkeep. The jobs `in_use` lack places for `shortfall` simulations."""
        self._read_listing()
        self._cancel(self._ended_jobs())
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

    def _read_listing(self) -> None:
        """Only jobs that are not workers need asking after, and less often the longer they wait."""
        now = time.monotonic()
        waits = [now - job.submitted for job in self._jobs if not job.has_joined]
        gap = min(max(min(waits, default=0) / 4, _SHORTEST_LISTING_GAP), _LONGEST_LISTING_GAP)
        if not waits or now < self._last_listing + gap:
            return
        listing, self._last_listing = self._system.listing(), time.monotonic()
        if listing is None:
            return
        # A listing that never shows our jobs may be of another queue, and proves nothing.
        self._listing_shows_ours |= not self._submitted.isdisjoint(listing)
        for job in self._jobs:
            job.listed = listing.get(job.number, Listed(is_over=self._listing_shows_ours))

    def _ended_jobs(self) -> list[_Job]:
        # Listed, not looked up by name: a network file system remembers that a name was missing.
        folders = {self._folder.path, self._folder.log_folder or self._folder.path}
        is_any_waiting = not all(job.has_joined for job in self._jobs)
        files = {name for folder in folders if is_any_waiting for name in _names_in(folder)}
        return [job for job in self._jobs if self._has_ended(job, files)]

    def _has_ended(self, job: _Job, files: Collection[str]) -> bool:
        if self._roster.has_joined(job.name):
            if not job.has_joined:
                job.has_joined = True
                self._setbacks.clear()
            return not self._roster.is_needed(job.name)
        if job.started is None and self._folder.log(job.name).name in files:
            job.started = time.monotonic()
        age = time.monotonic() - (job.started or math.inf)
        status, exit_file = "", self._folder.exit_status(job.name)
        with suppress(OSError):
            status = exit_file.read_text().strip() if exit_file.name in files else ""
        if not (status or job.listed.is_over or age > _LONGEST_START_SECONDS):
            return False
        was_evicted = status == str(EVICTED) and age < 0.9 * self._maker.walltime
        if not (was_evicted or job.listed.was_cancelled):
            self._note_failed_start(job, status)
        return True

    def _note_failed_start(self, job: _Job, status: str) -> None:
        facts = [status and f"exit status {status}", job.listed.state, job.listed.reason]
        state = f"Job {job.number}: {', '.join(filter(None, facts)) or 'no worker came of it'}."
        log = None if job.started is None else self._folder.end_of_log(job.name)
        shared = str(self._settings.shared_folder)
        self._setbacks.add(setbacks.failed_start(log, state, self._address, shared))
        self._was_rejected = False

    def _submit(self, count: int) -> None:
        deadline = time.monotonic() + _SUBMITTING_SECONDS
        for name in itertools.islice(self._names, 0 if self._setbacks.is_pausing else count):
            try:
                number = self._system.submit(self._maker.make(name))
            except RejectedError as error:
                self._setbacks.add(setbacks.rejected(str(error)))
                self._was_rejected = True
                return
            self._jobs.append(_Job(name, number))
            self._submitted.add(number)
            self._folder.note(number)
            if time.monotonic() > deadline:
                return

    def _cancel(self, jobs: list[_Job]) -> None:
        """Also those that seem to have ended, which the batch system might otherwise requeue."""
        if numbers := {job.number for job in jobs}:
            self._system.cancel(numbers)
            self._jobs = [job for job in self._jobs if job.number not in numbers]

    def _give_up_if_hopeless(self) -> None:
        if (setback := self._setbacks.latest) is None:
            return
        # A cap on queued jobs rejects only the last ones, and a sick node spoils only its own.
        if self._was_rejected:
            has_hope = bool(self._jobs)
        else:
            has_hope = any(job.has_joined for job in self._jobs) or self._is_first_start_pending()
        if self._setbacks.is_out_of_patience and not has_hope:
            raise RunError(str(setback))
        if self._setbacks.is_out_of_patience and setback.summary not in self._told and self._works:
            self._told.add(setback.summary)
            say(f"Going on with {counted(len(self._jobs), 'job')}. {setback}")

    @property
    def _works(self) -> bool:
        return self._was_rejected or any(job.has_joined for job in self._jobs)

    def _is_first_start_pending(self) -> bool:
        """Whether a job from before the trouble is still starting, and so may yet succeed."""
        return any(job.started and job.submitted < self._setbacks.since for job in self._jobs)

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
        if self._setbacks.latest and len(self._jobs) < self._settings.jobs:
            parts.append(self._setbacks.latest.summary)
        return ", ".join(parts)


def _names_in(folder: Path) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)  # noqa: PTH208  (names are all that is needed)
    return []
