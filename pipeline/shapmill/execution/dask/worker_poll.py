"""Asking the scheduler for its workers, without waiting on it."""

import asyncio
import time
from concurrent.futures import Future, wait

from distributed import Client

from shapmill.core.errors import RunError

_GAP_SECONDS, _FIRST_GAP_SECONDS = 0.25, 0.04
_WAIT_SECONDS = 0.01
_RECONNECTING_SECONDS = 60


class WorkerPoll:
    """A busy scheduler takes a second to answer, in which hundreds of workers may fall idle."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._answer: Future[dict[str, int]] | None = None
        self._due = self._last_connected = time.monotonic()

    def poll(self) -> dict[str, int] | None:
        """Each worker's threads by its address, whenever there is a new count."""
        try:
            self._check_connection()
            if self._answer is None and time.monotonic() >= self._due:
                loop = self._client.loop.asyncio_loop  # type: ignore[union-attr]
                self._answer = asyncio.run_coroutine_threadsafe(self._ask(), loop)
                wait([self._answer], _WAIT_SECONDS)
            if self._answer is None or not self._answer.done():
                return None
            threads, self._answer = self._answer.result(), None
        except Exception as error:
            raise RunError(f"The Dask scheduler can no longer be reached: {error}") from error
        self._due = time.monotonic() + (_GAP_SECONDS if threads else _FIRST_GAP_SECONDS)
        return threads

    def _check_connection(self) -> None:
        """A client can fail to reconnect and never say so, while the scheduler still answers."""
        status, now = self._client.status, time.monotonic()
        if status == "running":
            self._last_connected = now
        elif status == "closed" or now > self._last_connected + _RECONNECTING_SECONDS:
            raise ConnectionError("the connection was lost. Run the same command to resume.")

    async def _ask(self) -> dict[str, int]:
        return dict(await self._client.nthreads())
