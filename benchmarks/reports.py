"""Reporting an unchanged store of 300 groups, each time in a new process.

python benchmarks/reports.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from accuracy.speed import smooth_game
from accuracy.studies import study_of
from budgeted import print_row

N_GROUPS, BUDGET, REPEATS = 300, 2400, 3


def seconds(arguments):
    """Wall time and CPU time."""
    before = np.array([time.perf_counter(), sum(os.times()[2:4])])
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return np.array([time.perf_counter(), sum(os.times()[2:4])]) - before


def cell(times):
    return "{:.2f} ({:.2f})".format(*times)


def main():
    game = smooth_game(N_GROUPS)
    study = study_of(lambda members: game(members)[:, 0], N_GROUPS)
    with tempfile.TemporaryDirectory() as folder:
        store = str(Path(folder, "study.zarr"))
        study.run(store, workers=0, budget=BUDGET)
        ways = {
            "Command": ["-m", "shapmill", "report", store],
            "Python": ["-c", f"import shapmill; shapmill.report({store!r}).to_dict()"],
            "Imports alone": ["-c", "from shapmill import report"],
        }
        print("Seconds: wall time (CPU time)")
        print_row("Report", "Time")
        print_row("---", "---")
        print_row("The first, by command", cell(seconds(ways["Command"])))
        for name, arguments in ways.items():
            print_row(name, cell(np.median([seconds(arguments) for _ in range(REPEATS)], axis=0)))


if __name__ == "__main__":
    main()
