"""What workers on this machine leave behind, and show while they start."""

import os

from support.studies import (
    assert_ran,
    calls,
    is_running,
    most_reruns,
    shapmill,
    start,
    wait_until,
    write_study,
)


def test_neither_a_daemon_nor_a_scratch_folder_outlives_the_run(tmp_path):
    body = "os.system(f'setsid sleep 100 & echo $! >>daemons')\nif mask == 1: os._exit(3)"
    (temporary := tmp_path / "temporary").mkdir()
    study = write_study(tmp_path, n=2, body=body)
    shapmill("run", study, "--workers", 1, expect=1, env=os.environ | {"TMPDIR": str(temporary)})
    daemons = list(map(int, (tmp_path / "daemons").read_text().split()))
    assert len(daemons) == calls(tmp_path).total()
    assert_ran(calls(tmp_path), range(4), most_reruns(4))
    wait_until(lambda: not any(map(is_running, daemons)), seconds=10)
    assert not list(temporary.rglob("worker-*"))


def test_a_slow_import_is_shown_as_such(tmp_path):
    driver = start("run", write_study(tmp_path, preamble="time.sleep(100)"), "--workers", 1)
    try:
        assert any("loading the simulator" in line for line in driver.stderr)
    finally:
        driver.kill()
