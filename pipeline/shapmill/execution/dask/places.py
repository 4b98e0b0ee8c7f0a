"""Where a batch can start: the workers' idle threads, and the time that each has left."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

_REMEMBERED = 1000
_QUANTILE, _MARGIN, _MARGIN_SECONDS = 0.95, 1.1, 1.0


@dataclass(eq=False)
class Place:
    """One worker."""

    address: str
    threads: int
    end: float
    fresh_until: float  # until then it has about as much time as any job will
    idle_since: float
    busy: int = 0
    has_shipment: bool = False
    is_reserved: bool = False
    is_leaving: bool = False

    def latest_start(self, seconds: float) -> float:
        """A fresh worker takes anything, since no other could do better."""
        return self.end if self.end == math.inf else max(self.end - seconds, self.fresh_until)


class Durations:
    """How much time to leave for a simulation: more than 19 in 20 of the recent ones took."""

    def __init__(self, known: Iterable[float], timeout: float | None) -> None:
        self._recent = deque(known, maxlen=_REMEMBERED)
        self._timeout = timeout or math.inf

    def add(self, seconds: Iterable[float]) -> None:
        self._recent.extend(seconds)

    def allowance(self) -> float:
        seconds = [each for each in self._recent if math.isfinite(each)] or [0.0]
        long = float(np.quantile(seconds, _QUANTILE, method="higher"))
        return min(_MARGIN * long, self._timeout) + _MARGIN_SECONDS


class Places:
    def __init__(self, end_of: Callable[[str], float]) -> None:
        self.by_address: dict[str, Place] = {}
        self.allowance = 0.0
        self._end_of = end_of
        self._open: list[Place] = []  # an entry for each idle thread; the last is taken first

    def update(self, threads: dict[str, int], allowance: float) -> None:
        now, self.allowance = time.monotonic(), allowance
        self.by_address = {
            address: self.by_address.get(address) or self._newcomer(address, count, now)
            for address, count in threads.items()
        }
        usable = [p for p in self.by_address.values() if p.busy < p.threads and self.is_usable(p)]
        # Filling the busiest first lets the others fall idle, and so be given back.
        usable.sort(key=lambda place: (place.busy, place.end))
        self._open = [place for place in usable for _ in range(place.threads - place.busy)]

    def is_usable(self, place: Place) -> bool:
        is_taken = place.is_leaving or place.is_reserved
        return not is_taken and time.monotonic() <= place.latest_start(self.allowance)

    def count_open(self) -> int:
        while self._open and not self.is_usable(self._open[-1]):
            self._open.pop()
        return len(self._open)

    def take(self, wish: Callable[[str], bool] | None = None) -> Place | None:
        if not self.count_open():
            return None
        wished = (
            i for i, p in enumerate(self._open) if wish and wish(p.address) and self.is_usable(p)
        )
        place = self._open.pop(next(wished, -1) if wish else -1)
        place.busy += 1
        return place

    def take_fresh(self, alone: bool) -> Place | None:
        now = time.monotonic()
        for place in reversed(self._open):
            if self.is_usable(place) and now <= place.fresh_until and not (alone and place.busy):
                self._open.remove(place)
                place.busy, place.is_reserved = place.busy + 1, alone
                return place
        return None

    def give_back(self, place: Place) -> None:
        place.busy, place.idle_since = place.busy - 1, time.monotonic()
        place.is_reserved = False
        if self.by_address.get(place.address) is place:
            self._open.append(place)

    def _newcomer(self, address: str, threads: int, now: float) -> Place:
        end = self._end_of(address)
        return Place(address, threads, end, now + 1 + 0.02 * (end - now), idle_since=now)
