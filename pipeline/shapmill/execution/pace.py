"""How many tasks to send at once, from how long they have been taking."""

import math
from typing import NamedTuple

import numpy as np

from shapmill.core.tasks import Rows

_BATCH_SECONDS = 2.0  # a round trip to a worker is then about 1% of its time
# Dask's scheduler takes in one batch for each turn of its event loop, and both the turns and the
# batches grow with the workers. So a batch must last in proportion to their number squared.
_SECONDS_A_SLOT_SQUARED = 5e-5
_SECONDS_A_TASK = 1e-5  # shapmill's own share of the cheapest call
_SHORTEST_BATCH_SECONDS = 0.02
_FIXED_COSTS = 10  # that a batch should last, so that a tenth of the time goes to them
_TIMEOUT_SHARE = 0.75
_MOST_TASKS = 2**16
_MOST_VALUES = 2**20


class _Call(NamedTuple):
    points: int
    seconds: float


class Pace:
    def __init__(self) -> None:
        self._timed = 0
        self._recent_seconds = math.inf
        self._width = 1

    def observe(self, rows: Rows) -> None:
        seconds = rows.seconds[np.isfinite(rows.seconds)]
        if len(seconds):
            weight = max(len(seconds) / (self._timed + len(seconds)), 0.2)
            before = self._recent_seconds if self._timed else 0
            self._recent_seconds = (1 - weight) * before + weight * float(seconds.mean())
            self._timed += len(seconds)
            self._width = max(self._width, rows.values.shape[1])

    def batch_seconds(self, slots: int) -> float:
        """When a batch hands back the rest. Many workers get slack, or scraps would swamp them."""
        return max(_BATCH_SECONDS, 2 * _SECONDS_A_SLOT_SQUARED * slots**2)

    def batch_size(self, slots: int, waiting: int) -> int:
        fixed, each = self._costs()
        each += _SECONDS_A_TASK
        # Batches shrink towards the end, so that the workers finish together.
        fair_share = max(waiting / (2 * slots), max(_SHORTEST_BATCH_SECONDS, fixed) / each)
        seconds = max(_BATCH_SECONDS, _SECONDS_A_SLOT_SQUARED * slots**2, _FIXED_COSTS * fixed)
        most = min(self._most_by_evidence(), _MOST_TASKS, _MOST_VALUES / self._width)
        return int(max(1, min(round(seconds / each), fair_share, most)))

    def _costs(self) -> tuple[float, float]:
        """The seconds that a batch takes whatever its size, and those for each of its tasks."""
        return 0, self._recent_seconds

    def _most_by_evidence(self) -> float:
        return 4 * self._timed


class BlockPace(Pace):
    """For a vectorized simulator, whose call on n points takes `fixed + n * each` seconds.

    The line goes through the quickest call and the largest.
    """

    def __init__(self, timeout: float | None) -> None:
        super().__init__()
        self._timeout = timeout or math.inf
        self._quickest, self._largest = _Call(0, math.inf), _Call(0, math.inf)

    def observe(self, rows: Rows) -> None:
        super().observe(rows)
        if len(rows) and rows.done.all() and (seconds := float(rows.seconds.sum())) > 0:
            if seconds <= self._quickest.seconds:
                self._quickest = _Call(len(rows), seconds)
            if len(rows) >= self._largest.points:
                self._largest = _Call(len(rows), seconds)

    def _costs(self) -> tuple[float, float]:
        quickest, largest = self._quickest, self._largest
        if not largest.points:
            return super()._costs()
        more_points = largest.points - quickest.points
        each = (largest.seconds - quickest.seconds) / more_points if more_points else 0
        fixed = max(quickest.seconds - quickest.points * each, 0)
        return fixed, (largest.seconds - fixed) / largest.points if more_points else 0

    def _most_by_evidence(self) -> float:
        """Within the timeout even if the call's whole time turns out to grow with its size."""
        if not self._largest.points:
            return super()._most_by_evidence()
        growth = min(8, max(1, _TIMEOUT_SHARE * self._timeout / self._largest.seconds))
        return growth * self._largest.points
