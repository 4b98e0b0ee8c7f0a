"""A cluster on this machine: TLS, loopback only, and gone when the driver is.

Workers are plain subprocesses. Dask's own would import the user's script again, which breaks
any script without a `__main__` guard.
"""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, TYPE_CHECKING

from shapmill.core.errors import RunError
from shapmill.execution.child.channel import tail

if TYPE_CHECKING:
    from distributed import Client

_MOST_FAILED_STARTS = 3
_SCHEDULER_SETTINGS: dict[str, object] = {
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.worker-ttl": None,  # a laptop may sleep; processes are watched instead
    "distributed.scheduler.work-stealing": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.low-level-log-length": 10,
}


class LocalFleet:
    client: "Client"

    def __init__(self, count: int, log: IO[bytes]) -> None:
        self._log = log
        self._invitation = b""
        self._failed_starts = 0
        self._seen: set[str] = set()
        self._processes = [self._spawn() for _ in range(count)]

    def connect(self, stack: ExitStack) -> None:
        # Imported here, so that the workers import Dask at the same time as the driver.
        import dask
        from distributed import Client, LocalCluster, Security

        security = Security.temporary()
        with dask.config.set(_SCHEDULER_SETTINGS):
            cluster = LocalCluster(
                n_workers=0,
                host="127.0.0.1",
                protocol="tls://",
                security=security,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
            self.client = Client(cluster, set_as_default=False)
        stack.callback(self.client.close)
        stack.callback(self.stop_workers)
        self._invitation = pickle.dumps((cluster.scheduler_address, security))
        for process in self._processes:
            self._invite(process)

    def maintain(self, workers: set[str], work_left: int) -> str:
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

    def stop_workers(self) -> None:
        for process in self._processes:
            process.kill()
        while self._processes:
            _stop(self._processes.pop())

    def _spawn(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "shapmill.execution.dask.local_worker"],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is for the driver alone
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )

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
def local_fleet(workers: int) -> Iterator[LocalFleet]:
    with ExitStack() as stack:
        fleet = LocalFleet(workers, stack.enter_context(tempfile.TemporaryFile()))
        stack.callback(fleet.stop_workers)
        fleet.connect(stack)
        yield fleet


def usable_cores() -> int:
    """Cores that this process may use, after its affinity and any container's quota."""
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)
