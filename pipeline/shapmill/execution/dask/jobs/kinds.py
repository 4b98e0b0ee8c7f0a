"""What differs between batch systems, beyond what dask-jobqueue knows of them."""

import re
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

from shapmill.execution.dask.jobs.jobqueue import (
    Job,
    htcondor,
    local,
    lsf,
    moab,
    oar,
    pbs,
    sge,
    slurm,
)


@dataclass(frozen=True)
class Kind:
    job_class: type[Job]
    # Seconds in each field of a walltime such as "4:30", by the number of fields.
    clock: tuple[tuple[int, ...], ...] = ((1,), (60, 1), (3600, 60, 1))
    # Finds the walltime in a job script. Without one, the worker keeps the time itself.
    walltime_pattern: str | None = None
    directives: tuple[str, ...] = ()
    # Lists the jobs called {name} of {user}. Its lines match `listing_pattern`.
    listing_command: tuple[str, ...] = ()
    listing_pattern: str = r"^(?P<id>\d+)"
    cancelled_states: tuple[str, ...] = ()  # ended from outside
    ended_states: tuple[str, ...] = ()  # or stuck for good

    def walltime_in(self, script: str) -> str | None:
        found = re.findall(self.walltime_pattern or "$^", script, re.MULTILINE)
        return found[-1] if found else None


class _ShellJob(local.LocalJob):
    """dask-jobqueue's local job, but run by a shell, so that the whole script counts."""

    async def _submit_job(self, script_filename: str) -> str:
        process = subprocess.Popen(
            ["bash", "-c", Path(script_filename).read_text(), self.job_name],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        threading.Thread(target=process.wait, daemon=True).start()
        return str(process.pid)


_PBS_WALLTIME = r"^#PBS .*\bwalltime=([\d:]+)"
_PBS_QUIET = ("-j oe", "-o /dev/null")  # each job writes its own log, wherever it is told to
LOCAL = "local"
KINDS = {
    "slurm": Kind(
        slurm.SLURMJob,
        clock=((60,), (60, 1), (3600, 60, 1)),
        walltime_pattern=r"^#SBATCH .*?(?<!\S)(?:-t *|--time[= ])(\S+)",
        directives=("-o /dev/null",),
        listing_command=(
            *("squeue", "--noheader", "--all", "--states=all", "--format=%i %T %r"),
            *("--user={user}", "--name={name}"),
        ),
        listing_pattern=r"^(?P<id>\d+) (?P<state>\S+) (?P<reason>.*)",
        cancelled_states=("CANCELLED", "PREEMPTED", "NODE_FAIL"),
        ended_states=("COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE"),
    ),
    "pbs": Kind(
        pbs.PBSJob,
        walltime_pattern=_PBS_WALLTIME,
        directives=_PBS_QUIET,
        listing_command=("qselect", "-u", "{user}", "-N", "{name}"),
    ),
    "moab": Kind(moab.MoabJob, walltime_pattern=_PBS_WALLTIME, directives=_PBS_QUIET),
    "sge": Kind(
        sge.SGEJob,
        walltime_pattern=r"^#\$ .*\bh_rt=([\d:]+)",
        directives=("-S /bin/bash", "-o /dev/null"),
        listing_command=("qstat", "-u", "{user}"),
        listing_pattern=r"^ *(?P<id>\d+) +\S+ +(?P<name>\S+) +\S+ +(?P<state>\S+)",
        ended_states=("Eqw",),
    ),
    "lsf": Kind(
        lsf.LSFJob,
        clock=((60,), (3600, 60)),
        walltime_pattern=r"^#BSUB -W +([\d:]+)",
        directives=("-o /dev/null",),
        listing_command=("bjobs", "-a", "-noheader", "-o", "jobid stat", "-J", "{name}"),
        listing_pattern=r"^(?P<id>\d+) +(?P<state>\S+)",
        ended_states=("DONE", "EXIT"),
    ),
    "oar": Kind(
        oar.OARJob,
        clock=((3600,), (3600, 60), (3600, 60, 1)),
        walltime_pattern=r"^#OAR .*\bwalltime=([\d:]+)",
        directives=("-O /dev/null", "-E /dev/null"),
    ),
    "htcondor": Kind(
        htcondor.HTCondorJob,
        listing_command=(
            *("condor_q", "{user}", "-af:j", "JobBatchName"),
            *('split("? idle running removed completed held")[JobStatus]', "HoldReason"),
        ),
        listing_pattern=r"^(?P<id>\d+\.\d+) (?P<name>\S+) (?P<state>\S+) (?P<reason>.*)",
        cancelled_states=("removed",),
        ended_states=("completed", "held"),
    ),
    LOCAL: Kind(_ShellJob),
}
