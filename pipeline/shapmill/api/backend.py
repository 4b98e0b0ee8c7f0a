"""Where simulations run: in this process, on this machine's cores, or on a cluster."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from shapmill.core import checks
from shapmill.core.errors import InputError, suggest
from shapmill.execution.dask.fleet import Fleet
from shapmill.execution.in_process import InProcessRunner, in_process_runner
from shapmill.execution.runner import Deliver, Runner
from shapmill.simulators.caller import Job
from shapmill.simulators.objects import GivenFunction

if TYPE_CHECKING:
    from distributed import Client

    from shapmill.execution.dask.jobs.settings import JobSettings

# Given a job, whether it is too brief to start Dask for, a way to deliver, and the most tasks.
OpenRunners = Callable[[Job, bool, Deliver, int], AbstractContextManager[Runner]]
_CHOOSING_KEYS = ("kind", "address", "scheduler_file")


@dataclass(frozen=True)
class Backend:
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
        if not self._table.keys().isdisjoint(_CHOOSING_KEYS):
            if self.client is not None or self.is_in_process:
                raise InputError("A cluster goes with neither a client nor workers=0. Give one.")
        elif others := sorted(self._table.keys() - {"dashboard"}):
            hints = [h for key in others if "Did" in (h := suggest(key, _CHOOSING_KEYS))]
            raise InputError(
                f'[cluster] has {others[0]!r} but no kind, such as kind = "slurm", and no address '
                f"of a running scheduler. {''.join(hints[:1])}".strip()
            )

    @classmethod
    def chosen(
        cls,
        workers: int | None,
        client: "Client | None",
        cluster: Mapping[str, Any] | None,
        own_cluster: Mapping[str, Any] | None,
    ) -> Self:
        """Asking for workers here, or giving a client, sets the study's own cluster aside."""
        own = own_cluster if workers is None and client is None else None
        return cls(workers, client, own if cluster is None else cluster)

    @property
    def is_in_process(self) -> bool:
        return self.workers == 0

    def preview(self, job: Job, seconds: float = 0) -> list[str]:
        """What `check` shows of it, given the time that a simulation takes."""
        if settings := self._job_settings(job):
            from shapmill.execution.dask.jobs.fleet import describe_jobs

            return describe_jobs(settings, seconds)
        if options := self._client_options(job):
            place = options["address"] or options["scheduler_file"]
            return [f"Simulations will run on the workers of the scheduler at {place}."]
        return []

    @property
    def is_local(self) -> bool:
        return self.client is None and self._table.keys().isdisjoint(_CHOOSING_KEYS)

    @contextmanager
    def session(self) -> Iterator[OpenRunners]:
        """Workers can be started again. This process keeps its one untouched copy of a model."""
        here: list[InProcessRunner] = []

        def open_runner(
            job: Job, is_brief: bool, deliver: Deliver, most_tasks: int
        ) -> AbstractContextManager[Runner]:
            # Other threads would find their working directory moved.
            is_guest = threading.current_thread() is not threading.main_thread()
            can_leave = not isinstance(job.simulator.source, GivenFunction)
            if self.is_in_process and not (is_guest and can_leave):
                here[:] = here or [lasting.enter_context(in_process_runner(job))]
                here[0].deliver = deliver
                return nullcontext(here[0])
            if self.is_in_process or is_brief:
                from shapmill.execution.child_runner import child_runner

                return child_runner(job, deliver)
            return self._on_dask(job, deliver, most_tasks)

        with ExitStack() as lasting:
            yield open_runner

    @contextmanager
    def _on_dask(self, job: Job, deliver: Deliver, most_tasks: int) -> Iterator[Runner]:
        with ExitStack() as stack:
            if self.workers:  # on a cluster too, this is the most simulations at once
                most = job.simulator.limits.concurrency or self.workers
                job = job.with_limits(concurrency=int(min(most, self.workers)))
            if settings := self._job_settings(job):
                from shapmill.execution.dask.jobs.fleet import job_fleet

                fleet: Fleet = stack.enter_context(job_fleet(settings, job.known_seconds))
                job = job.with_limits(cores=settings.simulation_cores)
            else:
                fleet = stack.enter_context(self._standing_fleet(job, most_tasks))
            from shapmill.execution.dask.runner import dask_runner

            yield stack.enter_context(dask_runner(fleet, job, deliver))

    @property
    def _table(self) -> dict[str, Any]:
        return {} if self.cluster is None else checks.table(self.cluster, "[cluster]")

    def _job_settings(self, job: Job) -> "JobSettings | None":
        if "kind" not in self._table:
            return None
        from shapmill.execution.dask.jobs.settings import job_settings

        return job_settings(self._table, job.simulator.limits, job.simulator.folder)

    def _client_options(self, job: Job) -> dict[str, Any] | None:
        if self._table.keys().isdisjoint(_CHOOSING_KEYS):
            return None
        from shapmill.execution.dask.borrowed import client_options

        return client_options(self._table, job.simulator.folder)

    def _standing_fleet(self, job: Job, most_tasks: int) -> AbstractContextManager[Fleet]:
        if self.client is not None:
            from shapmill.execution.dask.borrowed import BorrowedFleet

            return nullcontext(BorrowedFleet(self.client))
        if options := self._client_options(job):
            from shapmill.execution.dask.borrowed import addressed_fleet

            return addressed_fleet(options)
        from shapmill.execution.dask.local import local_fleet
        from shapmill.execution.dask.scheduler import usable_cores

        limits = job.simulator.limits
        workers = self.workers or max(1, usable_cores() // limits.cores)
        count = min(int(workers), most_tasks, limits.concurrency or most_tasks)
        return local_fleet(count, bool(self._table.get("dashboard")))
