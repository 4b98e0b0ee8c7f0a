"""What runs on a Dask worker: a task that hands a batch to a long-lived child."""

import math
import threading
import time
from dataclasses import dataclass, field

import numpy as np
from distributed import Status, Worker, get_worker
from distributed.protocol.serialize import to_serialize

from shapmill.core.tasks import Tasks
from shapmill.execution.batch import Batch, Update
from shapmill.simulators.child.channel import packed, send
from shapmill.simulators.child.process import Child, Shipment
from shapmill.simulators.isolation.measures import Isolation


@dataclass
class _Run:
    shipment: Shipment
    idle_children: list[Child] = field(default_factory=list)
    is_over: bool = False


_SIGNAL_SECONDS = 0.05  # by which a job's processes may differ in getting the same signal
_runs: dict[str, _Run] = {}
_lock = threading.Lock()
_evicted_at = math.inf
pipe_to_driver: int | None = None  # of a local worker, which has one thread


def run_batch(
    run_id: str, shipment: Shipment | None, tasks: Tasks, seconds: float, isolation: Isolation
) -> None:
    """Results leave while the batch runs, since a return value would have to wait."""
    worker = get_worker()
    key = worker.get_current_task()
    with _lock:
        run = _runs.setdefault(run_id, _Run(shipment)) if shipment else _runs[run_id]
    child = _idle_child(run) or Child(run.shipment)

    def should_stop() -> bool:
        state = worker.state.tasks.get(key)
        is_wanted = state is not None and state.state != "cancelled"
        return run.is_over or not is_wanted

    def evicted_at() -> float:
        is_closing = worker.status in (Status.closing, Status.closed)
        return min(_evicted_at, time.monotonic() if is_closing else math.inf)

    batch = Batch(child, run.shipment, tasks, seconds, isolation)
    for update in batch.updates(should_stop, evicted_at):
        if update.is_last:
            _put_away(run, child, batch.child_is_reusable)
        if pipe_to_driver is None:
            _log_event(worker, run_id, key, update)
        else:
            send(pipe_to_driver, key, update)


def end_run(run_id: str) -> None:
    """Running batches deliver what they have and stop; idle children exit."""
    with _lock:
        if (run := _runs.pop(run_id, None)) is None:
            return
        run.is_over = True
    for child in run.idle_children:
        child.close(patience=1)


def evict() -> None:
    """The batch system is ending this process's job."""
    global _evicted_at
    _evicted_at = min(_evicted_at, time.monotonic() - _SIGNAL_SECONDS)


def _log_event(worker: Worker, topic: str, key: object, update: Update) -> None:
    """As `worker.log_event`, which takes only what msgpack would copy at every step."""
    content, arrays = packed(update)
    event = [key, content, *(to_serialize(np.asarray(array)) for array in arrays)]
    worker.loop.add_callback(worker.batched_send, {"op": "log-event", "topic": topic, "msg": event})


def _idle_child(run: _Run) -> Child | None:
    with _lock:
        while run.idle_children and not run.is_over:
            if (child := run.idle_children.pop()).exit_code is None:
                return child
            child.close()
    return None


def _put_away(run: _Run, child: Child, is_reusable: bool) -> None:
    with _lock:
        if is_reusable and not run.is_over:
            run.idle_children.append(child)
            return
    child.close(patience=1 if is_reusable else 0)
