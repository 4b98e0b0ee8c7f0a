"""Runs on a real Slurm, which these tests start for themselves."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.studies import (
    COMMAND,
    calls,
    interacting_values,
    report_json,
    shapmill,
    values,
    wait_until,
    write_study,
)

ROOT = Path(__file__).parents[2]
CLUSTER = '[cluster]\nkind = "slurm"\nmemory = "500MB"\n'
PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter")


class Slurm:
    """Runs commands inside the private network of a throwaway Slurm."""

    def __init__(self, pid, configuration):
        self._prefix = [
            "nsenter",
            f"--net=/proc/{pid}/ns/net",
            "env",
            f"SLURM_CONF={configuration}",
        ]

    def call(self, *command, **options):
        command = [*self._prefix, *map(str, command)]
        return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout

    def start(self, study, *arguments):
        with study.with_name("stderr").open("w") as stderr:
            command = [*self._prefix, *COMMAND, "run", study, "--format", "json", *arguments]
            return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True)

    def finish(self, driver, study, expect=0):
        stdout, stderr = driver.communicate()[0], study.with_name("stderr").read_text()
        assert driver.returncode == expect, stderr
        assert "Traceback" not in stderr
        assert self.states() == []
        assert not list(study.parent.glob(".shapmill-jobs-*"))
        return stdout, stderr

    def run(self, study, expect=0):
        return self.finish(self.start(study), study, expect)

    def states(self, *options):
        return self.call("squeue", "--noheader", "--format=%T", *options).split()


def obstacle():
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        return f"a throwaway Slurm needs {', '.join(missing)}"
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"]).returncode:
        return "a throwaway Slurm needs root, with the right to make a network namespace"
    return None


@pytest.fixture(scope="module")
def slurm():
    if reason := obstacle():
        (pytest.fail if os.environ.get("SHAPMILL_REQUIRE_SLURM") else pytest.skip)(reason)
    command = [ROOT / ".ci/with-slurm", "sh", "-c", "echo $$ $SLURM_CONF; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:
        yield Slurm(*it.stdout.readline().split())


def test_a_chaotic_run_gives_the_table_of_a_quiet_one(slurm, tmp_path):
    def model(extra=""):
        return f"""
        if mask == 5:
            import ctypes; ctypes.string_at(0)
        {extra}"""

    outlast_one_job = """time.sleep(0.4)
        trap = Path(__file__).with_name("trap")
        if mask == 6 and not Path(f"{trap}-sprung").exists():
            time.sleep(1)
            while not trap.exists():
                time.sleep(0.1)
            trap.rename(f"{trap}-sprung")
            time.sleep(1000)
    """
    returns = "{'sum': float(mask), 'square': float(mask) ** 2}"
    quiet = write_study(tmp_path / "quiet", n=5, body=model(), returns=returns)
    expected = shapmill("run", quiet, "--workers", 1, "--format", "json", expect=1).stdout
    folder = tmp_path / "chaos"
    extra = CLUSTER + 'jobs = 2\nwalltime = "00:01:00"'
    study = write_study(folder, n=5, body=model(outlast_one_job), returns=returns, extra=extra)

    driver = slurm.start(study)
    wait_until(lambda: len(calls(folder)) >= 4)
    slurm.call("scancel", "--me")
    wait_until(lambda: len(calls(folder)) >= 10)
    driver.kill()
    driver.communicate()
    wait_until(lambda: not slurm.states() and not list(folder.glob(".shapmill-jobs-*")))
    (folder / "trap").touch()
    stdout, _ = slurm.finish(slurm.start(study), study, expect=1)

    assert {"CANCELLED", "TIMEOUT"} <= set(slurm.states("--states=all"))
    chaotic, calm = json.loads(stdout), json.loads(expected)
    assert (chaotic["simulations"], chaotic["failed"]) == (31, 1)
    assert chaotic["outputs"] == calm["outputs"]
    # Only what was running is repeated: two at the scancel, two and a commit's worth at the kill.
    assert calls(folder).total() <= 32 + 2 + 3 + 1


def test_a_job_shares_its_cores_among_simulations(slurm, tmp_path):
    returns = "{'output': sum(x), 'threads': int(os.environ['OMP_NUM_THREADS']), 'cpus': cpus}"
    study = write_study(
        tmp_path / "a b'$(touch gone)",
        n=3,
        body="cpus = int(os.environ['SLURM_CPUS_PER_TASK'])",
        returns=returns,
        simulator="cores = 2",
        extra=CLUSTER + "jobs = 1\ncores = 4",
    )
    outputs = json.loads(slurm.run(study)[0])["outputs"]
    assert (outputs["threads"]["baseline"], outputs["cpus"]["baseline"]) == (2, 4)


def test_a_rejected_submission_is_shown(slurm, tmp_path):
    study = write_study(tmp_path, extra=CLUSTER + 'queue = "nowhere"')
    _, stderr = slurm.run(study, expect=1)
    assert "submission was rejected" in stderr
    assert "nvalid partition" in stderr


def test_a_queue_wait_is_shown_and_ctrl_c_empties_the_queue(slurm, tmp_path):
    study = write_study(tmp_path, n=2, extra=CLUSTER + 'queue = "closed"\njobs = 50')
    driver = slurm.start(study)
    wait_until(lambda: "(PartitionDown)" in (tmp_path / "stderr").read_text())
    assert "4 jobs waiting in the queue for" in (tmp_path / "stderr").read_text()
    assert slurm.states() == ["PENDING"] * 4  # one for each simulation
    driver.send_signal(signal.SIGINT)
    slurm.finish(driver, study, expect=130)


def test_a_resume_cancels_the_jobs_of_a_run_that_died_with_its_node(slurm, tmp_path):
    import psutil

    study = write_study(tmp_path, n=3, extra=CLUSTER + "jobs = 1")
    (tmp_path / "closed.toml").write_text(CLUSTER + 'jobs = 2\nqueue = "closed"')
    driver = slurm.start(study, "--cluster", tmp_path / "closed.toml")
    wait_until(lambda: [p for p in tmp_path.glob(".*/jobs") if len(p.read_text().split()) == 4])
    for process in psutil.Process(driver.pid).children():
        process.kill()
    driver.kill()
    driver.communicate()
    assert slurm.states() == ["PENDING"] * 2

    assert values(json.loads(slurm.run(study)[0])) == pytest.approx(interacting_values(3))


def test_the_driver_job_hands_over_to_its_successor(slurm, tmp_path):
    study = write_study(tmp_path, n=3, body="time.sleep(0.5)", extra=CLUSTER + "jobs = 1")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = shutil.copy(ROOT / "deploy/driver.slurm", tmp_path)
    first = slurm.call("sbatch", "--parsable", script, study, cwd=tmp_path, env=environment).strip()
    wait_until(lambda: len(calls(tmp_path)) >= 3)
    slurm.call("scancel", "--batch", "--signal=USR1", first)  # what --signal sends near the end
    wait_until(lambda: not slurm.states(), seconds=120)

    assert values(report_json(tmp_path / "study.zarr")) == pytest.approx(interacting_values(3))
    assert "already stored; resuming" in "".join(p.read_text() for p in tmp_path.glob("*.out"))
