"""What becomes of a simulation whose worker has gone."""

import textwrap
from collections import Counter
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from shapmill.core.errors import RunError, listing
from shapmill.core.masks import ints_from_words
from shapmill.core.messages import warn
from shapmill.core.tasks import Failure, Status, Tasks
from shapmill.core.units import counted
from shapmill.execution.runner import Delivery, Results, stretches
from shapmill.simulators.caller import Outcome

_MOST_LOCAL_DEATHS = 3
_MOST_SET_ASIDE = 20
_MOST_SHARED_DEATHS = 2


class Cause(Enum):
    DEATH = auto()  # without a word
    EVICTION = auto()  # told to end: cancelled, preempted or shut down
    WALLTIME = auto()
    WHOLE_WALLTIME = auto()  # though the simulation had the job from its start


# How often each may strike one simulation before it is set aside, and what is then said.
_VERDICTS = {
    Cause.DEATH: (
        5,
        "lost its worker 5 times, so it probably kills it. If it runs out of memory, raise memory "
        "in [cluster], or set memory in [simulator] to have it recorded as a failure.",
    ),
    Cause.EVICTION: (
        20,
        "had its job ended from outside 20 times. Use a queue with less preemption, and check "
        "that the batch system grants the walltime and memory in [cluster].",
    ),
    Cause.WHOLE_WALLTIME: (
        2,
        "takes longer than any job: it has twice outlasted a whole walltime. Raise walltime in "
        "[cluster], or set timeout in [simulator] to have it recorded as a failure.",
    ),
}


class Claim(NamedTuple):
    """A simulation that waits for the start of a job."""

    tasks: Tasks
    threads: int = 1  # all of them, to show whether it is the one that kills workers


class Losses:
    """On a cluster a lost worker is never a simulation's failure: nothing is stored for it.

    One that keeps losing workers is set aside, and ends the run once the others are done.
    """

    def __init__(self, has_evictions: bool, name: Callable[[int, int], str]) -> None:
        self.need_fresh_job: list[Claim] = []
        self.set_aside: list[str] = []
        self._has_evictions, self._name = has_evictions, name
        self._counts: Counter[tuple[bytes, Cause]] = Counter()
        self._verdict = ""

    def settle(
        self, tasks: Tasks, cause: Cause, evidence: Callable[[], str], job_threads: int = 1
    ) -> Delivery:
        """Hand the tasks back in parts, until the one that was running stands alone."""
        if len(tasks) != 1:
            step = max(1, len(tasks) // 8)
            parts = [tasks[start : start + step] for start in range(0, len(tasks), step)]
            return Delivery(tasks[:0], Results(), parts)
        key = (tasks.keys.tobytes(), cause if self._has_evictions else Cause.DEATH)
        self._counts[key] += 1
        if not self._has_evictions and self._counts[key] >= _MOST_LOCAL_DEATHS:
            failure = Failure(Status.CRASH, f"Its worker died under it {self._counts[key]} times.")
            return Delivery(tasks, Results(stretches([Outcome(failure, [], float("nan"))])))
        if cause in _VERDICTS and self._counts[key] >= _VERDICTS[cause][0]:
            self._set_aside(tasks, cause, evidence())
        elif cause in (Cause.WALLTIME, Cause.WHOLE_WALLTIME):
            self.need_fresh_job.append(Claim(tasks))
        elif cause is Cause.DEATH and job_threads > 1 and self._counts[key] >= _MOST_SHARED_DEATHS:
            self.need_fresh_job.append(Claim(tasks, job_threads))
        else:
            return Delivery(tasks[:0], Results(), [tasks])
        return Delivery(tasks[:0], Results())

    def raise_if_final(self, finished: int, is_rest_done: bool) -> None:
        count = len(self.set_aside)
        if count and (is_rest_done or count > min(finished, _MOST_SET_ASIDE)):
            raise RunError(
                f"{counted(count, 'simulation')} cannot finish on this cluster: "
                f"{listing(self.set_aside, 5)}. Everything that finished is stored.\n"
                f"{self._verdict}"
            )

    def _set_aside(self, tasks: Tasks, cause: Cause, evidence: str) -> None:
        name = self._name(ints_from_words(tasks.masks)[0], int(tasks.draws[0]))
        self.set_aside.append(name)
        self._verdict = f"Coalition {name} {_VERDICTS[cause][1]}"
        warn(f"Setting {name} aside: it cannot finish on this cluster.")
        if evidence and cause is not Cause.WHOLE_WALLTIME:
            self._verdict += f"\nThe last worker's log ends:\n{textwrap.indent(evidence, '  ')}"
