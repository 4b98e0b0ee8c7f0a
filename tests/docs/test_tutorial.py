"""docs/tutorial.md, run as a reader would run it."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

import shapmill
from support.studies import wait_until

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e-?\d+)?")


def stored(folder):
    with suppress(shapmill.InputError):  # the run has yet to create its store
        return shapmill.report(folder / "study.zarr").simulations
    return 0


def type_in(command, folder, interrupt):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with subprocess.Popen(
        ["sh", "-c", f"exec {command}"],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        if interrupt:
            wait_until(lambda: stored(folder) or process.poll() is not None, seconds=200)
            process.send_signal(signal.SIGINT)
        printed = process.communicate()[0]
    assert process.returncode == (130 if interrupt else 0), printed
    return printed


def wording(line):
    return NUMBER.sub("0", line).replace("simulations", "simulation").replace(" ms", " s").split()


def assert_printed(shown, printed):
    """In order, and to the digits shown. Counts and times of simulations differ between runs."""
    remaining = iter(printed.splitlines())
    for line in filter(None, shown):
        found = next((each for each in remaining if wording(each) == wording(line)), None)
        assert found, f"{line!r} is missing from:\n{printed}"
        if "simulation" not in line:
            for expected, actual in zip(NUMBER.findall(line), NUMBER.findall(found), strict=True):
                last_digit = 10.0 ** -len(expected.partition(".")[2])
                assert float(actual) == pytest.approx(float(expected), abs=1.5 * last_digit)


@pytest.mark.skipif(not find_spec("sequence_jacobian"), reason="sequence-jacobian is not installed")
def test_the_tutorial_prints_what_it_shows(tmp_path):
    for language, text in BLOCK.findall(PAGE.read_text(encoding="utf-8")):
        if language != "console":
            (tmp_path / text.splitlines()[0].removeprefix("# ")).write_text(text)
            continue
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            printed = type_in(command, tmp_path, interrupt="^C" in shown)
            assert_printed([line for line in shown if line != "^C"], printed)

    assert stored(tmp_path) == 16
    table = (tmp_path / "table.tex").read_text()
    assert re.search(r"Earnings risk & \$-1\.09\d\$", table)
    assert "Gini" not in table
    assert (tmp_path / "waterfall.png").read_bytes().startswith(b"\x89PNG")
