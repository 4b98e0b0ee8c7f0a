"""Messages reach stderr once, whatever else the process does with logging."""

import subprocess
import sys

import pytest

SCRIPT = """
import logging, logging.config, sys, shapmill
{before}
def simulate(p):
    {inside}
    return p["a"]
shapmill.Study(simulate, {{"a": 0}}, {{"a": 1}}).run("s.zarr", workers=0)
from shapmill.core.messages import warn
warn("100% lost")
"""
START, TROUBLE = "Starting, with at most 2 to run.\n", "100% lost\n"


def said(folder, before, inside="pass"):
    command = [sys.executable, "-c", SCRIPT.format(before=before, inside=inside)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return done.stderr, done.stdout


def test_other_settings_of_logging_change_nothing(tmp_path):
    inside = "logging.disable(); logging.config.dictConfig({'version': 1})"
    assert said(tmp_path, "logging.basicConfig(level='INFO')", inside) == (START + TROUBLE, "")


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("setLevel('WARNING')", (TROUBLE, "")),
        ("addHandler(logging.StreamHandler(sys.stdout))", (START + TROUBLE,) * 2),
    ],
)
def test_the_logger_can_be_quietened_or_tapped(tmp_path, setting, expected):
    assert said(tmp_path, f"logging.getLogger('shapmill').{setting}") == expected
