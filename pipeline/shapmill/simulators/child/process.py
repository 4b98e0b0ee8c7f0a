"""A worker's handle on its child."""

import fcntl
import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import psutil

from shapmill.core.tasks import Failure, Status
from shapmill.simulators.caller import Job
from shapmill.simulators.child.channel import Inbox, send, tail
from shapmill.simulators.child.endings import users_stack
from shapmill.simulators.child.watchdog import MARK, kill_marked, kill_tree
from shapmill.simulators.restoring import pack_with_memory
from shapmill.simulators.simulator import Limits

# The watchdog forks before numpy is imported, while the process is small and has one thread.
_PROGRAM = """
import sys
watched, *descriptors = map(int, sys.argv[1:])
from shapmill.simulators.child.watchdog import watch
watch(watched)
from shapmill.simulators.child.serve import serve
serve(*descriptors)
"""
_THREAD_VARIABLES = [
    *(f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")),
    *("JULIA_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
]
_MOST_OUTPUT_BYTES = 2**24


@dataclass(frozen=True)
class Shipment:
    """A job as it travels. Only the child unpacks it, since that runs the user's code."""

    search_path: list[str]  # the study's folder first
    packed_job: bytes
    limits: Limits
    vectorized: bool
    began: float
    is_private: bool
    is_python: bool
    may_be_evicted: bool

    @classmethod
    def of(cls, job: Job, may_be_evicted: bool = False) -> Self:
        simulator = job.simulator
        return cls(
            simulator.search_path,
            pack_with_memory(replace(job, known_seconds=())),
            simulator.limits,
            simulator.vectorized,
            job.began,
            job.is_private,
            simulator.is_python,
            may_be_evicted,
        )


class Child:
    def __init__(self, shipment: Shipment) -> None:
        self.is_ready = self.takes_seed = False
        self.fork: int | None = None  # in which the present call is being made
        self._output, self._stacks = _scratch_file(), _scratch_file()
        self.mark = uuid.uuid4().hex
        threads = dict.fromkeys(_THREAD_VARIABLES, str(shipment.limits.cores))
        their_watched, self._watched = os.pipe()
        their_requests, self._requests = os.pipe()
        self._replies, their_replies = os.pipe()
        theirs = [their_watched, their_requests, their_replies]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", _PROGRAM, *map(str, [*theirs, self._stacks])],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            pass_fds=[*theirs, self._stacks],
            start_new_session=True,
            env=os.environ | threads | {MARK: self.mark},
        )
        for descriptor in theirs:
            os.close(descriptor)
        self._inbox = Inbox(self._replies)
        setup = shipment.search_path, shipment.began, shipment.is_private, shipment.is_python
        self.send(*setup, shipment.packed_job)

    def send(self, *message: Any) -> None:
        with suppress(BrokenPipeError):  # its death is noticed when its reply is awaited
            send(self._requests, *message)

    def receive(self, timeout: float) -> list[Any]:
        messages = self._inbox.receive(timeout)
        if self._inbox.is_closed:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout)
        return messages

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def memory_in_use(self) -> int:
        total = 0
        with suppress(psutil.Error):
            process = psutil.Process(self.fork or self._process.pid)
            for member in (process, *process.children(recursive=True)):
                total += member.memory_info().rss
        return total

    def trim_output(self) -> None:
        """Keep a talkative simulation from filling the disk."""
        if os.fstat(self._output).st_size > _MOST_OUTPUT_BYTES:
            kept = tail(self._output)
            os.ftruncate(self._output, 0)
            os.write(self._output, kept.encode())

    def failure(self, status: Status, message: str, warnings: list[str]) -> Failure:
        """The evidence on a simulation that has killed the child, or is about to be killed."""
        if self.exit_code is None:
            with suppress(ProcessLookupError):
                os.kill(self.fork or self._process.pid, signal.SIGUSR2)  # asks where it is
            time.sleep(0.1)
        return Failure(status, message, users_stack(self._stacks), warnings, tail(self._output))

    def close(self, patience: float = 0) -> None:
        """With some patience, an idle simulator gets to flush its files."""
        os.close(self._requests)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        kill_tree(self._process.pid)
        kill_marked(self.mark)
        self._process.wait()
        for descriptor in (self._watched, self._replies, self._output, self._stacks):
            os.close(descriptor)


def _scratch_file() -> int:
    """A nameless file, appended to so that it can be emptied while others write."""
    with tempfile.TemporaryFile() as file:
        descriptor = os.dup(file.fileno())
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
    return descriptor
