"""What isolation and verification cost honest simulators: python benchmarks/verification/run.py.

The JAX model needs `pip install jax`, and the commands need their languages.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
SHAPMILL = [sys.executable, "-m", "shapmill"]
EXAMPLES = ("roy", "misallocation", "ishigami", "rainfall", "octave", "r", "fortran", "julia")
OWN = {"numba_model": 1, "threaded_blas": 2, "jax_model": 1, "loose_solver": 1}  # with their cores
# Appended to a model, so that every call writes when it began and ended.
TIMED = """

def timed(function):
    import functools, os, time

    @functools.wraps(function)
    def call(*arguments, **options):
        began, result = time.time(), function(*arguments, **options)
        with open(os.environ["CALL_TIMES"], "a") as log:
            print(began, time.time(), file=log)
        return result

    return call

{0} = timed({0})
"""


def studies(scratch):
    for name in EXAMPLES:
        subprocess.run([*SHAPMILL, "init", name, scratch / name], check=True, capture_output=True)
        yield scratch / name
    (folder := scratch / "tutorial").mkdir()
    page = (HERE.parents[1] / "docs/tutorial.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\w+\.(?:py|toml))\n(.*?)```", page, re.DOTALL):
        (folder / name).write_text(text)
    yield folder
    sets = ["".join(f"x{i} = {int(on and i < 6)}\n" for i in range(8)) for on in (0, 1)]
    for function, cores in OWN.items():
        (folder := scratch / function).mkdir()
        shutil.copy(HERE / "honest.py", folder / "model.py")
        (folder / "study.toml").write_text(
            f'[simulator]\nfunction = "model.py:{function}"\ncores = {cores}\n'
            f"[baseline]\n{sets[0]}[counterfactual]\n{sets[1]}"
        )
        yield folder


def measure(folder):
    """A row of the table. One worker, so that the calls follow each other."""
    function = re.search(r'function = "model.py:(\w+)"', (folder / "study.toml").read_text())
    if function:
        with (folder / "model.py").open("a") as model:
            model.write(TIMED.format(function[1]))
    done = subprocess.run(
        [*SHAPMILL, "run", folder, "--workers", "1", "--format", "json"],
        env=os.environ | {"CALL_TIMES": str(log := folder.with_suffix(".times"))},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        return [folder.name, done.stderr.strip().splitlines()[-1]]
    report = json.loads(done.stdout)
    manifest = json.loads((folder / "study.zarr/study/zarr.json").read_text())["attributes"]
    simulations, record = report["simulations"], manifest["verification"]
    reruns, seconds = record["runs"], stored_seconds(folder)
    extra = reruns * seconds / simulations
    if function:  # all the time in calls that were not stored, and the waits between calls
        began, ended = np.loadtxt(log, ndmin=2).T
        extra = ended.max() - began.min() - seconds
    alarm = "yes" if record["isolation"] or record["withdrawn"] or record["unrepeatable"] else "no"
    counts = f"{simulations:,}", f"{seconds:.2f} s", reruns, f"{extra:.2f} s"
    return [folder.name, *counts, f"{extra / seconds:.1%}", alarm]


def stored_seconds(folder):
    import xarray

    return float(xarray.open_zarr(folder / "study.zarr")["seconds"].sum())


if __name__ == "__main__":
    print("| Simulator | Simulations | Their time | Reruns | All other time | Share | Alarm |")
    with tempfile.TemporaryDirectory() as scratch:
        for folder in studies(Path(scratch)):
            if folder.name in sys.argv[1:] or not sys.argv[1:]:
                print("|", " | ".join(map(str, measure(folder))), "|", flush=True)
