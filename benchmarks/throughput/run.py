"""Whole-process times and memory: python benchmarks/throughput/run.py [SECTION ...].

The peers need `pip install joblib pipefunc`.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
import xarray

HERE = Path(__file__).resolve().parent
SHAPMILL = [sys.executable, "-m", "shapmill"]


def measure(*command, watch_memory=False):
    """Wall seconds, and the most memory in MB that the process and its descendants held at once."""
    start, peak = time.perf_counter(), [0]
    process = psutil.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )

    def watch():
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak[0] = max(peak[0], sum(member.memory_info().rss for member in family))
            time.sleep(0.02)

    if watch_memory:
        threading.Thread(target=watch, daemon=True).start()
    errors = process.communicate()[1].decode()
    assert process.returncode == 0, errors
    return time.perf_counter() - start, peak[0] / 1e6


def study(scratch, function, n_groups, width=None, replicates=1):
    folder = Path(tempfile.mkdtemp(dir=scratch))
    shutil.copy(HERE / "model.py", folder)
    baseline, changed = ("".join(f"x{i} = {v}\n" for i in range(n_groups)) for v in (0, 1))
    baseline += f"width = {width}\n" if width else ""
    (folder / "study.toml").write_text(
        f'[simulator]\nfunction = "model.py:{function}"\nreplicates = {replicates}\n'
        f"[baseline]\n{baseline}[counterfactual]\n{changed}"
    )
    return folder / "study.toml"


def peers(scratch):
    for n_groups, names in ((14, ["dask_and_zarr"]), (17, ["joblib_memory", "pipefunc_files"])):
        ours = median(
            measure(*SHAPMILL, "run", study(scratch, "instant", n_groups))[0] for _ in range(3)
        )
        yield f"2^{n_groups} instant simulations: {ours:.2f} s"
        for name in names:
            theirs, _ = measure(sys.executable, HERE / "peers.py", name, n_groups, scratch / name)
            yield f"  {name}: {theirs:.1f} s, {theirs / ours:.1f}x as long"


def busy(scratch):
    seconds, _ = measure(*SHAPMILL, "run", study(scratch, "one_second", 8))
    ideal = 256 / len(os.sched_getaffinity(0))
    yield f"256 one-second simulations: {seconds:.1f} s, {seconds / ideal - 1:.1%} over the ideal"


def delay(scratch):
    """From a simulation's last line to the moment that a reader first finds it committed."""
    file = study(scratch, "finishing_time", 9)
    store, seen = file.with_suffix(".zarr"), []
    run = subprocess.Popen([*SHAPMILL, "run", file], stdout=subprocess.DEVNULL)
    while len(seen) < 2**9:
        assert not run.poll()
        with suppress(FileNotFoundError):
            arrays = json.loads((store / "zarr.json").read_bytes())["consolidated_metadata"]
            seen += [time.time()] * (arrays["metadata"]["status"]["shape"][0] - len(seen))
        time.sleep(0.005)
    run.wait()
    records = map(json.loads, xarray.open_zarr(store)["failures"].values)
    finished = {row: float(each["texts"]["finished"]) for each in records for row in each["rows"]}
    delays = [at - finished[row] for row, at in enumerate(seen)]
    yield f"Finished to committed: median {median(delays):.2f} s, longest {max(delays):.2f} s"


def large(scratch):
    file = study(scratch, "instant", 20)
    yield "2^20 instant simulations: {:.1f} s, {:.0f} MB".format(
        *measure(*SHAPMILL, "run", file, watch_memory=True)
    )
    for command in ("report", "status", "run"):
        seconds = median(measure(*SHAPMILL, command, file)[0] for _ in range(3))
        yield f"  then {command}: {seconds:.2f} s"
    python = f"import shapmill; shapmill.report({str(file.with_suffix('.zarr'))!r}).to_dict()"
    yield f"  then shapmill.report: {measure(sys.executable, '-c', python)[0]:.2f} s"


def startup(scratch):
    yield f"--help: {median(measure(*SHAPMILL, '--help')[0] for _ in range(9)):.3f} s"
    for workers in (0, 2):
        runs = (
            measure(*SHAPMILL, "run", study(scratch, "instant", 3), "--workers", workers)
            for _ in range(5)
        )
        yield f"8 instant simulations, --workers {workers}: {median(s for s, _ in runs):.2f} s"


def wide(scratch):
    for width in (10_000, 40_000):
        file = study(scratch, "wide", 12, width)
        yield f"12 groups, {width:,} outputs ({4096 * width * 8 / 1e6:,.0f} MB of values)"
        for command in (["run"], ["report"], ["report", "--format", "csv"]):
            seconds, memory = measure(*SHAPMILL, *command, file, watch_memory=True)
            yield f"  {' '.join(command)}: {seconds:.1f} s, {memory:.0f} MB"
    times = []
    for width in (1, 1000):
        file = study(scratch, "wide", 16, width)
        run, _ = measure(*SHAPMILL, "run", file, "--budget", 512, "--workers", 0)
        times.append((run, measure(*SHAPMILL, "report", file)[0]))
        yield "16 groups, --budget 512, {:,} outputs: run {:.1f} s, report {:.1f} s".format(
            width, *times[-1]
        )
    yield f"  ratios: run {times[1][0] / times[0][0]:.1f}x, report {times[1][1] / times[0][1]:.1f}x"


def blocks(scratch):
    file, assume = study(scratch, "wide", 12, 20_000), scratch / "assume.toml"
    assume.write_text("[assume]\nrange = [0, 100]\n")
    store = file.with_suffix(".zarr")
    yield f"12 groups, 20,000 outputs ({4096 * 20_000 * 8 / 1e6:,.0f} MB of values)"
    for name, command in {
        "run --budget 3000": ["run", file, "--budget", 3000, "--workers", 0],
        "report --assume": ["report", file, "--assume", assume],
        "run": ["run", file, "--workers", 0],
        "report --derive": ["report", file, "--derive", "share=path/sum(path)"],
        "run --reuse": ["run", file, "--store", scratch / "new", "--reuse", store, "--workers", 0],
        "export": ["export", file, scratch / "table.csv"],
    }.items():
        yield "  {}: {:.1f} s, {:.0f} MB".format(
            name, *measure(*SHAPMILL, *command, watch_memory=True)
        )


def fields(scratch):
    """Takes 15 GB of disk."""
    for name in ("zarr_fields_in_turn", "zarr_fields"):
        plain, _ = measure(sys.executable, HERE / "peers.py", name, 8, scratch / "plain")
        shutil.rmtree(scratch / "plain")
        yield f"256 fields of 58 MB, only written, by {name}: {plain:.0f} s"
    for workers in (2, 0):
        file, start = study(scratch, "field", 8), time.time()
        run = measure(*SHAPMILL, "run", file, "--workers", workers, watch_memory=True)
        stored = max(each.stat().st_mtime for each in file.parent.glob("*/values/*")) - start
        yield "  run --workers {}: {:.0f} s, {:.0f} MB".format(workers, *run)
        yield f"    stored after {stored:.0f} s, in {count_files(file.with_suffix('.zarr'))} files"
        yield "  report: {:.0f} s, {:.0f} MB".format(
            *measure(*SHAPMILL, "report", file, watch_memory=True)
        )
        shutil.rmtree(file.parent)


def growth(scratch):
    for name, stages in {"Fresh": [2**18], "Grown": [25, 1000, 2**18]}.items():
        store = scratch / f"{name}.zarr"
        for replicates in stages:
            file = study(scratch, "seeded", 2, replicates=replicates)
            seconds, _ = measure(*SHAPMILL, "run", file, "--store", store)
        yield f"{name} store of 2^20 rows: {count_files(store)} files, last run {seconds:.1f} s"


def count_files(store):
    return sum(path.is_file() for path in store.rglob("*"))


SECTIONS = {
    section.__name__: section
    for section in (startup, peers, busy, delay, large, wide, blocks, fields, growth)
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SECTIONS:
        with tempfile.TemporaryDirectory() as scratch:
            for line in SECTIONS[name](Path(scratch)):
                print(line, flush=True)
