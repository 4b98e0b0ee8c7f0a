"""Real batch systems, each started for the tests alone in a private network."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from support.studies import COMMAND

HERE = Path(__file__).parent


class Throwaway:
    """Runs commands beside a batch system's daemons."""

    def __init__(self, pid, listing, cancel_all):
        self._prefix = ["nsenter", f"--target={pid}", "--net", "--uts"]
        self._environment = psutil.Process(pid).environ()
        self._environment["PATH"] = f"{Path(sys.executable).parent}:{self._environment['PATH']}"
        self._listing, self._cancel_all = listing, cancel_all
        self.processes = []

    def call(self, *command, **options):
        process = self._spawn(*command, **options)
        output = process.communicate()[0]
        assert process.returncode == 0
        return output

    def jobs(self):
        return self.call("sh", "-c", self._listing).split()

    def cancel_all(self):
        self.call("sh", "-c", self._cancel_all)

    def start(self, study, *arguments):
        with study.with_name("stderr").open("w") as stderr:
            return self._spawn(*COMMAND, "run", study, "--format=json", *arguments, stderr=stderr)

    def finish(self, driver, study, expect=0):
        """However a run ends, it leaves no job and no key."""
        stdout, stderr = driver.communicate()[0], study.with_name("stderr").read_text()
        assert driver.returncode == expect, stderr
        assert "Traceback" not in stderr
        assert self.jobs() == []
        assert not list(study.parent.glob(".shapmill-jobs-*"))
        return stdout, stderr

    def run(self, study, expect=0):
        return self.finish(self.start(study), study, expect)

    def _spawn(self, *command, **options):
        options |= {"env": self._environment, "stdout": subprocess.PIPE, "text": True}
        self.processes.append(subprocess.Popen([*self._prefix, *command], **options))
        return self.processes[-1]


@contextmanager
def throwaway(launcher, programs, give_up, **commands):
    if missing := [name for name in (*programs, "ip", "unshare") if not shutil.which(name)]:
        give_up(f"{launcher.name} needs {', '.join(missing)}")
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"]).returncode:
        give_up(f"{launcher.name} needs root, with the right to make a network namespace")
    command = [launcher, "sh", "-c", "echo $$; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        system = Throwaway(int(holder.stdout.readline()), **commands)
        yield system
        for process in system.processes:
            process.kill()


@pytest.fixture(scope="session")
def slurm():
    with throwaway(
        HERE.parents[2] / ".ci/with-slurm",
        ("slurmctld", "slurmd", "sbatch", "munged"),
        pytest.fail if os.environ.get("SHAPMILL_REQUIRE_SLURM") else pytest.skip,
        listing="squeue --noheader --format=%T",
        cancel_all="scancel --me",
    ) as system:
        yield system


@pytest.fixture(scope="session")
def sge():
    with throwaway(
        HERE / "with-gridengine",
        ("sge_qmaster", "sge_execd", "qsub"),
        pytest.skip,
        listing="qstat",
        cancel_all="qdel -u root",
    ) as system:
        yield system
