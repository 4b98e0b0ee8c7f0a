"""Whoever provides the workers."""

import math
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed import Client

    from shapmill.execution.batch import Update

Listener = Callable[[str, "Update"], None]  # given the key of a batch, from any thread
_MOST_LOGGED_BYTES = 2**24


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

    @contextmanager
    def listening(self, run_id: str, listener: Listener) -> Iterator[None]:
        """Results come as Dask's events, of which the scheduler's log must not keep many."""
        logged_bytes = 0

        # Nested, so that it travels by value.
        def forget(dask_scheduler: Any) -> None:
            dask_scheduler._broker.truncate(run_id)  # Dask has no public way

        async def on_event(event: tuple[float, Any]) -> None:
            nonlocal logged_bytes
            key, content, *arrays = event[1]
            listener(key, pickle.loads(content, buffers=arrays))
            logged_bytes += sum(map(len, (content, *arrays)))
            if logged_bytes > _MOST_LOGGED_BYTES:
                logged_bytes = 0
                with suppress(Exception):  # a scheduler may forbid it; its log is then only bounded
                    await self.client.run_on_scheduler(forget)

        self.client.subscribe_topic(run_id, on_event)
        try:
            yield
        finally:
            with suppress(Exception):  # the cluster may be the very thing that broke
                self.client.unsubscribe_topic(run_id)
                self.client.run_on_scheduler(forget)
