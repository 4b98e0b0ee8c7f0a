"""Each entry point at a usual size and at ten times that: python benchmarks/scaling.py [CASE ...].

Times are CPU seconds in this process, with instant simulators, so they are shapmill's own.
"""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import shapmill
from shapmill.cli.main import main


def smooth(params):
    return float(
        np.exp(np.sin(np.arange(len(params))) @ list(params.values()) / len(params) ** 0.5)
    )


def study(n, simulate=smooth, **options):
    names = [f"x{i}" for i in range(n)]
    changed = None if "scenarios" in options else dict.fromkeys(names, 1)
    return shapmill.Study(simulate, dict.fromkeys(names, 0), changed, **options)


def rows(scale):
    return study(14 if scale == 1 else 17), {}


def rows_with_assumptions(scale):
    return study(
        13 if scale == 1 else 16, lambda p: sum(p.values()), assume={"monotone": "increasing"}
    ), {}


def groups(scale):
    return study(30 * scale), {"budget": 240 * scale}


def budget(scale):
    return study(30), {"budget": 1000 * scale}


def outputs(scale):
    return study(8, lambda p: {f"y{k}": smooth(p) + k for k in range(100 * scale)}), {}


def replicates(scale):
    return study(6, lambda p, seed: smooth(p) * (1 + seed / 2**33), replicates=100 * scale), {}


def parameter_draws(scale):
    return study(6, draws={"counterfactual": {"x0": np.linspace(0.5, 1.5, 100 * scale)}}), {}


def scenarios(scale):
    sets = {f"s{k}": {f"x{i}": k + 1 for i in range(8)} for k in range(3 * scale)}
    return study(8, scenarios=sets, compare="consecutive"), {}


def nests(scale):
    inner = 4 if scale == 1 else 8
    tree = {
        f"G{g}": {f"x{i}": [f"x{i}"] for i in range(g * inner, (g + 1) * inner)} for g in range(6)
    }
    return study(6 * inner, groups=tree), {}


def failures(scale):
    return study(12 if scale == 1 else 15, lambda p: smooth(p) / (1 - p["x1"] * (1 - p["x2"]))), {}


def timings(case, scale, folder):
    subject, options = case(scale)
    store, table = str(folder / "a.zarr"), str(folder / "a.csv")
    steps = {
        "run": lambda: subject.run(store, workers=0, **options),
        "resume": lambda: subject.run(store, workers=0, **options),
        "reuse": lambda: subject.run(folder / "b.zarr", workers=0, reuse=store, **options),
        "report": lambda: main(["report", store]),
        "json": lambda: main(["report", store, "--format", "json"]),
        "html": lambda: main(["report", store, "--format", "html"]),
        "plot": lambda: main(["plot", store, str(folder / "a.png")]),
        "xarray": lambda: shapmill.report(store).to_xarray(),
        "status": lambda: main(["status", store]),
        "next": lambda: main(["next", store]),
        "export": lambda: main(["export", store, table]),
        "import": lambda: main(["import", table, "--store", store]),
    }
    for name, step in steps.items():
        start = time.process_time()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            outcome = step()
        refused = isinstance(outcome, int) and outcome > 0
        yield name, "refused" if refused else f"{time.process_time() - start:.1f}"


CASES = [rows, rows_with_assumptions, groups, budget, outputs, replicates, parameter_draws]
CASES += [scenarios, nests, failures]

if __name__ == "__main__":
    for case in (case for case in CASES if case.__name__ in sys.argv[1:] or not sys.argv[1:]):
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as scratch:
                found = dict(timings(case, scale, Path(scratch)))
                count = shapmill.report(Path(scratch, "a.zarr")).simulations
            times = ", ".join(f"{name} {seconds}" for name, seconds in found.items())
            print(f"{case.__name__} x{scale} ({count:,} simulations): {times}", flush=True)
