"""A [cluster] table that names a kind of batch system, checked and completed."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
from distributed import Scheduler

from shapmill.core import checks
from shapmill.core.errors import InputError, suggest
from shapmill.core.units import counted, parse_bytes
from shapmill.execution.dask.jobs.jobqueue import Job
from shapmill.execution.dask.jobs.kinds import KINDS, LOCAL, Kind
from shapmill.execution.dask.scheduler import LOOPBACK, usable_cores
from shapmill.simulators.simulator import Limits

_OWN_KEYS = ("kind", "jobs", "dashboard", "scheduler_options", "shared_temp_directory", "walltime")
_NOT_FOR_USERS = {"scheduler", "name"}
_RENAMED = {  # by dask-jobqueue, which would drop the old key in favour of what shapmill adds
    "extra": "worker_extra_args",
    "env_extra": "job_script_prologue",
    "job_extra": "job_extra_directives",
    "header_skip": "job_directives_skip",
}
_LISTS = ("worker_extra_args", "job_script_prologue", "job_extra_directives", "job_directives_skip")
_FLAGS = ("dashboard", "security", "nanny", "use_stdin")
_DEFAULT_JOBS = 10


@dataclass(frozen=True)
class JobSettings:
    kind_name: str
    jobs: int  # at most
    slots: int  # simulations at a time in each job
    simulation_cores: int
    is_encrypted: bool
    dashboard: bool
    shared_folder: Path
    log_folder: Path | None
    scheduler_options: dict[str, Any]
    job_options: dict[str, Any]  # for dask-jobqueue

    @property
    def kind(self) -> Kind:
        return KINDS[self.kind_name]


def job_settings(table: Mapping[str, Any], limits: Limits, folder: Path) -> JobSettings:
    """Keys that the table lacks come from the user's jobqueue.yaml, as in dask-jobqueue."""
    name = _kind_name(table["kind"])
    keys = {*_OWN_KEYS, *_parameters(KINDS[name].job_class), *_parameters(Job)} - _NOT_FOR_USERS
    given = checks.table(table, "[cluster]", sorted(keys))
    configured = dask.config.get(f"jobqueue.{given.get('config_name', name)}", {})
    options = {key.replace("-", "_"): value for key, value in configured.items()}
    options = {k: v for k, v in options.items() if v and k in keys} | given
    options = {_RENAMED.get(key, key): value for key, value in options.items()}
    _check_types(options, name)
    if any(word.startswith("--nworkers") for word in options.get("worker_extra_args", ())):
        raise InputError("Instead of --nworkers in worker_extra_args, set processes in [cluster].")
    del options["kind"]

    slots, simulation_cores = _share_cores(options, limits.cores)
    _settle_memory(options, name, slots * (limits.memory or 0))
    most = max(1, usable_cores() // options["cores"]) if name == LOCAL else _DEFAULT_JOBS
    log_folder = options.pop("log_directory", None)
    return JobSettings(
        name,
        jobs=checks.whole_number(options.pop("jobs", most), "jobs in [cluster]", least=1),
        slots=slots,
        simulation_cores=simulation_cores,
        is_encrypted=_is_encrypted(options),
        dashboard=options.pop("dashboard", False),
        shared_folder=folder / Path(options.pop("shared_temp_directory", ".")).expanduser(),
        log_folder=log_folder and folder / Path(log_folder).expanduser(),
        scheduler_options=_scheduler_options(options, name),
        job_options={"job_name": "shapmill", "nanny": False} | options,
    )


def _kind_name(kind: object) -> str:
    name = str(kind).lower().removesuffix("cluster")
    if name not in KINDS:
        raise InputError(f"[cluster] has an unknown kind {kind!r}. {suggest(name, KINDS)}")
    return name


def _parameters(cls: type[object]) -> set[str]:
    found = inspect.getfullargspec(inspect.unwrap(cls.__init__))
    return {*found.args[1:], *found.kwonlyargs}


def _check_types(options: dict[str, Any], name: str) -> None:
    for key, value in options.items():
        rule = None
        if key == "job_extra_directives" and name == "htcondor":
            checks.table(value, f"{key} in [cluster]")
        elif key in _LISTS or key.endswith("_command_extra"):
            if not isinstance(value, list | tuple) or not all(isinstance(v, str) for v in value):
                rule = 'a list of strings, as in ["one", "two"]'
        elif key in _FLAGS and not isinstance(value, bool):
            rule = "true or false"
        elif key.endswith("_directory") and not isinstance(value, str | Path):
            rule = "a path"
        elif key == "job_name" and not re.fullmatch(r"[A-Za-z][\w.-]*", str(value)):
            rule = "a letter followed by letters, digits, '.', '-' or '_'"
        elif key == "shebang" and re.search("csh|fish", str(value)):
            rule = "that of bash, or of another POSIX shell"
        elif isinstance(value, str) and "\n" in value:
            rule = "a single line"
        if rule:
            raise InputError(f"{key} in [cluster] must be {rule}, not {value!r}.")


def _share_cores(options: dict[str, Any], needed: int) -> tuple[int, int]:
    """A job's simulations at a time, and the cores of each."""
    processes = options.pop("processes", None)
    if processes is not None:
        processes = checks.whole_number(processes, "processes in [cluster]", least=1)
    cores = options.get("cores", needed * (processes or 1))
    options["cores"] = cores = checks.whole_number(cores, "cores in [cluster]", least=1)
    if cores < needed * (processes or 1):
        raise InputError(
            f"A job with {counted(cores, 'core')} cannot hold "
            f"{counted(processes or 1, 'simulation')} of {counted(needed, 'core')}. "
            f"Set cores = {needed * (processes or 1)} in [cluster]."
        )
    if processes is None:
        return cores // needed, needed
    return processes, cores // processes if needed == 1 else needed


def _settle_memory(options: dict[str, Any], name: str, needed: int) -> None:
    if "memory" not in options and name != LOCAL:
        raise InputError('[cluster] needs the memory of each job, such as memory = "4GB".')
    memory = parse_bytes(options.get("memory", needed or "1GB"), "memory in [cluster]")
    if memory < max(needed, 10**7):
        least = f"{needed / 1e6:,.0f} MB that its simulations may use" if needed else "worker"
        raise InputError(
            f"memory = {options['memory']!r} in [cluster] is too little for the {least}. "
            'Give more, with a unit, such as "4GB".'
        )
    options["memory"] = memory


def _is_encrypted(options: dict[str, Any]) -> bool:
    is_encrypted: bool = options.pop("security", True)
    protocol = "tls" if is_encrypted else "tcp"
    for table in (options, options.get("scheduler_options", {})):
        if "protocol" in table and str(table["protocol"]).removesuffix("://") != protocol:
            raise InputError(
                f"protocol in [cluster] cannot be {table['protocol']!r}: it is tls, or tcp "
                "with security = false. Leave it out."
            )
    options["protocol"] = f"{protocol}://"
    return is_encrypted


def _scheduler_options(options: dict[str, Any], name: str) -> dict[str, Any]:
    keys = sorted(_parameters(Scheduler) - {"security", "loop"})
    found = checks.table(options.pop("scheduler_options", {}), "scheduler_options", keys)
    if not found.keys() & {"host", "interface"}:
        if "interface" in options:
            found["interface"] = options["interface"]
        elif name == LOCAL:
            found["host"] = LOOPBACK
    return found
