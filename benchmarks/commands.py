"""What shapmill adds to each call of a command. Run: python benchmarks/commands.py"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import shapmill

CALLS = 512
PROGRAM = 'echo 1 > "$2"'
FOLDERS = {
    "the script alone": [],
    "100 files of 10 kB": [10_000] * 100,
    "1,000 files of 10 kB": [10_000] * 1000,
    "a data file of 100 MB": [10**8],
    "a data file of 10 GB": [10**10],
}


def write_folder(folder: Path, sizes: list[int]) -> None:
    (folder / "model.sh").write_text(PROGRAM)
    for number, size in enumerate(sizes):
        with (folder / f"data{number}.bin").open("wb") as file:
            file.truncate(size)


def write_study(folder: Path, calls: int) -> Path:
    names = [f"x{i}" for i in range(calls.bit_length() - 1)]
    baseline, changed = ("".join(f"{name} = {value}\n" for name in names) for value in (0, 1))
    (folder / "study.toml").write_text(
        '[simulator]\ncommand = ["sh", "model.sh", "{params}", "{outputs}"]\n'
        f"[baseline]\n{baseline}[counterfactual]\n{changed}"
    )
    return folder / "study.toml"


def clocks() -> np.ndarray:
    """Wall time, and the CPU time of this process and all that it has waited for."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def bare_call_seconds(folder: Path) -> np.ndarray:
    start = clocks()
    for _ in range(CALLS):
        subprocess.run(["sh", "model.sh", "in", "out"], cwd=folder, check=True)
        (folder / "out").unlink()
    return (clocks() - start) / CALLS


def study_seconds(folder: Path, calls: int, workers: int) -> np.ndarray:
    study = shapmill.Study.from_file(write_study(folder, calls))
    with tempfile.TemporaryDirectory() as stores:
        start = clocks()
        result = study.run(Path(stores, "study.zarr"), workers=workers)
        seconds = clocks() - start
    assert (result.simulations, result.failed) == (calls, 0)
    return seconds


def cell(seconds: np.ndarray) -> str:
    return "{:.1f} ({:.1f})".format(*1000 * seconds)


def main() -> None:
    print("Milliseconds a call: wall time (CPU time)")
    print("| Study's folder | Bare call | Overhead, in process | Overhead, one worker |")
    print("|---|--:|--:|--:|")
    for title, sizes in FOLDERS.items():
        with tempfile.TemporaryDirectory() as parent:
            folder = Path(parent, "study")
            folder.mkdir()
            write_folder(folder, sizes)
            bare = bare_call_seconds(folder)
            cells = [title, cell(bare)]
            for workers in (0, 1):
                start_up = np.min([study_seconds(folder, 2, workers) for _ in range(2)], axis=0)
                each = (study_seconds(folder, CALLS, workers) - start_up) / (CALLS - 2)
                cells.append(cell(each - bare))
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
