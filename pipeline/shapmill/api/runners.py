"""Where simulations run: in this process, on this machine's cores, or on a cluster."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shapmill.core import checks
from shapmill.core.errors import InputError
from shapmill.execution.in_process import in_process_runner
from shapmill.execution.runner import Deliver, Runner
from shapmill.execution.simulator.caller import Job

if TYPE_CHECKING:
    from distributed import Client

    from shapmill.execution.dask.fleet import Fleet


@dataclass(frozen=True)
class Venue:
    workers: int | None = None
    client: "Client | None" = None
    cluster: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            checks.whole_number(self.workers, "workers", least=0)
        if self.client is not None and not hasattr(self.client, "subscribe_topic"):
            raise InputError(f"client must be a distributed.Client, not {self.client!r:.80}.")
        if self.client is not None and self.workers is not None:
            raise InputError("Give workers or client, not both: a client's cluster has its own.")

    @property
    def is_in_process(self) -> bool:
        return self.workers == 0

    def preview(self, job: Job) -> list[str]:
        """What `check` shows of it."""
        return []

    @contextmanager
    def open(self, job: Job, deliver: Deliver, most_tasks: int) -> Iterator[Runner]:
        with ExitStack() as stack:
            if self.is_in_process:
                yield stack.enter_context(in_process_runner(job, deliver))
                return
            fleet = self._fleet(stack, job, most_tasks)
            from shapmill.execution.dask.runner import dask_runner

            yield stack.enter_context(dask_runner(fleet, job, deliver))

    def _fleet(self, stack: ExitStack, job: Job, most_tasks: int) -> "Fleet":
        if self.client is not None:
            from shapmill.execution.dask.fleet import BorrowedFleet

            return BorrowedFleet(self.client)
        from shapmill.execution.dask.local import local_fleet, usable_cores

        workers = self.workers or max(1, usable_cores() // job.simulator.limits.cores)
        return stack.enter_context(local_fleet(min(int(workers), most_tasks)))
