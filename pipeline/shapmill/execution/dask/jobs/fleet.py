"""Workers from a batch system's queue."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from distributed import Client, Security

from shapmill.core.errors import InputError
from shapmill.core.messages import warn
from shapmill.core.units import counted, format_seconds
from shapmill.execution.dask.fleet import Fleet
from shapmill.execution.dask.jobs.autoscaler import Autoscaler
from shapmill.execution.dask.jobs.folder import PREFIX, RunFolder, abandoned_folders, run_folder
from shapmill.execution.dask.jobs.janitor import clear_up, janitor
from shapmill.execution.dask.jobs.script import JobMaker
from shapmill.execution.dask.jobs.settings import JobSettings
from shapmill.execution.dask.jobs.worker_registry import WorkerRegistry
from shapmill.execution.dask.scheduler import own_scheduler

_ROUND_SECONDS = 0.25


class JobFleet(Fleet):
    can_replace_workers = True

    def __init__(self, client: Client, registry: WorkerRegistry, folder: RunFolder) -> None:
        self.client, self._registry, self._folder = client, registry, folder
        self._demand: tuple[int, set[str]] = (0, set())
        self._note = ""
        self._error: Exception | None = None
        self.is_closing = threading.Event()

    def maintain(self, workers: set[str], shortfall: int) -> str:
        if self._error:
            raise self._error
        self._demand = shortfall, {self._registry.jobs.get(worker, "") for worker in workers}
        return self._note

    def end_of(self, worker: str) -> float:
        return self._registry.ends.get(worker, math.inf)

    def dismiss(self, worker: str) -> None:
        self._registry.dismiss(worker)

    def last_words(self, worker: str) -> str:
        return self._folder.end_of_log(self._registry.jobs.get(worker, ""))

    def scale(self, autoscaler: Autoscaler) -> None:
        try:
            while not self.is_closing.wait(_ROUND_SECONDS):
                self._note = autoscaler.tend(*self._demand)
        except Exception as error:
            self._error = error
        finally:
            autoscaler.close()


@contextmanager
def job_fleet(settings: JobSettings, known_seconds: Sequence[float]) -> Iterator[JobFleet]:
    walltime = _example_maker(settings).walltime  # any fault in the table shows before a job does
    if known_seconds and min(known_seconds) > walltime:
        raise InputError(_too_long(min(known_seconds), walltime))
    for abandoned in abandoned_folders(settings.shared_folder):
        clear_up(abandoned.path)
    with ExitStack() as stack:
        folder = stack.enter_context(run_folder(settings.shared_folder, settings.log_folder))
        stack.enter_context(janitor(folder))
        security = Security.temporary() if settings.is_encrypted else None
        scheduler, client = stack.enter_context(
            own_scheduler(security, settings.dashboard, settings.scheduler_options)
        )
        scheduler.add_plugin(registry := WorkerRegistry())
        autoscaler = Autoscaler(
            settings, folder, scheduler.contact_address or scheduler.address, registry
        )
        if security:
            folder.write_keys(security)
        else:
            warn(
                f"Warning: with security = false, whoever reaches {scheduler.address} acts as you."
            )
        fleet = JobFleet(client, registry, folder)
        thread = threading.Thread(target=fleet.scale, args=(autoscaler,), name="shapmill-jobs")
        thread.start()
        stack.callback(thread.join)
        stack.callback(fleet.is_closing.set)
        yield fleet


def describe_jobs(settings: JobSettings, seconds: float) -> list[str]:
    maker = _example_maker(settings)
    script = maker.make("job-1").job_script().strip()
    return [
        f"Up to {counted(settings.jobs, settings.kind_name + ' job')} will each run "
        f"{counted(settings.slots, 'simulation')} at a time, on "
        f"{counted(settings.simulation_cores, 'core')} each. The job script:",
        script,
        *[f"Warning: {_too_long(seconds, maker.walltime)}"] * (seconds > maker.walltime),
    ]


def _example_maker(settings: JobSettings) -> JobMaker:
    folder = RunFolder(settings.shared_folder / f"{PREFIX}RUN", settings.log_folder)
    maker = JobMaker(settings, folder, f"{settings.job_options['protocol']}DRIVER:PORT")
    maker.make("job")
    return maker


def _too_long(seconds: float, walltime: float) -> str:
    return (
        f"A simulation takes {format_seconds(seconds)} or more, which is longer than a job's "
        f"walltime of {format_seconds(walltime)}. Raise walltime in [cluster]."
    )
