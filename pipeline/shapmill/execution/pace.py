"""How many tasks to send at once, from how long they have been taking."""

import math

import numpy as np

from shapmill.core.tasks import Rows

_BATCH_SECONDS = 2.0  # a round trip to a worker is then about 1% of its time
_DRIVER_SECONDS_A_BATCH = 0.02  # with many workers, batches grow so that the driver keeps up
_SECONDS_A_TASK = 1e-5  # shapmill's own share of the cheapest call
_SHORTEST_BATCH_SECONDS = 0.02
_MOST_TASKS = 2**16
_MOST_VALUES = 2**20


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
        return max(_BATCH_SECONDS, 2 * _DRIVER_SECONDS_A_BATCH * slots)

    def batch_size(self, slots: int, waiting: int) -> int:
        each = self._recent_seconds + _SECONDS_A_TASK
        # Batches shrink towards the end, so that the workers finish together.
        fair_share = max(waiting / (2 * slots), _SHORTEST_BATCH_SECONDS / each)
        by_time = round(max(_BATCH_SECONDS, _DRIVER_SECONDS_A_BATCH * slots) / each)
        by_evidence = 4 * self._timed
        return int(
            max(1, min(by_time, fair_share, by_evidence, _MOST_TASKS, _MOST_VALUES / self._width))
        )
