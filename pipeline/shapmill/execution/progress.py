"""Progress on stderr: a bar on a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from shapmill.core.messages import say
from shapmill.core.tasks import Rows
from shapmill.core.units import counted, format_seconds

_FIRST_GAP_SECONDS, _LONGEST_GAP_SECONDS = 2.0, 300.0
_LONGEST_NOTE_GAP_SECONDS = 60.0


class Progress:
    """Counts, and writes a line at gaps that grow with the run."""

    def __init__(self, stored: int, failed: int, has_end: bool) -> None:
        self.has_end = has_end  # a run that stops by itself has no total, and no ETA
        self.finished, self.failed = stored + failed, failed
        self._timed, self._seconds = 0, 0.0
        self._started = self._last_line = time.monotonic()
        self._first_result: tuple[float, int] | None = None

    def count(self, rows: Rows) -> None:
        self.finished += len(rows)
        self.failed += int((~rows.done).sum())
        self._timed += len(rows)
        self._seconds += float(np.nansum(rows.seconds))
        self._first_result = self._first_result or (time.monotonic(), self.finished)

    def show(self, left: int, slots: int, note: str) -> None:
        now = time.monotonic()
        longest = _LONGEST_GAP_SECONDS if slots else _LONGEST_NOTE_GAP_SECONDS
        gap = min(max((now - self._started) / 2, _FIRST_GAP_SECONDS), longest)
        if now - self._last_line >= gap:
            self._last_line = now
            say(f"[{time.strftime('%H:%M:%S')}] {self._summary(left, slots, note)}")

    def _summary(self, left: int, slots: int, note: str) -> str:
        total = f"/{self.finished + left:,}" if self.has_end else ""
        parts = [f"{self.finished:,}{total} simulations", f"{self.failed:,} failed"]
        if slots:
            parts.append(counted(slots, "worker"))
        if slots and self._timed and self.has_end:
            parts.append(f"ETA {format_seconds(max(1, round(self._seconds_left(left, slots))))}")
        return ", ".join(filter(None, [*parts, note]))

    def _seconds_left(self, left: int, slots: int) -> float:
        """From the simulations' own times, or the rate so far where overhead outweighs them."""
        each = self._seconds / self._timed
        since, finished = self._first_result or (0, 0)
        if each < 0.01 and self.finished > finished:
            return left * (time.monotonic() - since) / (self.finished - finished)
        return each * -(-left // slots)


class ProgressBar(Progress):
    def __init__(self, stored: int, failed: int, has_end: bool) -> None:
        from rich import console, progress

        super().__init__(stored, failed, has_end)
        self.bar = progress.Progress(
            progress.BarColumn(bar_width=20),
            progress.TextColumn("{task.description}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self.bar.add_task("starting", total=None)

    def show(self, left: int, slots: int, note: str) -> None:
        summary = self._summary(left, slots, note)
        total = float(self.finished + left) if self.has_end else None
        self.bar.update(self._task, completed=self.finished, total=total, description=summary)


@contextmanager
def showing_progress(
    stored: int, failed: int, has_end: bool, allow_bar: bool
) -> Iterator[Progress]:
    if allow_bar and sys.stderr.isatty():
        progress = ProgressBar(stored, failed, has_end)
        with progress.bar:
            yield progress
    else:
        yield Progress(stored, failed, has_end)
