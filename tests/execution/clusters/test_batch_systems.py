"""Runs on a real Slurm, and on a real Grid Engine where there is one."""

import json
import shutil
import signal
from collections import Counter
from pathlib import Path

import psutil
import pytest

from shapmill.store.reader import read_store
from support.studies import (
    assert_ran,
    calls,
    interacting_values,
    most_reruns,
    report_json,
    shapmill,
    values,
    wait_until,
    write_study,
)

ROOT = Path(__file__).parents[3]
CLUSTER = '[cluster]\nkind = "slurm"\nmemory = "500MB"\n'


@pytest.mark.parametrize("kind", ["slurm", "sge"])
def test_a_chaotic_run_gives_the_table_of_a_quiet_one(request, tmp_path, kind):
    system = request.getfixturevalue(kind)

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
    extra = CLUSTER.replace("slurm", kind) + 'jobs = 2\nwalltime = "30s"'  # Slurm makes it 1 min
    study = write_study(folder, n=5, body=model(outlast_one_job), returns=returns, extra=extra)

    driver = system.start(study)
    wait_until(lambda: len(calls(folder)) >= 4)
    system.cancel_all()
    wait_until(lambda: len(calls(folder)) >= 10)
    driver.kill()
    begun = calls(folder)
    driver.communicate()
    wait_until(lambda: not system.jobs() and not list(folder.glob(".shapmill-jobs-*")))
    before, table = calls(folder), read_store(folder / "study.zarr").table
    stored = set(table.tasks.masks[:, 0].tolist())
    (folder / "trap").touch()
    stdout, _ = system.finish(system.start(study), study, expect=1)

    assert (folder / "trap-sprung").exists()  # so a walltime did expire under a simulation
    chaotic, calm = json.loads(stdout), json.loads(expected)
    assert (chaotic["simulations"], chaotic["failed"]) == (31, 1)
    assert chaotic["outputs"] == calm["outputs"]
    # The scancel costs each job the call that it was in. The kill costs that, and the one before
    # if its commit was under way. Until a job notices, it may go on with its batch of 2 seconds.
    jobs, batch = 2, 2 / 0.4
    assert_ran(before, set(before), reruns=jobs)
    assert len(begun.keys() - stored - {5}) <= 2 * jobs  # 5 crashes at once, and so takes no turn
    assert (before - begun).total() <= batch * jobs
    # The resume runs what was not stored, and once more the call that the walltime cut short.
    new = set(range(32)) - stored
    assert_ran(calls(folder), before + Counter([*new, 6]), most_reruns(len(new)))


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


@pytest.mark.parametrize(
    ("kind", "words"), [("slurm", "nvalid partition"), ("sge", "unknown queue")]
)
def test_a_rejected_submission_is_shown(request, tmp_path, kind, words):
    study = write_study(tmp_path, extra=CLUSTER.replace("slurm", kind) + 'queue = "nowhere"')
    _, stderr = request.getfixturevalue(kind).run(study, expect=1)
    assert "submission was rejected" in stderr
    assert words in stderr


def test_a_queue_wait_is_shown_lost_jobs_are_replaced_and_ctrl_c_leaves_none(slurm, tmp_path):
    study = write_study(tmp_path, n=2, extra=CLUSTER + 'queue = "closed"\njobs = 50')
    driver = slurm.start(study)
    wait_until(lambda: "(PartitionDown)" in (tmp_path / "stderr").read_text())
    assert "4 jobs waiting in the queue for" in (tmp_path / "stderr").read_text()
    assert slurm.jobs() == ["PENDING"] * 4  # one for each simulation
    first = slurm.call("squeue", "--noheader", "--format=%i").split()
    slurm.cancel_all()
    wait_until(lambda: slurm.jobs() == ["PENDING"] * 4)
    assert not set(first) & set(slurm.call("squeue", "--noheader", "--format=%i").split())
    driver.send_signal(signal.SIGINT)
    slurm.finish(driver, study, expect=130)


def test_a_resume_cancels_the_jobs_of_a_run_that_died_with_its_node(slurm, tmp_path):
    study = write_study(tmp_path, n=3, extra=CLUSTER + "jobs = 1")
    (tmp_path / "closed.toml").write_text(CLUSTER + 'jobs = 2\nqueue = "closed"')
    driver = slurm.start(study, "--cluster", tmp_path / "closed.toml")
    wait_until(lambda: [p for p in tmp_path.glob(".*/jobs") if len(p.read_text().split()) == 4])
    for process in psutil.Process(driver.pid).children():
        process.kill()
    driver.kill()
    driver.communicate()
    assert slurm.jobs() == ["PENDING"] * 2

    assert values(json.loads(slurm.run(study)[0])) == pytest.approx(interacting_values(3))


def test_the_driver_job_hands_over_to_its_successor(slurm, tmp_path):
    study = write_study(tmp_path, n=3, body="time.sleep(0.5)", extra=CLUSTER + "jobs = 1")
    script = shutil.copy(ROOT / "deploy/driver.slurm", tmp_path)
    first = slurm.call("sbatch", "--parsable", script, study, cwd=tmp_path).strip()
    wait_until(lambda: len(calls(tmp_path)) >= 3)
    slurm.call("scancel", "--batch", "--signal=USR1", first)  # what --signal sends near the end
    wait_until(lambda: not slurm.jobs(), seconds=120)

    assert values(report_json(tmp_path / "study.zarr")) == pytest.approx(interacting_values(3))
    assert "already stored" in "".join(p.read_text() for p in tmp_path.glob("*.out"))
