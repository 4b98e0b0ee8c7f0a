"""A cluster on this machine: TLS, loopback only, and gone when the driver is.

Workers are plain subprocesses. Dask's own would import the user's script again, which breaks
any script without a `__main__` guard. Each sends its results through a pipe that it has inherited,
which takes a fraction of the work of two TLS connections.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

from shapmill.core.errors import RunError
from shapmill.execution.dask.fleet import Fleet, Listener
from shapmill.execution.dask.scheduler import LOOPBACK, own_scheduler
from shapmill.simulators.child.channel import Inbox, tail

_MOST_FAILED_STARTS = 3


class LocalFleet(Fleet):
    has_evictions = False

    def __init__(self, count: int, log: IO[bytes]) -> None:
        self._log = log
        self._invitation = b""
        self._listener: Listener = lambda *_: None
        self._failed_starts = 0
        self._seen: set[str] = set()
        self._processes = [self._spawn() for _ in range(count)]

    def connect(self, stack: ExitStack, dashboard: bool) -> None:
        # Imported here, so that the workers import Dask at the same time as the driver.
        from distributed import Security

        security = Security.temporary()
        # No time limit on a silent worker: a laptop may sleep, and processes are watched instead.
        options = {"host": LOOPBACK, "worker_ttl": "1000d"}
        scheduler, self.client = stack.enter_context(own_scheduler(security, dashboard, options))
        stack.callback(self.stop_workers)
        self._invitation = pickle.dumps((scheduler.address, security))
        for process in self._processes:
            self._invite(process)

    def maintain(self, workers: set[str], shortfall: int) -> str:
        if not workers <= self._seen:
            self._seen |= workers
            self._failed_starts = 0
        for index, process in enumerate(self._processes):
            if process.poll() is not None:
                self._failed_starts += 1
                if self._failed_starts > _MOST_FAILED_STARTS * len(self._processes):
                    raise RunError(f"Workers keep dying as they start:\n{tail(self._log.fileno())}")
                _stop(process)
                self._processes[index] = self._invite(self._spawn())
        return "" if workers else "starting workers"

    @contextmanager
    def listening(self, run_id: str, listener: Listener) -> Iterator[None]:
        self._listener = listener
        yield

    def stop_workers(self) -> None:
        for process in self._processes:
            process.kill()
        while self._processes:
            _stop(self._processes.pop())

    def _spawn(self) -> subprocess.Popen[bytes]:
        ours, theirs = os.pipe()
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "shapmill.execution.dask.local_worker", str(theirs)],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            bufsize=0,
            pass_fds=[theirs],
            start_new_session=True,  # Ctrl-C is for the driver alone
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        os.close(theirs)
        threading.Thread(target=self._listen, args=[ours], daemon=True).start()
        return process

    def _listen(self, pipe: int) -> None:
        inbox = Inbox(pipe)
        while not inbox.is_closed:
            for message in inbox.receive(60):
                self._listener(*message)
        os.close(pipe)

    def _invite(self, process: subprocess.Popen[bytes]) -> subprocess.Popen[bytes]:
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(self._invitation)
        return process


def _stop(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    process.stdin.close()
    process.wait()


@contextmanager
def local_fleet(workers: int, dashboard: bool = False) -> Iterator[LocalFleet]:
    with ExitStack() as stack:
        fleet = LocalFleet(workers, stack.enter_context(tempfile.TemporaryFile()))
        stack.callback(fleet.stop_workers)
        fleet.connect(stack, dashboard)
        yield fleet
