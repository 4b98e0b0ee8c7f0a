"""Clearing up after a driver that was killed outright.

A small process waits beside the driver and does it at once. If it is killed too, as when a node
goes down, the next run does it.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shapmill.execution.dask.jobs.batch_system import BatchSystem
from shapmill.execution.dask.jobs.folder import RunFolder
from shapmill.execution.dask.jobs.kinds import KINDS

_PROGRAM = f"""
import os, sys
os.read(0, 1)
from {__name__} import clear_up
clear_up(sys.argv[1], is_recent=True)
"""


def clear_up(path: Path | str, is_recent: bool = False) -> None:
    """Old job numbers may have passed to other jobs, so the queue has to confirm them."""
    folder = RunFolder(Path(path))
    with suppress(OSError, ValueError):
        kind_name, job_name, *numbers = folder.ledger.read_text().split()
        if kind_name in KINDS:
            system = BatchSystem(kind_name, job_name)
            if (listing := system.listing()) is not None:
                system.cancel([n for n in numbers if n in listing and not listing[n].was_cancelled])
            elif is_recent:
                system.cancel(numbers)
    folder.remove()


@contextmanager
def janitor(folder: RunFolder) -> Iterator[None]:
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM, folder.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            yield
        finally:
            process.kill()
