"""Making a call in a copy of the simulator's process as it was before any call."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import NamedTuple

from shapmill.core.tasks import Failure, Tasks
from shapmill.simulators.caller import Caller, Job, Outcome, SimulationFailedError
from shapmill.simulators.child.endings import describe_death
from shapmill.simulators.child.watchdog import kill_descendants
from shapmill.simulators.functions import NamedFunction
from shapmill.simulators.isolation.handles import OpenFiles
from shapmill.simulators.isolation.measures import Isolation
from shapmill.simulators.isolation.spare import Spare
from shapmill.simulators.observation import audit
from shapmill.simulators.observation.observer import Observer
from shapmill.simulators.observation.state import State
from shapmill.simulators.restoring import Restoration

Tell = Callable[..., None]  # takes ("warning", text), or ("calling", the pid of a fork or None)


class Forked(NamedTuple):
    outcomes: list[Outcome]
    sightings: audit.Sightings | None
    seconds: float  # with the fork's own


class Loaded(NamedTuple):
    job: Job
    caller: Caller
    state: State
    observer: Observer
    restoration: Restoration
    draws_on_import: bool


class Forks:
    def __init__(self, loaded: Loaded, harmless_threads: set[threading.Thread]) -> None:
        self._loaded = loaded
        loaded.state.flush_files()
        self.open_files = OpenFiles()
        self._spare = Spare(self._serve)
        self.is_safe = self._spare.is_safe and harmless_threads.issuperset(threading.enumerate())

    def call(
        self, tasks: Tasks, isolation: Isolation, patience: float, tell: Tell
    ) -> Forked | None:
        """None if the fork has deadlocked, or the spare has been killed."""
        began, outcomes, sightings = time.perf_counter(), [], None
        failure, warned = None, list[str]()
        try:
            with closing(self._spare.run((tasks, isolation), patience)) as messages:
                for kind, content in messages:
                    if kind == "outcomes":
                        outcomes, sightings = content
                    elif kind == "ended":
                        failure = Failure(*describe_death(content), warnings=warned)
                    else:
                        warned += [content] * (kind == "warning")
                        tell(kind, content)
        except SimulationFailedError as error:  # the driver's alarm
            failure = error.failure
        tell("calling", None)
        seconds = time.perf_counter() - began
        if failure and not outcomes:
            outcomes = [Outcome(failure, [], seconds, len(tasks))]
        return Forked(outcomes, sightings, seconds) if outcomes else None

    def close(self) -> None:
        self._spare.close()

    def _serve(self, request: tuple[Tasks, Isolation], send: Tell) -> None:
        """In the fork."""
        tasks, isolation = request
        job, caller, state, observer, restoration, draws_on_import = self._loaded
        self.open_files.detach(isolation.is_rerun)
        caller.move_to_this_process(lambda text: send("warning", text))
        with audit.listening(), caller.hearing_logs():
            is_due = isolation.scramble or (isolation.reload and draws_on_import)
            if is_due and isinstance(job.simulator.source, NamedFunction):
                with suppress(Exception):  # some models cannot be imported twice
                    caller.function = job.simulator.source.reload(job.simulator.search_path)
                    state = State(caller.function)
                observer.sightings()
            if isolation.scramble or job.is_noise_welcome:
                state.scramble_generators()
            outcomes = restoration.without_filled_caches(lambda: list(caller.outcomes(tasks)))
        state.flush_files()
        send("outcomes", (outcomes, observer.sightings()))
        kill_descendants(os.getpid())  # such as a pool that it keeps
