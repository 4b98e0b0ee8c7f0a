"""What has become of jobs that are not workers yet, from their files and from the queue."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field

from shapmill.execution.dask.jobs.batch_system import BatchSystem, Listed
from shapmill.execution.dask.jobs.folder import RunFolder
from shapmill.execution.dask.jobs.preload import EVICTED

# The least and most seconds between looks, which grow with the wait.
_QUEUE_GAPS, _FILE_GAPS = (5.0, 60.0), (0.2, 5.0)
_LONGEST_START_SECONDS = 900


@dataclass
class Submission:
    name: str
    number: str
    submitted: float = field(default_factory=time.monotonic)
    started: float | None = None
    has_joined: bool = False
    exit_status: str = ""
    listed: Listed = field(default_factory=Listed)

    @property
    def has_ended(self) -> bool:
        """Or is taking so long to start that it is as good as dead."""
        return bool(self.exit_status) or self.listed.is_over or self._age > _LONGEST_START_SECONDS

    def was_cancelled(self, walltime: float) -> bool:
        was_signalled = self.exit_status == str(EVICTED) and self._age < 0.9 * walltime
        return was_signalled or self.listed.was_cancelled

    def __str__(self) -> str:
        status = self.exit_status and f"exit status {self.exit_status}"
        facts = ", ".join(filter(None, [status, self.listed.state, self.listed.reason]))
        return f"Job {self.number}: {facts or 'no worker came of it'}."

    @property
    def _age(self) -> float:
        return time.monotonic() - (self.started or math.inf)


class Watch:
    def __init__(self, system: BatchSystem, folder: RunFolder) -> None:
        self._system, self._folder = system, folder
        self._queue_read = self._files_read = -math.inf
        self._queue_shows_ours = False

    def update(self, jobs: list[Submission]) -> None:
        if not jobs:
            return
        now = time.monotonic()
        wait = now - max(job.submitted for job in jobs)
        if is_queue_due := now > self._queue_read + _within(wait / 4, *_QUEUE_GAPS):
            self._read_queue(jobs)
        if is_queue_due or now > self._files_read + _within(wait / 20, *_FILE_GAPS):
            self._read_files(jobs)

    def _read_queue(self, jobs: list[Submission]) -> None:
        listing, self._queue_read = self._system.listing(), time.monotonic()
        if listing is not None:
            # A listing that never shows our jobs may be of another queue, and proves nothing.
            self._queue_shows_ours |= any(job.number in listing for job in jobs)
            absent = Listed(reason="not in the queue's listing", is_over=self._queue_shows_ours)
            for job in jobs:
                job.listed = listing.get(job.number, absent)

    def _read_files(self, jobs: list[Submission]) -> None:
        # Listed, not looked up by name: a network file system remembers that a name was missing.
        self._files_read = time.monotonic()
        with suppress(OSError):
            folders = {self._folder.path, self._folder.log_folder or self._folder.path}
            files = {file for folder in folders for file in folder.iterdir()}
            for job in jobs:
                if job.started is None and self._folder.log(job.name) in files:
                    job.started = self._files_read
                if (file := self._folder.exit_status(job.name)) in files:
                    job.exit_status = file.read_text().strip()


def _within(value: float, least: float, most: float) -> float:
    return min(max(value, least), most)
