"""Ending a run that cannot give an answer, with the simulator's own error."""

import textwrap

import numpy as np

from shapmill.core.arrays import Bools
from shapmill.core.errors import RunError
from shapmill.core.table import Table
from shapmill.core.tasks import Failure, Rows, Tasks

_HOPELESS_FAILURES = 32


class EarlyStop:
    """Raises when the baseline fails, or when little but the two endpoints ever returns."""

    def __init__(self, stored: Table, endpoint_runs: int, needs_baseline: bool) -> None:
        self._returned, self._failed = int(stored.done.sum()), 0
        self._endpoint_runs, self._needs_baseline = endpoint_runs, needs_baseline

    def essential(self, tasks: Tasks) -> Bools:
        return np.asarray(self._needs_baseline & (tasks.draws == 0) & ~tasks.masks.any(axis=1))

    def __call__(self, rows: Rows) -> None:
        self._returned += len(rows) - len(rows.failures)
        self._failed += len(rows.failures)
        if not rows.failures:
            return
        for row in np.flatnonzero(self.essential(rows.tasks) & ~rows.done).tolist():
            raise RunError(
                "The simulator fails on the baseline, so the run has stopped.\n"
                + describe(rows.failures[row])
            )
        if self._returned <= self._endpoint_runs and self._failed >= _HOPELESS_FAILURES:
            raise RunError(
                f"The simulator failed {self._failed} times and returned {self._returned} times, "
                "so the run has stopped. Running again goes on with the rest; --retry-failed "
                f"reruns these. The last failure:\n{describe(rows.failures[max(rows.failures)])}"
            )


def describe(failure: Failure) -> str:
    sections = {
        "Where": failure.traceback.removeprefix("Traceback (most recent call last):\n"),
        "Warnings": "\n".join(failure.warnings),
        "End of its output": failure.output_tail,
    }
    lines = [f"{failure.status.label}: {failure.message}"]
    lines += [
        f"{k}:\n{textwrap.indent(v.rstrip(), '  ')}" for k, v in sections.items() if v.strip()
    ]
    return "\n".join(lines)
