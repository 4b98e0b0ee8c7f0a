"""What the loop needs from whatever runs its tasks, and what comes back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Protocol

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.outputs import Layout
from shapmill.core.tasks import Failure, Tasks
from shapmill.execution.simulator.caller import Outcome
from shapmill.execution.simulator.fingerprint import Fingerprint

# The longest that a finished simulation waits before it is sent on its way to the store.
DELIVERY_SECONDS = 0.2


@dataclass(frozen=True)
class Stretch:
    """Consecutive simulations that ended alike."""

    ending: Layout | Failure
    values: Floats  # (simulations, columns)
    seconds: Floats


@dataclass(frozen=True)
class Results:
    stretches: list[Stretch] = field(default_factory=list)
    files: Fingerprint = field(default_factory=dict)  # as the simulator's process found them
    takes_seed: bool = False

    def __len__(self) -> int:
        return sum(len(stretch.seconds) for stretch in self.stretches)


def stretches(outcomes: Iterable[Outcome]) -> list[Stretch]:
    found = []
    for ending, alike in groupby(outcomes, key=lambda outcome: outcome.ending):
        _, values, seconds, counts = zip(*alike, strict=True)
        if isinstance(ending, Failure):
            rows = np.empty((sum(counts), 0))
        else:
            rows = np.array(values) if np.ndim(values[0]) == 1 else np.vstack(values)
        found.append(Stretch(ending, rows, np.repeat(np.divide(seconds, counts), counts)))
    return found


@dataclass(frozen=True)
class Delivery:
    finished: Tasks
    results: Results
    unstarted: list[Tasks] = field(default_factory=list)  # handed back, to be run elsewhere


Deliver = Callable[[Delivery], None]


class Runner(Protocol):
    """Every submitted task comes back exactly once, through a `Deliver` called from any thread."""

    @property
    def slots(self) -> int:
        """How many batches can run at once."""

    @property
    def has_free_slot(self) -> bool: ...

    def submit(self, tasks: Tasks, seconds: float) -> None:
        """Run a batch in order. After `seconds`, hand back the tasks that have not started."""

    def maintain(self, work_left: int) -> str:
        """Look after the workers, and say what the run is waiting for, if anything."""
