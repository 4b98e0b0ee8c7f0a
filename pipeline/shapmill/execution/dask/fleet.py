"""Whoever provides the workers."""

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client


class Fleet(ABC):
    client: "Client"
    # Whether something other than a simulation is likely to end a worker.
    has_evictions = True
    can_replace_workers = False

    @abstractmethod
    def maintain(self, workers: set[str], shortfall: int) -> str:
        """Keep up enough workers, given how many more simulations could start than have a place.

        Returns what is being waited for, or raises if it is hopeless.
        """

    def end_of(self, worker: str) -> float:
        """When a worker's time runs out, on the monotonic clock."""
        return math.inf

    def dismiss(self, worker: str) -> None:  # noqa: B027
        """Let an idle worker go. Called only where workers can be replaced."""

    def last_words(self, worker: str) -> str:
        """The end of a worker's log."""
        return ""

    def forget_events(self, topic: str) -> None:  # noqa: B027
        """Drop the results that the scheduler's event log still holds."""
