import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from shapmill import InputError
from shapmill.core.tasks import Status
from shapmill.simulators.caller import SimulationFailedError
from shapmill.simulators.command import call, failed_runs
from shapmill.store.reader import read_store
from support.commands import SETS, loaded, shell_study, write_files, write_shell_study
from support.studies import is_running, report_json, shapmill, start, values, wait_until

# A child, an orphan, and a daemon that has left both the tree and the process group.
TREE = """
    if [ $2$3 = 10 ]; then
        echo started; echo half > partial.txt
        sleep 600 & echo $! >> {pids}
        (sleep 600 & echo $! >> {pids})
        {daemon}
        echo $$ >> {pids}; wait
    fi
"""
DAEMON = "(perl -MPOSIX -e 'setsid; sleep 600' & echo $! >> {pids})"


def pids_in(file):
    return [int(pid) for pid in file.read_text().split()] if file.exists() else []


def kept_directory(failure):
    return Path(failure.message.partition("kept in ")[2])


def failure_of(function):
    with pytest.raises(SimulationFailedError) as caught:
        function({"a": 0, "b": 0})
    return caught.value.failure


@pytest.mark.parametrize("workers", [0, 1])
def test_a_timeout_kills_the_whole_tree_and_keeps_the_directory(folder, tmp_path, workers):
    pids = tmp_path / "pids"
    script = TREE.format(pids=pids, daemon=DAEMON.format(pids=pids))
    result = shell_study(folder, script, keys="timeout = 2").run(folder / "s.zarr", workers=workers)
    assert (result.simulations, result.failed, len(pids_in(pids))) == (3, 1, 4)
    wait_until(lambda: not any(map(is_running, pids_in(pids))))
    [failure] = read_store(folder / "s.zarr").table.failures.values()
    assert (failure.status, failure.output_tail) == (Status.TIMEOUT, "started\n")
    assert (kept_directory(failure) / "partial.txt").read_text() == "half\n"


@pytest.mark.parametrize(
    ("workers", "number"), [(0, signal.SIGKILL), (0, signal.SIGINT), (1, signal.SIGKILL)]
)
def test_nothing_outlives_the_driver(folder, tmp_path, scratch, workers, number):
    pids = tmp_path / "pids"
    study = write_shell_study(folder, TREE.format(pids=pids, daemon=""))
    with start("run", study, "--workers", workers) as driver:
        wait_until(lambda: len(pids_in(pids)) == 3)
        driver.send_signal(number)
        driver.communicate()
    wait_until(lambda: not any(map(is_running, pids_in(pids))))
    wait_until(lambda: not list(scratch.glob("shapmill-run-*")))
    assert report_json(folder / "study.zarr")["failed"] == 0


def test_a_background_process_neither_delays_nor_outlives_its_run(folder, tmp_path):
    write_files(folder, {"run.sh": f'sleep 600 & echo $! > {tmp_path}/pids; echo 1 > "$1"'})
    assert loaded(folder)({}) == 1
    wait_until(lambda: not is_running(*pids_in(tmp_path / "pids")))


@pytest.mark.parametrize(
    ("script", "status", "reason"),
    [
        ('echo 1 > "$1"; exit 3', Status.EXIT, "status 3"),
        ("kill -SEGV $$", Status.CRASH, "SIGSEGV"),
        ("true", Status.BAD_OUTPUT, "without writing {outputs}"),
        ("""echo '{"y": "high"}' > "$1" """, Status.BAD_OUTPUT, "'high'"),
    ],
)
def test_a_failure_comes_with_its_evidence(folder, script, status, reason):
    write_files(folder, {"run.sh": f"printf 'out \\377\\n'; echo err >&2; {script}"})
    failure = failure_of(loaded(folder))
    assert (failure.status, failure.output_tail) == (status, "out \ufffd\nerr\n")
    assert reason in failure.message
    kept = kept_directory(failure)
    assert (kept / "shapmill-params.json").read_text() == '{"a": 0, "b": 0}\n'
    log = (kept / "shapmill-log.txt").read_text()
    assert log == "$ sh run.sh ./shapmill-outputs.json 0 0\nout \ufffd\nerr\n"


@pytest.mark.parametrize(
    ("limit", "value", "left"), [("MOST_KEPT", 3, 3), ("MOST_KEPT_BYTES", 25_000, 2)]
)
def test_only_the_newest_failed_runs_are_kept(folder, monkeypatch, limit, value, left):
    monkeypatch.setattr(failed_runs, limit, value)
    write_files(folder, {"input": "x" * 2**21, "run.sh": "head -c 10000 input > dump; exit 1"})
    function = loaded(folder)
    kept = [kept_directory(failure_of(function)) for _ in range(5)]
    assert sorted((folder / "shapmill-failed").iterdir()) == kept[-left:]
    assert (kept[-1] / "input").samefile(folder / "input")


@pytest.mark.parametrize("script", ["kill -TERM $$", "kill -KILL $$", "exit 143"])
def test_a_command_killed_from_outside_is_not_blamed_at_once(folder, monkeypatch, script):
    class JobEndedError(Exception):
        pass

    def end_job_during(seconds):
        if seconds >= call.GRACE_SECONDS:
            raise JobEndedError

    function = loaded(write_files(folder, {"run.sh": script}))
    monkeypatch.setattr(time, "sleep", end_job_during)
    with pytest.raises(JobEndedError):
        function({})
    assert not (folder / "shapmill-failed").exists()


def test_a_preempted_command_is_run_again(folder, tmp_path):
    once, pids = tmp_path / "once", tmp_path / "pids"
    script = f"if [ $2$3 = 10 ] && mkdir {once}; then echo $$ $PPID > {pids}; exec sleep 600; fi"
    with start("run", write_shell_study(folder, script), "--workers", 2) as driver:
        command, child = wait_until(lambda: pids_in(pids))
        worker = psutil.Process(child).ppid()
        os.kill(command, signal.SIGTERM)
        time.sleep(0.4)
        os.kill(worker, signal.SIGKILL)
        assert driver.wait() == 0, driver.stderr.read()
    assert values(report_json(folder / "study.zarr")) == [3, 4]


def test_a_missing_program_is_one_message_at_the_start(folder):
    study = f'[simulator]\ncommand = ["matlob", "{{params}}", "{{outputs}}"]\n{SETS}'
    write_files(folder, {"study.toml": study})
    errors = shapmill("run", folder / "study.toml", "--workers", 2, expect=2).stderr
    assert errors.count("'matlob' is not on the PATH") == 1
    assert "Traceback" not in errors


@pytest.mark.parametrize(
    ("program", "message"),
    [("./modle", "Did you mean 'model'"), ("./run.sh", "chmod"), ("sh run.sh", "item of its own")],
)
def test_a_program_that_cannot_start(folder, program, message):
    write_files(folder, {"run.sh": "", "model": ""})
    (folder / "model").chmod(0o755)
    with pytest.raises(InputError, match=message):
        loaded(folder, [program, "{outputs}"])


def test_replay_shows_what_the_command_prints(folder):
    study = shell_study(folder, 'echo "solving $2 $3"; [ $2$3 != 10 ] || exit 4')
    study.run(folder / "s.zarr", workers=0)
    returned = shapmill("replay", folder / "s.zarr", "b")
    assert (returned.stdout, "solving 0 1\n" in returned.stderr) == ("2.0\n", True)
    failed = shapmill("replay", folder / "s.zarr", "a", expect=1)
    assert "solving 1 0" in failed.stderr
    assert "status 4" in failed.stderr
