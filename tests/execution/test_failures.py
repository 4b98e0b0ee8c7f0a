"""A failure is data, and harms no other coalition."""

import json
import os
from collections import Counter

import pytest

import shapmill as sm
from shapmill.core.tasks import Status
from shapmill.store.reader import read_store
from support.studies import (
    assert_ran,
    calls,
    is_running,
    most_reruns,
    shapmill,
    values,
    wait_until,
    write_study,
)

WAYS_TO_FAIL = """
import ctypes, signal, subprocess, warnings
if not os.path.exists("mended") and mask in (1, 2, 3, 4, 5, 6, 7, 8, 9):
    print("solving", mask)
    warnings.warn(f"slow convergence in {mask}")
    if mask == 1: raise ZeroDivisionError("singular matrix")
    if mask == 2: ctypes.string_at(0)
    if mask == 3: os._exit(1)
    if mask == 4: sys.exit(0)
    if mask == 5: bytearray(1 << 60)
    if mask == 6: os.kill(os.getpid(), signal.SIGKILL)
    if mask == 8: return "diverged"
    if mask == 9: hoard = b"x" * (600 << 20); time.sleep(60)
    grandchild = subprocess.Popen(["sleep", "300"], start_new_session=True)
    Path("grandchild").write_text(str(grandchild.pid))
    while True: pass
"""
EXPECTED = {
    1: Status.EXCEPTION,
    2: Status.CRASH,
    3: Status.EXIT,
    4: Status.EXIT,
    5: Status.OUT_OF_MEMORY,
    6: Status.OUT_OF_MEMORY,
    7: Status.TIMEOUT,
    8: Status.BAD_OUTPUT,
    9: Status.OUT_OF_MEMORY,
}


def failures_by_mask(store):
    table = read_store(store).table
    return {int(table.tasks.masks[row, 0]): failure for row, failure in table.failures.items()}


def test_every_way_to_fail_is_recorded_listed_replayed_and_retried(tmp_path):
    study = write_study(tmp_path, body=WAYS_TO_FAIL, simulator='timeout = 6\nmemory = "400MB"')
    store = tmp_path / "study.zarr"

    report = json.loads(shapmill("run", study, "--format", "json", expect=1).stdout)

    assert (report["simulations"], report["failed"]) == (7, 9)
    assert_ran(calls(tmp_path), range(16), most_reruns(16))
    assert {calls(tmp_path)[mask] for mask in EXPECTED} == {1}
    failures = failures_by_mask(store)
    assert {mask: failure.status for mask, failure in failures.items()} == EXPECTED
    for mask, failure in failures.items():
        assert failure.parameters == {f"x{i}": mask >> i & 1 for i in range(4)}
        assert failure.output_tail == f"solving {mask}\n"
        assert [text.split(": ")[-1] for text in failure.warnings] == [
            f"slow convergence in {mask}"
        ]
    for mask in (1, 2, 5, 7):
        assert "model.py" in failures[mask].traceback
    wait_until(lambda: not is_running(int((tmp_path / "grandchild").read_text())))

    status = shapmill("status", store).stdout
    assert "x0: exception: ZeroDivisionError: singular matrix" in status
    assert "x1: crash" in status and "x0+x1+x2: timeout" in status
    replayed = shapmill("replay", store, "x0", expect=1)
    assert "solving 1" in replayed.stdout and "singular matrix" in replayed.stderr
    assert shapmill("replay", store, "x1+x3").stdout.strip() == "6"

    before = calls(tmp_path)
    shapmill("run", study, expect=1)
    assert_ran(calls(tmp_path), before, most_reruns(0))
    assert (calls(tmp_path) - before).keys().isdisjoint(EXPECTED)
    before = calls(tmp_path)
    (tmp_path / "mended").touch()
    report = json.loads(shapmill("run", study, "--retry-failed", "--format", "json").stdout)
    assert_ran(calls(tmp_path), before + Counter(EXPECTED.keys()), most_reruns(9))
    assert (report["simulations"], report["failed"]) == (16, 0)
    assert values(report) == pytest.approx([2, 3, 3, 5])


def test_a_crash_inside_a_large_batch_costs_one_result(tmp_path):
    write_study(tmp_path, n=10, body="if mask in (0b1110000111, 0b0000011111): os._exit(3)")
    result = sm.Study.from_file(tmp_path / "study.toml").run()
    assert (result.simulations, result.failed) == (1022, 2)
    assert_ran(calls(tmp_path), range(1024), most_reruns(1024))


def test_a_lost_worker_is_replaced_and_its_task_requeued(tmp_path):
    body = """
    if mask == 5 and not os.path.exists("killed"):
        Path("killed").touch()
        os.kill(os.getppid(), 9)
        time.sleep(60)
    """
    result = sm.Study.from_file(write_study(tmp_path, body=body)).run(workers=1)
    assert (result.simulations, result.failed) == (16, 0)
    assert values(result) == pytest.approx([2, 3, 3, 5])


def test_a_failing_baseline_stops_the_run_and_a_fix_needs_no_option(tmp_path):
    study = write_study(
        tmp_path,
        n=8,
        body='if not mask: time.sleep(2); raise KeyError("no such price")\ntime.sleep(0.3)',
    )
    error = shapmill("run", study, expect=1).stderr
    assert "baseline" in error and "no such price" in error and "Traceback" not in error
    assert sum(calls(tmp_path).values()) < 32

    write_study(tmp_path, n=8)
    assert "256 simulations, none failed" in shapmill("run", study).stdout


def test_a_simulator_that_fails_on_every_mix_stops_early(tmp_path):
    study = write_study(tmp_path, n=12, body='assert mask in (0, 4095), "will not solve"')
    with pytest.raises(sm.RunError, match="will not solve"):
        sm.Study.from_file(study).run(workers=0)
    assert sum(calls(tmp_path).values()) < 200


@pytest.mark.parametrize(
    ("preamble", "culprit"),
    [
        ("import no_such_module", "no_such_module"),
        ("def (", "SyntaxError"),
        ("os._exit(7)", "status 7"),
    ],
)
def test_a_simulator_that_cannot_load_is_reported_once(tmp_path, preamble, culprit):
    error = shapmill("run", write_study(tmp_path, preamble=preamble), expect=2).stderr
    assert error.count("could not be loaded") == 1 and culprit in error
    assert len(read_store(tmp_path / "study.zarr").table.status) == 0


@pytest.mark.parametrize("undefined_at", [0, 5])
def test_nan_leaves_only_its_own_output_undefined(tmp_path, undefined_at):
    returns = f'{{"a": sum(x), "b": float("nan") if mask == {undefined_at} else 1.0 * mask}}'
    report = (
        sm.Study.from_file(write_study(tmp_path, n=3, returns=returns)).run(workers=0).to_dict()
    )
    assert (report["simulations"], report["failed"]) == (8, 0)
    assert report["outputs"]["a"]["status"] == "exact" and values(report, "a") == [1, 1, 1]
    assert report["outputs"]["b"]["status"] == "partial" and values(report, "b") == [None] * 3


@pytest.mark.parametrize(
    ("odd", "culprit"),
    [('{"a": 1}', "no output 'b'"), ('{"a": 1, "b": [1, 2, 3]}', r"shape \(3,\)")],
)
def test_mismatched_outputs_name_the_coalition_and_lose_nothing(tmp_path, odd, culprit):
    study = write_study(tmp_path, returns=f'{odd} if mask == 6 else {{"b": [mask, 0], "a": mask}}')
    with pytest.raises(sm.InputError, match=rf"x1\+x2 .*{culprit}"):
        sm.Study.from_file(study).run(tmp_path / "s.zarr", workers=0)
    new = 16 - len(calls(tmp_path))
    result = sm.Study.from_file(study).run(tmp_path / "s.zarr", workers=0)
    assert (result.simulations, result.failed) == (15, 1)
    assert_ran(calls(tmp_path), range(16), most_reruns(new))


def test_a_timeout_works_in_process(tmp_path):
    study = write_study(tmp_path, body="while mask == 3: pass", simulator="timeout = 0.5")
    before = os.getcwd()  # noqa: PTH109
    result = sm.Study.from_file(study).run(workers=0)
    assert (result.simulations, result.failed) == (15, 1)
    assert os.getcwd() == before  # noqa: PTH109
