"""A Dask worker on this machine, which lives exactly as long as its standard input is open."""

import asyncio
import logging
import os
import pickle
import shutil
import sys
import tempfile
import threading

import dask
from distributed import Security, Worker

from shapmill.execution.dask import task
from shapmill.simulators.child.watchdog import exit_when_closed


async def _work(address: str, security: Security) -> None:
    scratch = tempfile.mkdtemp()
    async with Worker(
        address,
        local_directory=scratch,
        security=security,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        nthreads=1,
        memory_limit=0,
    ) as worker:
        worker.http_server.stop()
        shutil.rmtree(scratch)  # never used, and a killed worker would leave it behind
        await worker.finished()


def main() -> None:
    logging.getLogger("distributed").setLevel(logging.ERROR)
    dask.config.set(
        {"distributed.worker.http.routes": [], "distributed.worker.profile.enabled": False}
    )
    task.pipe_to_driver = int(sys.argv[1])
    # The keys come through the pipe, so they never rest on disk or show in `ps`.
    address, security = pickle.load(sys.stdin.buffer)
    threading.Thread(target=exit_when_closed, args=[0], daemon=True).start()
    asyncio.run(_work(address, security))
    os._exit(0)


if __name__ == "__main__":
    main()
