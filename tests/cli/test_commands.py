"""The commands, as a user meets them."""

import csv
import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

import shapmill as sm
from shapmill.api import checking
from support.studies import (
    assert_ran,
    calls,
    most_reruns,
    report_json,
    shapmill,
    start,
    values,
    wait_until,
    write_study,
)


def test_the_roy_example_gives_the_papers_table(tmp_path):
    shapmill("init", "roy", tmp_path / "x")
    assert "Staying premium" in shapmill("run", tmp_path / "x/study.toml").stdout
    report = report_json(tmp_path / "x/study.zarr")
    paper = values(report, next(iter(report["outputs"])))
    assert paper == pytest.approx([182.5, 264.4, 164.2], rel=0.02)


def test_the_misallocation_example_gives_the_papers_table(tmp_path):
    shapmill("init", "misallocation", tmp_path)
    table = csv.DictReader(io.StringIO(shapmill("run", tmp_path, "--format", "csv").stdout))
    paper = [0.0073, -0.0599, 0.1677, -0.0588, 0.0443, 0.2506, -0.0061, 0.1200]
    assert [float(row["value"]) for row in table][:8] == pytest.approx(paper, abs=0.005)


def test_the_globalization_example_gives_bounds_from_a_table(tmp_path):
    shapmill("init", "globalization", tmp_path)
    for _ in range(2):
        shapmill("run", tmp_path / "study.toml")
    outputs = report_json(tmp_path / "study.zarr")["outputs"]
    infeasible = [name for name, output in outputs.items() if output["status"] == "infeasible"]
    assert infeasible == ["Job turnover", "Share of labor, Q sector", "Exchange rate"]
    firing = outputs["Real income"]["groups"]["firing"]
    assert [*firing["bounds"], firing["min_norm"]] == pytest.approx(
        [-0.515, 0.243, -0.015], abs=1e-3
    )
    assert shapmill("next", tmp_path / "study.zarr").stdout.count("iceberg_cost = 2.19") == 2


def test_init_never_overwrites_an_edit(tmp_path):
    shapmill("init", "misallocation", tmp_path)
    (tmp_path / "model.py").write_text("mine")
    assert "overwritten" in shapmill("init", "misallocation", tmp_path, expect=2).stderr
    assert (tmp_path / "model.py").read_text() == "mine"
    assert "Did you mean 'roy'" in shapmill("init", "Roi", tmp_path, expect=2).stderr


def test_check_runs_the_endpoints_and_prices_the_study(tmp_path):
    found = shapmill("check", write_study(tmp_path, n=16, body="time.sleep(0.2)")).stdout
    assert calls(tmp_path) == {0: 2, 2**16 - 1: 1} and not list(tmp_path.glob("*.zarr"))
    hours = float(found.split("65,536 simulations: about ")[1].split()[0])
    assert hours >= 3.6 and "Warning" not in found


@pytest.mark.parametrize(
    "preamble", ["import random", "from random import Random; random = Random(0)"]
)
def test_check_notices_randomness_without_a_seed(tmp_path, preamble):
    study = write_study(tmp_path, preamble=preamble, returns="random.random()")
    assert "random but takes no `seed`" in shapmill("check", study).stdout


def test_check_shows_an_endpoints_own_error(tmp_path):
    study = write_study(tmp_path, body='assert mask < 15, "no equilibrium"')
    assert "no equilibrium" in shapmill("check", study, expect=1).stderr


def test_a_run_does_not_repeat_slow_endpoints_that_were_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(checking, "_SECONDS_WORTH_KEEPING", 0)
    study = sm.Study.from_file(write_study(tmp_path))
    study.check(workers=0)
    assert study.run(workers=0).simulations == 16
    assert_ran(calls(tmp_path), [*range(16), 0], most_reruns(14))


def test_progress_is_a_bar_on_a_terminal_and_plain_lines_in_a_log(tmp_path):
    study = write_study(tmp_path, n=5, body="time.sleep(0.15); assert mask != 1")
    log = shapmill("run", study, "--workers", 1, expect=1).stderr
    assert "/32 simulations, 1 failed, 1 worker, ETA" in log and "\x1b" not in log

    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    run = start("run", study, "--store", tmp_path / "b.zarr", stderr=theirs, env=environment)
    os.close(theirs)
    screen = b""
    with suppress(OSError):  # how Linux ends a terminal's output
        while chunk := os.read(ours, 4096):
            screen += chunk
    run.communicate()
    assert "━" in screen.decode() and "1 failed" in screen.decode() and "ETA" in screen.decode()


def test_watching_a_live_run_shows_bounds_closing(tmp_path):
    body = 'while mask == 6 and not os.path.exists("go"): time.sleep(0.05)'
    study = write_study(tmp_path, body=body, extra='[assume]\nmonotone = "increasing"')
    run = start("run", study)
    wait_until(
        lambda: len(calls(tmp_path)) == 16 and sm.report(tmp_path / "study.zarr").simulations == 15
    )
    watch = start("status", study, "--watch")
    assert any("Lower bound" in line for line in watch.stdout)
    (tmp_path / "go").touch()
    assert "(exact" in watch.stdout.read() and watch.wait() == 0
    run.communicate()


def test_a_table_is_completed_by_hand_through_next_and_import(tmp_path):
    study, store = write_study(tmp_path, n=3), tmp_path / "hand.zarr"
    (tmp_path / "first.csv").write_text("x0;x1;x2;output\n0;0;0;0\n1;1;1;9\n1;0;0;1\n")
    shapmill("import", tmp_path / "first.csv", "--store", store, "--study", study)
    wanted = json.loads(shapmill("next", store, "--format", "json").stdout)
    assert len(wanted) == 5

    rows = (
        f"{w['coalition']},{sum(i * x for i, x in enumerate(w['parameters'].values(), 1))}"
        for w in wanted
    )
    (tmp_path / "rest.csv").write_text("\n".join(["coalition,output", *rows]))
    shapmill("import", tmp_path / "rest.csv", "--store", store)
    assert values(report_json(store)) == pytest.approx([2, 3, 4])
    shapmill("run", study, "--store", store)
    assert not calls(tmp_path)

    (tmp_path / "clash.csv").write_text("coalition,output\nx0,5\n")
    assert "row 2" in shapmill("import", tmp_path / "clash.csv", "--store", store, expect=2).stderr
    shapmill("export", store, tmp_path / "all.xlsx")
    shapmill("import", tmp_path / "all.xlsx", "--store", tmp_path / "copy.zarr")
    assert report_json(tmp_path / "copy.zarr")["outputs"] == report_json(store)["outputs"]


def test_plot_writes_a_picture(tmp_path):
    shapmill("run", write_study(tmp_path), "--workers", 0)
    shapmill("plot", tmp_path / "study.zarr", tmp_path / "figure.png")
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], ["numpy"]),
        (
            ["report", "study.zarr"],
            ["cvxpy", "matplotlib", "pandas", "xarray", "scipy", "distributed"],
        ),
    ],
)
def test_slow_libraries_load_only_when_used(tmp_path, arguments, unwanted):
    sm.Study.from_file(write_study(tmp_path)).run(tmp_path / "study.zarr", workers=0)
    command = [sys.executable, "-X", "importtime", "-m", "shapmill", *arguments]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "shapmill.cli.parser" in loaded and loaded.isdisjoint(unwanted)
