"""From a task to the simulator's arguments."""

from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Protocol

from shapmill.core.tasks import Tasks

Parameters = dict[str, Any]


class Mixer(Protocol):
    """Pickled to every worker, so a task travels as two numbers."""

    def parameters(self, tasks: Tasks) -> Iterator[Parameters]:
        """A fresh dict for each task, which the simulator may change as it likes."""

    def name(self, mask: int, draw: int) -> str:
        """The task in the user's words."""


@lru_cache(maxsize=1024)
def simulation_seed(seed: int, draw: int) -> int:
    """The seed that all coalitions of one draw share. The formula is part of the store format."""
    return int.from_bytes(blake2b(f"{seed}:{draw}".encode(), digest_size=4).digest()) >> 1
