"""Calling a loaded simulator for each of some tasks."""

import inspect
import logging
import math
import os
import re
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.errors import ShapmillError
from shapmill.core.mixer import Mixer, Parameters, simulation_seed
from shapmill.core.modules import is_local
from shapmill.core.outputs import Layout
from shapmill.core.tasks import Diagnostics, Failure, Status, Tasks
from shapmill.simulators.observation import audit
from shapmill.simulators.returns import BadOutputError, Texts, flatten, flatten_block
from shapmill.simulators.simulator import Simulator

_MOST_WARNINGS = 20
# R puts the warning itself on the next line.
_WARNING = re.compile(
    r"^.*(?:\b|[a-z](?=W))((?i:warning)\b|were \d+ warnings).*?(:\n.*)?$", re.MULTILINE
)
_PACKAGE = str(Path(__file__).parents[1])


class BlockMixer(Mixer, Protocol):
    def block(self, tasks: Tasks) -> Parameters:
        """The arguments of a vectorized simulator: an array for each input."""


@dataclass(frozen=True)
class Job:
    """All that is needed to turn tasks into results."""

    simulator: Simulator
    mixer: Mixer
    seed: int
    known_seconds: tuple[float, ...] = ()  # how long its latest stored simulations took
    began: float = 0  # when the run did, by the wall clock
    is_private: bool = False  # each worker gets its own copy of the study's folder
    is_noise_welcome: bool = False  # replicates will measure any randomness

    def with_limits(self, **changes: Any) -> "Job":
        limits = replace(self.simulator.limits, **changes)
        return replace(self, simulator=replace(self.simulator, limits=limits))


class Outcome(NamedTuple):
    """How one call ended. It covers `tasks` tasks: one, unless the simulator is vectorized."""

    ending: Layout | Failure
    values: list[float] | Floats
    seconds: float
    tasks: int = 1
    trace: int = 0
    diagnostics: Diagnostics | None = None


class PrintedWarning(UserWarning):
    """A line of a program's output, which needs no place in Python's source."""


class SimulationFailedError(BaseException):
    """Ends a call with a ready-made failure, past any `except Exception` in the simulator."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Caller:
    def __init__(self, job: Job, on_warning: Callable[[str], None] = lambda _: None) -> None:
        self.function = job.simulator.source.load()
        self.trace = 0  # to be put on outcomes
        self._seed = _seed_parameter(self.function)
        self.takes_seed = self._seed is not None
        self._folder = str(Path.cwd())
        self._job, self._pid = job, os.getpid()
        self._on_warning = on_warning
        self._warnings: list[str] = []

    def move_to_this_process(self, on_warning: Callable[[str], None]) -> None:
        """In a fork that shapmill has made, unlike one that the simulator has."""
        self._pid, self._on_warning = os.getpid(), on_warning

    @contextmanager
    def hearing_logs(self) -> Iterator[None]:
        """Many solvers log their warnings. A handler would change what `basicConfig` does."""
        make_record = logging.getLogRecordFactory()

        def noting(*arguments: Any, **options: Any) -> logging.LogRecord:
            record = make_record(*arguments, **options)
            if record.levelno >= logging.WARNING and audit.is_heard():
                with suppress(TypeError, ValueError):  # which logging itself will report
                    self._note(f"{record.name}: {record.levelname}: {record.getMessage()}")
            return record

        logging.setLogRecordFactory(noting)
        try:
            yield
        finally:
            logging.setLogRecordFactory(make_record)

    def outcomes(self, tasks: Tasks) -> Iterator[Outcome]:
        """Each call is made only when its outcome is asked for."""
        if self._job.simulator.vectorized:
            # A block has one seed, and so must hold one draw.
            cuts = np.flatnonzero(np.diff(tasks.draws)) + 1 if self.takes_seed else ()
            for start, stop in pairwise([0, *cuts, len(tasks)]):
                yield from self._block_outcomes(tasks[start:stop])
            return
        mixes = self._job.mixer.parameters(tasks)
        for parameters, draw in zip(mixes, tasks.draws.tolist(), strict=True):
            yield self._attempt(parameters, draw, flatten)

    def arguments(self, tasks: Tasks) -> Parameters:
        """Those of one call: for one task, or for a vectorized simulator's block."""
        if self._job.simulator.vectorized:
            return cast(BlockMixer, self._job.mixer).block(tasks)
        return next(self._job.mixer.parameters(tasks))

    def call(self, parameters: Parameters, draw: int) -> Any:
        os.chdir(self._folder)  # the last call may have left it
        if self._seed is None:
            return self.function(parameters)
        seed = simulation_seed(self._job.seed, draw)
        if self._seed.kind is self._seed.POSITIONAL_ONLY:
            return self.function(parameters, seed)
        return self.function(parameters, seed=seed)

    def _block_outcomes(self, tasks: Tasks) -> Iterator[Outcome]:
        block = self.arguments(tasks)
        outcome = self._attempt(block, int(tasks.draws[0]), lambda r: flatten_block(r, len(tasks)))
        raised = isinstance(outcome.ending, Failure) and outcome.ending.status == Status.EXCEPTION
        if raised and len(tasks) > 1:  # halve it, so that one bad input harms no other
            yield from self._block_outcomes(tasks[: len(tasks) // 2])
            yield from self._block_outcomes(tasks[len(tasks) // 2 :])
        else:
            yield outcome._replace(tasks=len(tasks))

    def _attempt(
        self,
        parameters: Parameters,
        draw: int,
        read: Callable[[Any], tuple[Layout, list[float] | Floats, Texts]],
    ) -> Outcome:
        self._warnings = []
        start = time.perf_counter()
        try:
            with warnings.catch_warnings():  # so that each call reports its own
                warnings.showwarning = self._note_warning
                layout, values, texts = read(self.call(parameters, draw))
            said = Diagnostics(tuple(self._warnings), texts) if self._warnings or texts else None
            outcome = Outcome(layout, values, time.perf_counter() - start, 1, self.trace, said)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            seconds = time.perf_counter() - start
            outcome = Outcome(_failure(error, self._warnings), [math.nan], seconds, 1, self.trace)
            if os.getpid() != self._pid and isinstance(error, SystemExit):
                os._exit(error.code if isinstance(error.code, int) else int(bool(error.code)))
        if os.getpid() != self._pid:  # a fork of the simulator must not go on to the next task
            os._exit(1)
        return outcome

    def _note_warning(
        self, message: Any, category: type, filename: str, lineno: int, *_: Any, **__: Any
    ) -> None:
        place = f"{Path(filename).name}:{lineno}: {category.__name__}: "
        if os.getpid() != self._pid:  # a process of the simulator's, whose output is searched
            print(f"{place}{message}", file=sys.stderr)
            return
        self._note(str(message) if category is PrintedWarning else f"{place}{message}")

    def _note(self, text: str) -> None:
        text = text[:1000]
        if len(self._warnings) < _MOST_WARNINGS and text not in self._warnings:
            self._warnings.append(text)
            self._on_warning(text)


def printed_warnings(output: str) -> list[str]:
    found = _WARNING.finditer(output) if "arning" in output.lower() else ()
    return [" ".join(match[0].split())[:1000] for match in islice(found, _MOST_WARNINGS)]


def _seed_parameter(function: Callable[..., Any]) -> inspect.Parameter | None:
    if isinstance(function, partial) and "seed" in function.keywords:  # the user has fixed it
        return None
    try:
        return inspect.signature(function).parameters.get("seed")
    except (TypeError, ValueError):  # some compiled functions have no signature
        return None


def user_traceback(error: BaseException) -> str:
    """The traceback without shapmill's own frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [f for f in report.stack if not f.filename.startswith((_PACKAGE, "<frozen"))]
    return "".join(report.format())[-20_000:]


def _failure(error: BaseException, warned: list[str]) -> Failure:
    if isinstance(error, SimulationFailedError):
        failure = error.failure
        trace = failure.traceback or (
            user_traceback(error) if failure.status == Status.TIMEOUT else ""
        )
        return Failure(failure.status, failure.message, trace, warned, failure.output_tail)
    if isinstance(error, BadOutputError):
        return Failure(Status.BAD_OUTPUT, str(error), warnings=warned)
    status, message = Status.EXCEPTION, "".join(traceback.format_exception_only(error)).strip()
    if isinstance(error, SystemExit):
        status, message = Status.EXIT, f"The simulator called exit({error.code!r})."
    elif isinstance(error, MemoryError):
        status = Status.OUT_OF_MEMORY
    return Failure(status, message[:2000], user_traceback(error), warned)


def load_error(error: BaseException) -> str:
    if isinstance(error, ShapmillError):
        return str(error)
    last = "".join(traceback.format_exception_only(error)).strip()
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_local(f.filename)]
    places = [
        f" at {f.filename}, line {f.lineno}" for f in frames if not f.filename.startswith("<")
    ]
    return f"The simulator could not be loaded{''.join(places[-1:])}:\n{last}"
