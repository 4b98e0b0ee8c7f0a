"""What shapmill adds to each call of a command. Run: python benchmarks/commands.py"""

import subprocess
import tempfile
import time
from pathlib import Path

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


def bare_call_seconds(folder: Path) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        subprocess.run(["sh", "model.sh", "in", "out"], cwd=folder, check=True)
        (folder / "out").unlink()
    return (time.perf_counter() - start) / CALLS


def study_seconds(folder: Path, calls: int, workers: int) -> float:
    study = shapmill.Study.from_file(write_study(folder, calls))
    with tempfile.TemporaryDirectory() as stores:
        start = time.perf_counter()
        result = study.run(Path(stores, "study.zarr"), workers=workers)
        seconds = time.perf_counter() - start
    assert (result.simulations, result.failed) == (calls, 0)
    return seconds


def main() -> None:
    print("| Study's folder | Bare call | Overhead, in process | Overhead, one worker | Start-up |")
    print("|---|--:|--:|--:|--:|")
    for title, sizes in FOLDERS.items():
        with tempfile.TemporaryDirectory() as parent:
            folder = Path(parent, "study")
            folder.mkdir()
            write_folder(folder, sizes)
            bare, cells = bare_call_seconds(folder), []
            for workers in (0, 1):
                start_up = min(study_seconds(folder, 2, workers) for _ in range(2))
                each = (study_seconds(folder, CALLS, workers) - start_up) / (CALLS - 2)
                cells.append(f"{1000 * (each - bare):.1f} ms")
        print(f"| {title} | {1000 * bare:.1f} ms | {' | '.join(cells)} | {start_up:.1f} s |")


if __name__ == "__main__":
    main()
