"""Whole runs on job-launched workers, through dask-jobqueue's local kind."""

import json
import os
import re
import signal
import socket
import stat
import urllib.request
from pathlib import Path

import psutil
import pytest
from distributed import Client

from shapmill.store.reader import read_store
from support import studies
from support.studies import (
    assert_ran,
    call_log,
    calls,
    interacting_values,
    is_running,
    most_reruns,
    report_json,
    shapmill,
    values,
    wait_until,
    write_study,
)

CLUSTER = '[cluster]\nkind = "local"\n'
WAIT_AT_GATE = """
while not Path(__file__).with_name("gate").exists():
    time.sleep(0.05)
"""
# As a batch system does, to every process of the job.
END_JOB = "os.killpg(os.getpgid(os.getppid()), signal.SIGTERM)"
# A rerun may be in a fork, so a call's own pid and parent say nothing of where it runs.
ORIGIN = "PROCESS, WORKER = os.getpid(), os.getppid()"
MARK_PROCESS = '\nPath(__file__).with_name(f"process-{PROCESS}").touch()'


@pytest.fixture
def start():
    """Starts drivers that do not outlive a failed test."""
    drivers = []
    yield lambda *arguments: drivers.append(studies.start(*arguments)) or drivers[-1]
    for driver in drivers:
        driver.kill()


def run(study, expect=0):
    done = shapmill("run", study, "--format", "json", expect=expect)
    assert "Traceback" not in done.stderr or "log ends" in done.stderr
    assert not list(study.parent.glob(".shapmill-jobs-*"))
    return json.loads(done.stdout or "null"), done.stderr


def listening(*processes):
    every = (c for process in processes for c in process.net_connections())
    return [c.laddr for c in every if c.status == psutil.CONN_LISTEN]


def test_only_the_holder_of_private_keys_gets_in_and_nothing_outlives_a_killed_driver(
    tmp_path, start
):
    folder = tmp_path / "it's a $(touch trap) `folder`"
    driver = start("run", write_study(folder, body=WAIT_AT_GATE, extra=CLUSTER + "jobs = 1"))
    simulator = psutil.Process(wait_until(lambda: call_log(folder))[0][1])
    worker = simulator.parent()
    (private,) = folder.glob(".shapmill-jobs-*")
    assert stat.S_IMODE(private.stat().st_mode) == 0o700
    assert stat.S_IMODE((private / "key.pem").stat().st_mode) == 0o600

    ports = listening(psutil.Process(driver.pid), worker)
    assert [address.ip for address in ports] == ["127.0.0.1"] * 2  # no web server on either
    for host, port in ports:
        with socket.create_connection((host, port), timeout=30) as plain:
            plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
            with pytest.raises(ConnectionError):
                plain.recv(1) or plain.sendall(bytes(10**7))
    with pytest.raises(OSError, match=r"reset|closed|Timed out"):
        Client(f"tcp://127.0.0.1:{ports[0].port}", timeout=1, set_as_default=False)

    driver.kill()
    assert "Traceback" not in driver.communicate()[1]
    wait_until(
        lambda: not (private.exists() or is_running(worker.pid) or is_running(simulator.pid))
    )
    assert not list(tmp_path.rglob("trap")) and not Path("trap").exists()


def test_the_dashboard_is_served_on_loopback_when_asked_for(tmp_path, start):
    pytest.importorskip("bokeh")
    extra = CLUSTER + 'jobs = 1\nscheduler_options = { dashboard_address = ":0" }'
    driver = start("run", write_study(tmp_path, n=2, body=WAIT_AT_GATE, extra=extra))
    url = next(m[0] for line in driver.stderr if (m := re.search(r"http://\S+", line)))
    assert url.startswith("http://127.0.0.1:")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
        assert b"Dask" in page.read()
    (tmp_path / "gate").touch()
    driver.communicate()
    assert driver.returncode == 0


@pytest.mark.parametrize("reaction", ["signal.SIG_DFL", "sys.exit", "lambda *_: None"])
def test_what_a_signalled_simulator_does_is_not_stored(tmp_path, reaction):
    """It dies, exits in its own way, or returns a wrong value."""
    body = f"""
    mark = Path(__file__).with_name("struck")
    if mask == 5 and not mark.exists():
        mark.touch()
        time.sleep(0.3)
        signal.signal(signal.SIGTERM, {reaction.replace("sys.exit", "lambda *_: sys.exit(1)")})
        {END_JOB}
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.05)
        return -1e9
    """
    extra = CLUSTER + "jobs = 1"
    report, _ = run(write_study(tmp_path, n=3, body=body, preamble="import signal", extra=extra))
    assert values(report) == pytest.approx(interacting_values(3))
    begun = [mask for mask, _, _ in call_log(tmp_path)]
    before, reruns = begun[: begun.index(5)], most_reruns(8)
    assert_ran([mask for mask in begun if mask in (*before, 5)], [*before, 5, 5], reruns)
    assert set(before).isdisjoint(begun[len(before) : -reruns])


def test_a_simulation_that_kills_every_job_ends_the_run_after_the_others(tmp_path):
    body = "if mask == 3:\n    time.sleep(0.3); os.kill(os.getppid(), 9); time.sleep(60)"
    _, stderr = run(write_study(tmp_path, n=3, body=body, extra=CLUSTER + "jobs = 1"), expect=1)
    assert "Coalition x0+x1 lost its worker 5 times" in stderr
    stored = report_json(tmp_path / "study.zarr")
    assert (stored["simulations"], stored["failed"]) == (7, 0)


def test_those_that_share_a_job_with_its_killer_are_not_blamed(tmp_path):
    body = """
    if mask == 3:
        time.sleep(1); os.kill(os.getppid(), 9); time.sleep(60)
    time.sleep(3 * (mask == 1))
    """
    extra = CLUSTER + "jobs = 1\ncores = 2"
    _, stderr = run(write_study(tmp_path, n=2, body=body, extra=extra), expect=1)
    assert "1 simulation cannot finish on this cluster: x0+x1." in stderr


def test_a_simulation_longer_than_any_job_is_named(tmp_path):
    extra = CLUSTER + 'jobs = 1\nworker_extra_args = ["--lifetime", "5s"]'
    study = write_study(tmp_path, n=2, body="time.sleep(100 * (mask == 2))", extra=extra)
    _, stderr = run(study, expect=1)
    assert "Coalition x1 takes longer than any job" in stderr
    stored = report_json(tmp_path / "study.zarr")
    assert (stored["simulations"], stored["failed"]) == (3, 0)


def test_nothing_starts_that_cannot_fit_in_what_is_left_of_a_job(tmp_path):
    extra = CLUSTER + 'jobs = 1\ncores = 2\nwalltime = "9s"'
    body = "time.sleep(2.5)" + MARK_PROCESS
    report, _ = run(write_study(tmp_path, n=3, body=body, preamble=ORIGIN, extra=extra))
    assert values(report) == pytest.approx(interacting_values(3))
    reruns = read_store(tmp_path / "study.zarr").manifest.verification.runs
    assert reruns <= most_reruns(8)
    assert_ran(calls(tmp_path), range(8), reruns)
    assert len(list(tmp_path.glob("process-*"))) > 2  # it did take a second job


def test_stored_durations_refuse_a_walltime_that_none_would_fit(tmp_path, start):
    extra = CLUSTER + 'walltime = "200ms"'
    study = write_study(tmp_path, n=3, body="time.sleep(0.25)", extra=extra)
    driver = start("run", study, "--workers", 0)
    wait_until(lambda: len(calls(tmp_path)) > 1)
    driver.terminate()
    driver.communicate()
    assert "longer than a job's walltime of 0.2 s" in run(study, expect=2)[1]


def test_jobs_that_die_on_start_show_their_log(tmp_path):
    extra = CLUSTER + 'job_script_prologue = ["echo no module called julia", "exit 7"]'
    _, stderr = run(write_study(tmp_path, extra=extra + '\nlog_directory = "my logs"'), expect=1)
    assert "Jobs die as they start" in stderr
    assert "no module called julia" in stderr
    assert "exit status 7" in stderr
    assert list((tmp_path / "my logs").glob("*.log"))


def test_workers_that_cannot_reach_the_driver_say_where_they_tried(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tls://127.0.0.1:{deaf.getsockname()[1]}"
        options = f'scheduler_options = {{ contact_address = "{address}" }}'
        extra = CLUSTER + f"jobs = 1\ndeath_timeout = 2\n{options}"
        _, stderr = run(write_study(tmp_path, extra=extra), expect=1)
    assert f"Workers cannot reach the driver. They tried {address}" in stderr


def test_processes_share_out_a_jobs_cores(tmp_path):
    extra = CLUSTER + "jobs = 1\ncores = 6\nprocesses = 2"
    returns = "int(os.environ['OMP_NUM_THREADS'])"
    body = "time.sleep(1)" + MARK_PROCESS
    study = write_study(tmp_path, n=2, body=body, returns=returns, preamble=ORIGIN, extra=extra)
    report, _ = run(study)
    assert report["outputs"]["output"]["baseline"] == 3
    assert len(list(tmp_path.glob("process-*"))) == 2


@pytest.mark.parametrize("where", [("--workers", 4), ()])
def test_a_licence_cap_holds_back_simulations_and_workers(tmp_path, where):
    body = """
    mine = Path(__file__).with_name(f"running-{mask}")
    mine.touch()
    time.sleep(0.2)
    at_once = len(list(mine.parent.glob("running-*")))
    mine.unlink()
    Path(__file__).with_name(f"seen-{at_once}-{WORKER}").touch()
    """
    extra = CLUSTER + "jobs = 4\ncores = 3"
    study = write_study(
        tmp_path, body=body, simulator="concurrency = 2", preamble=ORIGIN, extra=extra
    )
    shapmill("run", study, *where)
    _, at_once, workers = zip(*(p.name.split("-") for p in tmp_path.glob("seen-*")), strict=True)
    assert max(map(int, at_once)) <= 2
    assert len(set(workers)) <= (2 if where else 1)


def test_idle_jobs_are_given_back_while_the_last_simulation_runs(tmp_path, start):
    body = "time.sleep(1)\nif mask == 0:" + WAIT_AT_GATE.replace("\n", "\n    ")
    extra = CLUSTER + "jobs = 2"
    driver = start("run", write_study(tmp_path, n=2, body=body, extra=extra))
    wait_until(lambda: len(calls(tmp_path)) == 4)
    pids = {mask: pid for mask, pid, _ in call_log(tmp_path)}
    wait_until(lambda: not is_running(pids[1]))
    assert is_running(pids[0])
    os.kill(driver.pid, signal.SIGINT)
    driver.communicate()
    assert driver.returncode == 130
    assert not is_running(pids[0])
