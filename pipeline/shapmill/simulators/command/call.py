"""One simulation by a command: write its inputs, run it, and read its outputs."""

import math
import shlex
import signal
import time
import warnings
import weakref
from pathlib import Path
from typing import Any

from shapmill.core.errors import InputError
from shapmill.core.mixer import Parameters
from shapmill.core.tasks import Failure, Status
from shapmill.core.units import format_seconds
from shapmill.simulators.caller import (
    PrintedWarning,
    SimulationFailedError,
    printed_warnings,
)
from shapmill.simulators.child.endings import GRACE_SECONDS, describe_death
from shapmill.simulators.command import failed_runs
from shapmill.simulators.command.command import Command
from shapmill.simulators.command.janitor import scratch_folder
from shapmill.simulators.command.launch import Ending, find_program, launch
from shapmill.simulators.command.outputs import read_outputs
from shapmill.simulators.command.placeholders import (
    OUTPUTS,
    PARAMS,
    SEED,
    as_json,
    fill,
    named_values,
    names_in,
    read_template,
    write_text,
)
from shapmill.simulators.command.workspace import Workspace
from shapmill.simulators.observation import audit
from shapmill.simulators.returns import BadOutputError

_PARAMS_FILE, _OUTPUTS_FILE = "shapmill-params.json", "shapmill-outputs.json"
_TAIL_CHARACTERS = 4000
_ENDING_A_JOB = (signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGHUP)
# A shell reports its child's signal as 128 more.
_KILLED_FROM_OUTSIDE = {code for number in _ENDING_A_JOB for code in (-number, 128 + number)}


class CommandCall:
    """Has one working directory, and so makes one call at a time."""

    def __init__(self, command: Command, folder: Path, timeout: float | None) -> None:
        self._command, self._folder, self._timeout = command, folder, timeout or math.inf
        self._templates = {to: read_template(folder / at) for at, to in command.templates.items()}
        self._outputs = command.outputs or _OUTPUTS_FILE
        scratch, self._janitor = scratch_folder(self)
        self._workspace = Workspace(
            folder, scratch, {_PARAMS_FILE, self._outputs, *self._templates}
        )
        weakref.finalize(self, self._workspace.leases.release_all)
        self._workspace.reset()
        if command.build:
            self._build(command.build)
        if not names_in(command.arguments[0]):
            find_program(command.arguments[0], self._workspace.path, folder)

    def unseeded(self, parameters: Parameters) -> Any:
        return self._observed(parameters, {})

    def seeded(self, parameters: Parameters, seed: int) -> Any:
        return self._observed(parameters, {SEED: seed})

    def _observed(self, parameters: Parameters, seed: dict[str, int]) -> Any:
        with audit.deafened():
            try:
                return self._simulate(parameters, seed)
            finally:
                self._workspace.reset()
                self._report_reads()

    def _report_reads(self) -> None:
        seen, (read, perhaps_read) = audit.sightings(), self._workspace.take_reads()
        seen.read |= read.keys()
        seen.perhaps_read |= perhaps_read
        seen.copied |= read

    def _simulate(self, parameters: Parameters, seed: dict[str, int]) -> Any:
        here = self._workspace.alias
        files = {PARAMS: here / _PARAMS_FILE, OUTPUTS: here / self._outputs}
        values = named_values(parameters) | files | seed
        arguments = [fill(argument, values) for argument in self._command.arguments]
        inputs = {name: fill(text, values) for name, text in self._templates.items()}
        ending = self._run(
            arguments, inputs | {_PARAMS_FILE: as_json(parameters) + "\n"}, self._timeout
        )
        for line in printed_warnings(ending.log):
            warnings.warn(line, PrintedWarning, stacklevel=1)
        if ending.exit_code is None:
            status, reason = Status.TIMEOUT, f"Still running after {format_seconds(self._timeout)}."
        elif ending.exit_code:
            status, reason = describe_death(ending.exit_code)
        else:
            try:
                return read_outputs(files[OUTPUTS], self._command.outputs or "{outputs}")
            except BadOutputError as error:
                status, reason = Status.BAD_OUTPUT, str(error)
        _wait_for_job_to_end(ending)
        kept = failed_runs.keep(self._workspace, self._folder, arguments, ending.log)
        tail = ending.log[-_TAIL_CHARACTERS:]
        raise SimulationFailedError(Failure(status, f"{reason} {kept}", output_tail=tail))

    def _build(self, arguments: list[str]) -> None:
        ending = self._run(arguments, {}, math.inf)
        if ending.exit_code:
            _wait_for_job_to_end(ending)
            raise InputError(
                f"The build, {shlex.join(arguments)}, failed with status {ending.exit_code}:\n"
                + ending.log[-_TAIL_CHARACTERS:].rstrip()
            )
        self._workspace.keep_changes()
        self._workspace.reset()
        self._report_reads()

    def _run(self, arguments: list[str], inputs: dict[str, str], timeout: float) -> Ending:
        workspace, leases = self._workspace, self._workspace.leases
        audit.sightings().took_whole_environment = True
        audit.sightings().mention(arguments)
        program = find_program(arguments[0], workspace.path, self._folder)
        audit.sightings().named |= workspace.originals_named([program, *arguments[1:]])
        while True:
            for name, text in inputs.items():
                write_text(workspace.path / name, text)
            ending = launch(
                [program, *arguments[1:]],
                workspace.path,
                self._janitor,
                lambda seconds: seconds >= timeout or bool(leases.wanted_for_writing()),
            )
            if ending.exit_code == 0 or not leases.wanted_for_writing():
                return ending
            workspace.stop_sharing(leases.wanted_for_writing())
            workspace.reset()


def _wait_for_job_to_end(ending: Ending) -> None:
    """If the batch system is ending this job, it ends us too before the command gets the blame.

    Octave and others catch the signal and exit as on any error, so every failure waits, though an
    ordinary one for no longer than it ran.
    """
    if ending.exit_code in _KILLED_FROM_OUTSIDE:
        time.sleep(GRACE_SECONDS)
    elif ending.exit_code is not None:
        time.sleep(min(GRACE_SECONDS, ending.seconds))
