"""From a [cluster] table to a job script."""

import datetime
import math
import shlex
import subprocess
import tomllib
from pathlib import Path

import dask
import pytest

from shapmill import Study
from shapmill.core.errors import InputError
from shapmill.execution.dask.jobs.batch_system import BatchSystem, RejectedError
from shapmill.execution.dask.jobs.folder import RunFolder
from shapmill.execution.dask.jobs.kinds import KINDS
from shapmill.execution.dask.jobs.script import JobMaker
from shapmill.execution.dask.jobs.settings import job_settings
from shapmill.simulators.simulator import Limits

DEPLOY = Path(__file__).parents[3] / "deploy"
SLURM = {"kind": "slurm", "memory": "4GB"}


def maker(table, folder=Path("/shared"), **limits):
    settings = job_settings(table, Limits(**limits), folder)
    return JobMaker(settings, RunFolder(folder), "tls://driver:1")


def check(table):
    study = Study(lambda params: params["a"], {"a": 0}, {"a": 1})
    return str(study.check(workers=0, cluster=table))


def stand_in(folder, monkeypatch, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("slurm", "#SBATCH -t 04:00:00"),
        ("pbs", "#PBS -l walltime=04:00:00"),
        ("sge", "#$ -l h_rt=04:00:00"),
        ("lsf", "#BSUB -W 04:00"),
        ("htcondor", "--lifetime 14400s"),
    ],
)
def test_check_prints_the_script_of_each_shipped_cluster_file(name, line):
    printed = check(tomllib.loads((DEPLOY / f"{name}.toml").read_text())["cluster"])
    assert f"{line}\n" in printed or f"{line} " in printed
    assert "--tls-key" in printed


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_knows_its_walltime(kind):
    disk = {"disk": "1GB"} if kind == "htcondor" else {}
    assert maker({"kind": kind, "memory": "1GB", "walltime": "90m"} | disk).walltime == 5400


@pytest.mark.parametrize(
    ("table", "seconds"),
    [
        ({}, 1800),  # dask-jobqueue's default
        ({"walltime": 90}, 5400),
        ({"walltime": "10:30"}, 660),
        ({"walltime": "2-12"}, 216_000),
        ({"walltime": "1-00:30:00"}, 88_200),
        ({"walltime": datetime.time(4)}, 14_400),
        ({"walltime": "UNLIMITED"}, math.inf),
        ({"walltime": "4h", "job_extra_directives": ["--qos=long --time=7-0"]}, 604_800),
        ({"job_directives_skip": ["-t "]}, math.inf),
        ({"kind": "pbs", "walltime": "10:30"}, 630),
        ({"kind": "lsf", "walltime": "10:30"}, 37_800),
        ({"kind": "lsf", "walltime": "10:30:00"}, 37_800),
        ({"kind": "oar", "walltime": 2}, 7200),
    ],
)
def test_a_walltime_means_what_its_batch_system_takes_it_to(table, seconds):
    assert maker(SLURM | table).walltime == seconds


@pytest.mark.parametrize(
    ("table", "cores", "expected"),
    [
        ({}, 1, (1, 1, 1)),
        ({}, 8, (8, 1, 8)),
        ({"cores": 8}, 1, (8, 8, 1)),
        ({"cores": 8}, 3, (8, 2, 3)),
        ({"cores": 8, "processes": 1}, 1, (8, 1, 8)),
        ({"cores": 8, "processes": 2}, 3, (8, 2, 3)),
        ({"processes": 2}, 4, (8, 2, 4)),
    ],
)
def test_cores_of_a_job_its_simulations_at_once_and_their_cores(table, cores, expected):
    found = job_settings(SLURM | table, Limits(cores=cores), Path())
    assert (found.job_options["cores"], found.slots, found.simulation_cores) == expected


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"kind": "slrum"}, "Did you mean 'slurm'"),
        ({"knid": "slurm"}, "no kind.*Did you mean 'kind'"),
        (SLURM | {"waltime": "1h"}, "Did you mean 'walltime'"),
        (SLURM | {"scheduler_options": {"prot": 1}}, "Did you mean 'port'"),
        (SLURM | {"disk": "1GB"}, "unknown key 'disk'"),
        ({"kind": "slurm"}, "needs the memory"),
        ({"kind": "htcondor", "memory": "1GB"}, "how much disk"),
        (SLURM | {"memory": 4}, "with a unit"),
        (SLURM | {"walltime": "soon"}, "walltime in"),
        (SLURM | {"worker_extra_args": ["--nworkers", "2"]}, "set processes"),
        (SLURM | {"jobs": 0}, "jobs in"),
        (SLURM | {"cores": 2, "processes": 3}, "Set cores = 3"),
        (SLURM | {"job_script_prologue": "module load R"}, "list of strings"),
        (SLURM | {"queue": "a\nrm x"}, "single line"),
        (SLURM | {"protocol": "tcp://"}, "security = false"),
        ({"address": "tcp://127.0.0.1:1", "jobs": 2}, "unknown key 'jobs'"),
    ],
)
def test_a_bad_table_is_refused_with_its_fix(table, message):
    with pytest.raises(InputError, match=message):
        check(table)


def test_a_sites_dask_configuration_counts_under_old_names_too():
    site = {"queue": "long", "env-extra": ["module load gcc"], "walltime": "02:00:00"}
    with dask.config.set({"jobqueue.slurm": dask.config.get("jobqueue.slurm") | site}):
        script = maker(SLURM | {"walltime": "3h"}).make("job-1").job_script()
    assert {"#SBATCH -p long", "#SBATCH -t 03:00:00", "module load gcc"} <= set(script.splitlines())


def test_the_users_host_for_workers_replaces_the_interface():
    table = SLURM | {"interface": "ib0"}
    assert "--interface ib0" in maker(table).make("job-1").job_script()
    script = maker(table | {"worker_extra_args": ["--host", "$HOSTNAME"]}).make("j").job_script()
    assert '--host "$HOSTNAME"' in script
    assert "--interface" not in script


def test_paths_and_arguments_reach_the_worker_as_they_were_written(tmp_path):
    folder = tmp_path / "a b'c\"; $(touch trap) `touch trap` $HOME"
    folder.mkdir()
    (python := folder / "python").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    python.chmod(0o755)
    table = SLURM | {
        "python": str(python),
        "local_directory": "$PLACE/x y;$(touch trap)",
        "worker_extra_args": ["--resources", "A=1 B=2", "--worker-port 9000:9100"],
        "job_script_prologue": ["PLACE='/my scratch'"],
    }
    script = maker(table, folder).make("job-1").job_script()
    subprocess.run(["bash", "-c", script], check=True, cwd=tmp_path)
    words = RunFolder(folder).log("job-1").read_text().splitlines()
    given = dict(zip(words, words[1:], strict=False))  # noqa: RUF007
    assert given["--tls-key"] == str(folder / "key.pem")
    assert given["--local-directory"] == "/my scratch/x y;$(touch trap)"
    assert (given["--resources"], given["--worker-port"]) == ("A=1 B=2", "9000:9100")
    assert not list(tmp_path.rglob("trap"))


@pytest.mark.parametrize(("kind", "command"), [("pbs", "qsub"), ("lsf", "bsub"), ("oar", "oarsub")])
def test_a_refusal_is_passed_on_in_the_batch_systems_words(tmp_path, monkeypatch, kind, command):
    stand_in(tmp_path, monkeypatch, command, "echo No such account >&2; exit 1")
    with pytest.raises(RejectedError, match=r"^No such account$"):
        BatchSystem(kind, "shapmill").submit(maker(SLURM | {"kind": kind}).make("job-1"))


@pytest.mark.parametrize(
    ("kind", "output"),
    [
        ("slurm", "7 PENDING Priority\n8 FAILED NonZeroExitCode"),
        ("lsf", "7 PEND\n8 EXIT"),
        (
            "htcondor",
            "7.0 shapmill idle undefined\n8.0 shapmill held No room\n9.0 x idle undefined",
        ),
        ("sge", "job-ID prior name\n 7 0.5 shapmill me qw\n 8 0.5 shapmill me Eqw\n 9 0.5 x me r"),
    ],
)
def test_a_listing_tells_waiting_jobs_from_ended_ones(tmp_path, monkeypatch, kind, output):
    command = KINDS[kind].listing_command[0]
    stand_in(tmp_path, monkeypatch, command, f"echo {shlex.quote(output)}")
    listing = BatchSystem(kind, "shapmill").listing()
    assert {number[0]: job.is_over for number, job in listing.items()} == {"7": False, "8": True}
    stand_in(tmp_path, monkeypatch, command, "exit 1")
    assert BatchSystem(kind, "shapmill").listing() is None
