"""What a job's Dask worker does before it joins."""

import math
import os
import signal
import threading
import time

from distributed import Worker

from shapmill.execution.dask import task

JOB_ENDS = "SHAPMILL_JOB_ENDS"
SECONDS_LEFT = "shapmill-seconds-left"
EVICTED = 128 + signal.SIGTERM
# Batch systems warn with SIGUSR1, SIGUSR2 or SIGXCPU, and end jobs with the other two.
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU)
_LEAVING_SECONDS, _SENDING_SECONDS = 3.0, 0.1


def dask_setup(worker: Worker) -> None:
    ends = min(float(os.environ.get(JOB_ENDS, "inf")), time.time() + (worker.lifetime or math.inf))
    # A duration, since the driver's clock may differ from this node's.
    worker.startup_information[SECONDS_LEFT] = lambda _: ends - time.time()
    worker.http_server.stop()
    for profiler in ("profile", "profile-cycle"):
        worker.periodic_callbacks.pop(profiler, None)
    for number in _ENDING_SIGNALS:
        signal.signal(number, lambda *_: _leave(worker))


def _leave(worker: Worker) -> None:
    """Send what has finished, then exit."""

    def exit_when_sent() -> None:
        deadline = time.monotonic() + _LEAVING_SECONDS
        while worker.active_keys and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(_SENDING_SECONDS)
        os._exit(EVICTED)

    task.evict()
    threading.Thread(target=exit_when_sent, daemon=True).start()
