"""What the loop needs from whatever runs its tasks, and what comes back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain, groupby, repeat
from typing import Protocol

import numpy as np

from shapmill.core.arrays import Floats, Ints
from shapmill.core.outputs import Layout
from shapmill.core.tasks import Diagnostics, Failure, Tasks
from shapmill.simulators.caller import Outcome
from shapmill.simulators.isolation.measures import Isolation
from shapmill.simulators.observation.observations import Observations

# The longest that a finished simulation waits before it is sent on its way to the store.
DELIVERY_SECONDS = 0.2


@dataclass(frozen=True)
class Stretch:
    """Consecutive simulations that ended alike."""

    ending: Layout | Failure
    values: Floats  # (simulations, columns)
    seconds: Floats
    traces: Ints
    diagnostics: dict[int, Diagnostics]  # by position


@dataclass(frozen=True)
class Results:
    stretches: list[Stretch] = field(default_factory=list)
    observations: Observations = field(default_factory=Observations)
    takes_seed: bool = False
    process: str = ""  # tells the simulator's processes apart
    worker: str = ""

    @property
    def traces(self) -> Ints:
        return np.concatenate([np.empty(0, np.int64), *(each.traces for each in self.stretches)])

    def __len__(self) -> int:
        return sum(len(stretch.seconds) for stretch in self.stretches)


def stretches(outcomes: Iterable[Outcome]) -> list[Stretch]:
    found = []
    for ending, alike in groupby(outcomes, key=lambda outcome: outcome.ending):
        _, values, seconds, counts, traces, said = zip(*alike, strict=True)
        if isinstance(ending, Failure):
            rows = np.empty((sum(counts), 0))
        elif len(values) == 1:  # a wide result travels alone, and is not copied
            rows = np.atleast_2d(values[0])
        else:
            rows = np.array(values) if np.ndim(values[0]) == 1 else np.vstack(values)
        each = np.repeat(np.divide(seconds, counts), counts)
        by_row = enumerate(chain.from_iterable(map(repeat, said, counts))) if any(said) else ()
        diagnostics = {row: one for row, one in by_row if one}
        found.append(Stretch(ending, rows, each, np.repeat(traces, counts), diagnostics))
    return found


@dataclass(frozen=True)
class Delivery:
    finished: Tasks
    results: Results
    unstarted: list[Tasks] = field(default_factory=list)  # handed back, to be run elsewhere


Deliver = Callable[[Delivery], None]
Wish = Callable[[str], bool] | None  # for some workers rather than others


class Runner(Protocol):
    """Every submitted task comes back exactly once, through a `Deliver` called from any thread."""

    @property
    def slots(self) -> int:
        """How many batches can run at once."""

    @property
    def has_free_slot(self) -> bool: ...

    def submit(self, tasks: Tasks, seconds: float, isolation: Isolation, workers: Wish) -> None:
        """Run a batch in order. After `seconds`, hand back the tasks that have not started."""

    def maintain(self, work_left: int) -> str:
        """Look after the workers, and say what the run is waiting for, if anything."""
