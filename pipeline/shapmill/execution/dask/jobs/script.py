"""The job script: dask-jobqueue's, with a log, a clock and a locked-down worker."""

import math
import re
import shlex
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from shapmill.core.errors import InputError
from shapmill.execution.dask.jobs import preload
from shapmill.execution.dask.jobs.folder import RunFolder
from shapmill.execution.dask.jobs.jobqueue import Job
from shapmill.execution.dask.jobs.settings import JobSettings
from shapmill.execution.dask.jobs.walltime import walltime_seconds, walltime_text
from shapmill.execution.dask.scheduler import LOOPBACK

_VARIABLE = re.compile(r"(\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})")


class JobMaker:
    def __init__(self, settings: JobSettings, folder: RunFolder, address: str) -> None:
        self._settings, self._folder, self._address = settings, folder, address
        self._options = dict(settings.job_options)
        self.walltime = math.inf
        kind = settings.kind
        if (walltime := self._options.pop("walltime", None)) is not None:
            self.walltime = walltime_seconds(walltime, kind)
            if kind.walltime_pattern:
                is_finite = math.isfinite(self.walltime)
                text = walltime_text(self.walltime, kind) if is_finite else walltime
                self._options["walltime"] = text
        if kind.walltime_pattern:
            # The header has the last word: a directive may override the key, or skip it.
            found = kind.walltime_in(self.make("job").job_script())
            self.walltime = walltime_seconds(found, kind) if found else math.inf
        if settings.kind_name == "slurm" and math.isfinite(self.walltime):
            self.walltime = 60 * math.ceil(self.walltime / 60)  # as Slurm rounds it

    def make(self, name: str) -> Job:
        options = self._options | {
            "processes": 1,  # one worker looks after all of a job's simulator processes
            "python": self._python(),
            "job_script_prologue": self._prologue(name),
            "job_extra_directives": self._directives(),
            "worker_extra_args": self._worker_arguments(),
        }
        for key in options.keys() & {"local_directory", "interface", "death_timeout"}:
            options[key] = self._quote(options[key], _expanding)
        if self._user_places_worker:
            options["interface"] = ""  # Dask refuses both; the driver still uses it
        try:
            with warnings.catch_warnings(action="ignore"):
                job: Any = self._settings.kind.job_class(
                    self._quote(self._address), name, **options
                )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"dask-jobqueue refuses the [cluster] table: {error}") from error
        if getattr(job, "use_stdin", False):  # or LSF's reason for a refusal would be discarded
            job.submit_command = shlex.join(["sh", "-c", f"{job.submit_command} 2>&1"])
        return cast(Job, job)

    @property
    def _user_places_worker(self) -> bool:
        arguments = self._options.get("worker_extra_args", [])
        return any(a.startswith(("--host", "--interface", "--listen-address")) for a in arguments)

    def _python(self) -> str:
        python = str(self._options.get("python", sys.executable))
        # Anything but a path is a command, such as "apptainer exec image.sif python".
        return f"{self._quote(python) if Path(python).exists() else python} -P"

    def _prologue(self, name: str) -> list[str]:
        log, status = map(self._quote, (self._folder.log(name), self._folder.exit_status(name)))
        lines = [
            f"test -d {self._quote(self._folder.path)} || exit 1",
            f"exec >>{log} 2>&1",
            f"record_exit() {{ echo $? >{status}; }}",
            "trap record_exit EXIT",
            f"trap 'exit {preload.EVICTED}' TERM INT",  # the shell then waits for the worker
        ]
        if self._settings.kind.walltime_pattern and math.isfinite(self.walltime):
            lines.append(f"export {preload.JOB_ENDS}=$(($(date +%s) + {self.walltime:.0f}))")
        return [*lines, *self._options.get("job_script_prologue", [])]

    def _directives(self) -> Any:
        theirs = self._options.get("job_extra_directives", ())
        if self._settings.kind_name == "htcondor":
            return {"batch_name": self._options["job_name"]} | dict(theirs)
        skipped = self._options.get("job_directives_skip", ())
        ours = [d for d in self._settings.kind.directives if not any(s in d for s in skipped)]
        return [*ours, *theirs]

    def _worker_arguments(self) -> list[str]:
        """The user's come last, so that they win."""
        theirs = [
            word
            for entry in self._options.get("worker_extra_args", [])
            for word in (entry.split(maxsplit=1) if re.match(r"--[\w-]+ ", entry) else [entry])
        ]
        ours = ["--preload", preload.__name__, "--memory-limit", "0"]
        ours += ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        if self._settings.slots != self._options["cores"]:
            ours += ["--nthreads", str(self._settings.slots)]
        if self._settings.is_encrypted:
            certificate, key = str(self._folder.certificate), str(self._folder.key)
            ours += ["--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key]
        if not self._settings.kind.walltime_pattern and math.isfinite(self.walltime):
            ours += ["--lifetime", f"{self.walltime:.0f}s"]
        is_placed = "interface" in self._options or self._user_places_worker
        if f"//{LOOPBACK}:" in self._address and not is_placed:
            ours += ["--host", LOOPBACK]
        return [*map(self._quote, ours), *(self._quote(word, _expanding) for word in theirs)]

    def _quote(self, word: object, quote: Callable[[str], str] = shlex.quote) -> str:
        if "\n" in str(word):
            raise InputError(f"A job script cannot hold the line break in {str(word)!r}.")
        quoted = quote(str(word))
        is_macro = self._settings.kind_name == "htcondor"  # its submit files expand $(...) first
        return quoted.replace("$", "$(DOLLAR)") if is_macro else quoted


def _expanding(word: str) -> str:
    """Quoted for a shell, which is to replace $NAME and ${NAME} and do nothing else."""
    parts = [part for part in _VARIABLE.split(word) if part]
    return "".join(f'"{p}"' if _VARIABLE.fullmatch(p) else shlex.quote(p) for p in parts) or "''"
