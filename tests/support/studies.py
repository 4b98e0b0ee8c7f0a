"""Small studies on disk, and the command that runs them."""

import json
import subprocess
import sys
import textwrap
import time
from collections import Counter
from pathlib import Path

import psutil

COMMAND = [sys.executable, "-m", "shapmill"]
MODEL = """\
import os, sys, time
from pathlib import Path
{preamble}
def simulate(params{seed}):
    x = [params[f"x{{i}}"] for i in range({n})]
    mask = sum(int(on) << i for i, on in enumerate(x))
    with open(Path(__file__).with_name("calls.log"), "a") as log:
        log.write(f"{{mask}} {{os.getpid()}} {{time.time()}}\\n")
{body}
    return {returns}
"""
INTERACTING = "sum((i + 1) * on for i, on in enumerate(x)) + 3 * x[0] * x[1] * x[-1]"


def interacting_values(n):
    """The Shapley values of INTERACTING, for three groups or more."""
    return [i + 1 + (i in (0, 1, n - 1)) for i in range(n)]


def write_study(folder, n=4, body="", returns=INTERACTING, simulator="", extra="", preamble=""):
    """Groups x0, x1, ... go from 0 to 1. `body` and `returns` may use `x`, `mask` and `seed`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.py").write_text(
        MODEL.format(
            n=n,
            preamble=preamble,
            seed=", seed" if "seed" in body + returns else "",
            body=textwrap.indent(textwrap.dedent(body), "    "),
            returns=returns,
        )
    )
    baseline, changed = ("".join(f"x{i} = {value}\n" for i in range(n)) for value in (0, 1))
    study = folder / "study.toml"
    study.write_text(
        f'[simulator]\nfunction = "model.py:simulate"\n{simulator}\n'
        f"[baseline]\n{baseline}[counterfactual]\n{changed}{extra}\n"
    )
    return study


def call_log(folder):
    """(mask, pid, time) for each call that `write_study`'s model has begun."""
    log = Path(folder) / "calls.log"
    lines = log.read_text().splitlines() if log.exists() else []
    return [(int(mask), int(pid), float(at)) for mask, pid, at in map(str.split, lines)]


def calls(folder):
    return Counter(mask for mask, _, _ in call_log(folder))


def most_reruns(*runs):
    """What verification may add to runs that each make so many simulations: 5%, from 2 to 16."""
    return sum(min(max(2, n // 20), 16) for n in runs)


def left_of(budget):
    """The simulations that a first run's budget has room for beside its reruns."""
    return budget - 2 - (budget >= 60)


def assert_ran(called, expected, reruns):
    """The calls are those expected, and at most `reruns` repeats of them."""
    called, expected = Counter(called), Counter(expected)
    assert called.keys() == expected.keys() and called >= expected, (called, expected)
    assert (called - expected).total() <= reruns, f"{called - expected} is above {reruns} reruns"


def shapmill(*arguments, expect=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def start(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **options)


def report_json(store, *arguments):
    return json.loads(shapmill("report", store, "--format", "json", *arguments).stdout)


def values(report, output="output"):
    report = report if isinstance(report, dict) else report.to_dict()
    return [group["value"] for group in report["outputs"][output]["groups"].values()]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return found


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
