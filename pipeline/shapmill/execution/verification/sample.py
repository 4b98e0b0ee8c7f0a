"""Stored results that are kept at hand, to be compared with reruns."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.table import Table
from shapmill.core.tasks import Rows, Tasks
from shapmill.execution.runner import Results
from shapmill.simulators.isolation.measures import USED

_MOST_ROWS, _MOST_VALUES = 256, 2**22
_MOST_PROCESSES = 512
_MOST_HELD_VALUES, _LEAST_HELD = 2**25, 4


def rows_that_fit(width: int) -> int:
    """How many verification may hold at once: of this run, of earlier ones, and of reruns."""
    return max(_LEAST_HELD, _MOST_HELD_VALUES // max(width, 1))


@dataclass(frozen=True, eq=False)
class Known:
    task: Tasks
    values: Floats
    seconds: float
    number: int  # its row in the store; for one of this run, the run's first
    trace: int = USED
    process: str = "earlier"
    worker: str = ""

    @property
    def size(self) -> int:
        return int(np.bitwise_count(self.task.masks).sum())


def known_rows(table: Table, numbers: Iterable[int]) -> list[Known]:
    chosen = np.unique(np.fromiter(numbers, dtype=np.int64))
    rows = table.rows(chosen)
    return [
        Known(rows.tasks[at : at + 1], rows.values[at], rows.seconds[at], number)
        for at, number in enumerate(chosen.tolist())
    ]


class Sample:
    """A run's first results in their order, the first of each process, and the last."""

    def __init__(self, first_number: int) -> None:
        self.count, self.seconds = 0, 0.0
        self._first_number = first_number
        self._kept: list[Known] = []
        self._last: list[Known] = []
        self._processes: set[str] = set()

    @property
    def rows(self) -> list[Known]:
        return self._kept + self._last

    def add(self, rows: Rows, results: Results) -> None:
        if not len(returned := np.flatnonzero(rows.done)):
            return
        self.count += len(returned)
        self.seconds += float(rows.seconds[returned].sum())
        traces, width = results.traces, rows.values.shape[1]

        def known(at: int) -> Known:
            facts = self._first_number, int(traces[at]), results.process, results.worker
            values = rows.values[at].copy() if len(rows) > 1 else rows.values[at]
            return Known(rows.tasks[at : at + 1], values, rows.seconds[at], *facts)

        most = min(_MOST_ROWS, max(8, _MOST_VALUES // width), rows_that_fit(width))
        room = most - len(self._kept)
        if results.process not in self._processes and len(self._processes) < _MOST_PROCESSES:
            self._processes.add(results.process)
            room = max(room, int(len(self._kept) * width < 4 * _MOST_VALUES))
        self._kept += map(known, returned[: max(room, 0)].tolist())
        self._last = [known(int(returned[-1]))] if len(returned) > room else []
