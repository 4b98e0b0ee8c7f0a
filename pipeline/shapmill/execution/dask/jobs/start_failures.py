"""Jobs that never became workers: when to try again, when to give up, and what to say."""

import textwrap
import time
from dataclasses import dataclass

_MOST_IN_A_ROW = 3
_LONGEST_PAUSE_SECONDS = 300
_LONGEST_PATIENCE_SECONDS = 3600


@dataclass(frozen=True)
class StartFailure:
    summary: str  # short enough for the progress line
    advice: str
    evidence: str
    is_conclusive: bool = False  # another try would take long, or end the same
    is_rejection: bool = False

    def __str__(self) -> str:
        evidence = textwrap.indent(self.evidence, "  ")
        return f"{self.summary[0].upper()}{self.summary[1:]}. {self.advice}\n{evidence}".strip()


def rejected(words: str) -> StartFailure:
    advice = "Check [cluster]; `shapmill check` prints the job script. The answer was:"
    summary = "the job submission was rejected"
    return StartFailure(summary, advice, words, is_conclusive=True, is_rejection=True)


def failed_start(log: str | None, state: str, address: str, folder: str) -> StartFailure:
    """`log` is None for a job that ended without opening one."""
    if log is None:
        advice = (
            f"They wrote no log either. Check that compute nodes can write to {folder}, or set "
            "shared_temp_directory in [cluster] to a folder that they share with this machine."
        )
        return StartFailure("jobs end before they start a worker", advice, state)
    evidence = f"{log or '(empty)'}\n{state}"
    if "Waiting to connect to" in log and "Registered to" not in log:
        advice = (
            f"They tried {address}. Set `interface` in [cluster] to a network that this machine "
            "shares with the compute nodes (`ip address` lists them), or run the driver as a job. "
            "The last job's log ends:"
        )
        return StartFailure("workers cannot reach the driver", advice, evidence, is_conclusive=True)
    advice = (
        "Likely causes in [cluster] are python, job_script_prologue and worker_extra_args. "
        "The last job's log ends:"
    )
    return StartFailure("jobs die as they start", advice, evidence)


class StartFailures:
    """A run that never had a worker gives up soon. One that has gone well outwaits an outage."""

    def __init__(self) -> None:
        self.latest: StartFailure | None = None
        self._count, self._pause = 0, 0.5
        self.since = self._paused_until = 0.0
        self._first_success: float | None = None

    def add(self, failure: StartFailure) -> None:
        now = time.monotonic()
        if self.latest is None:
            self.since = now
        self.latest = failure
        self._count += _MOST_IN_A_ROW * failure.is_conclusive
        if now >= self._paused_until:  # jobs that fail together count once
            self._count += 1
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
            self._paused_until = now + self._pause

    def clear(self) -> None:
        """A job has become a worker."""
        self.latest, self._count, self._pause = None, 0, 0.5
        self._first_success = self._first_success or time.monotonic()

    @property
    def is_pausing(self) -> bool:
        return time.monotonic() < self._paused_until

    @property
    def is_out_of_patience(self) -> bool:
        went_well = self.since - (self._first_success or self.since)
        patience = min(went_well / 4, _LONGEST_PATIENCE_SECONDS)
        return self._count >= _MOST_IN_A_ROW and time.monotonic() >= self.since + patience
