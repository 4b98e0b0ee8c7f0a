"""Runs a game as a study, through the public API."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import shapmill


def names(n_groups):
    return [f"x{group}" for group in range(n_groups)]


def study_of(play, n_groups, **options):
    """`play` maps rows of booleans to a level, or a row of levels, for each."""
    switches = names(n_groups)

    def simulate(params):
        return play(np.array([[params[name] for name in switches]]))[0]

    ends = dict.fromkeys(switches, False), dict.fromkeys(switches, True)
    return shapmill.Study(simulate, *ends, **options)


def only_output(result):
    found = result.to_dict()
    assert not found["failed"], found["failures"][0]
    (output,) = found["outputs"].values()
    return output | {"simulations": found["simulations"]}


def run(study, **options):
    return only_output(study.run(workers=0, **options))


def timed_run(play, n_groups, **options):
    """The output, with shapmill's CPU seconds before the last simulation and after it."""
    calls = []

    def timed_play(members):
        begun = time.process_time()
        levels = play(members)
        calls.append((begun, time.process_time()))
        return levels

    study = study_of(timed_play, n_groups)
    output = run(study, **options)
    ended, (begins, ends) = time.process_time(), np.transpose(calls)
    return output | {"planning": np.sum(begins[1:] - ends[:-1]), "estimating": ended - ends[-1]}


def imported(folder, rows, n_groups):
    """A new store of rows that hold a 0 or 1 for each group, and then the cells of one output."""
    file, store = Path(folder, "results.csv"), Path(folder, "results.zarr")
    cells = len(rows[0]) - n_groups
    groups = ",".join(names(n_groups))
    outputs = ",".join(f"y[{cell}]" for cell in range(cells)) if cells > 1 else "y"
    np.savetxt(file, rows, "%.17g", ",", header=f"{groups},{outputs}", comments="")
    arguments = ["import", file, "--store", store, "--groups", groups]
    subprocess.run([sys.executable, "-m", "shapmill", *arguments], check=True, capture_output=True)
    return store


def values_and_intervals(outputs, n_groups):
    """A row for each output of `to_dict()`. An exact value is its own interval."""
    rows = [[output["groups"][name] for name in names(n_groups)] for output in outputs]
    values = [[group["value"] for group in row] for row in rows]
    intervals = [[group["interval"] or [group["value"]] * 2 for group in row] for row in rows]
    return np.array(values, float), np.array(intervals, float)
