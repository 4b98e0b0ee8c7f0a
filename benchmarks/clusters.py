"""How busy job-launched workers are kept, and how many of them one driver can feed.

python benchmarks/clusters.py busy
python benchmarks/clusters.py crowd [--workers 1000] [--seconds 1]
"""

import argparse
import asyncio
import os
import pickle
import re
import resource
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil

MODEL = """
import random, threading, time

def simulate(params):
    start = time.time()
    time.sleep({seconds})
    with open({log!r}, "a") as log:
        log.write(f"{{threading.get_native_id()}} {{start}} {{time.time()}}\\n")
    return sum(params.values())
"""
MIXED_SECONDS = "random.Random(str(params)).choice([0.2, 0.5, 1, 2, 5])"
# A crowd shares two processes, which could not also watch the clock for each of its workers.
QUIET_WORKERS = [
    "export DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL=1h DASK_DISTRIBUTED__ADMIN__TICK__CYCLE=1h",
    "export DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL=1h",
    "export DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False",
]


def start_driver(folder, groups, seconds, cluster):
    (folder / "calls").touch()
    (folder / "model.py").write_text(MODEL.format(seconds=seconds, log=str(folder / "calls")))
    baseline, changed = ("".join(f"x{i} = {value}\n" for i in range(groups)) for value in (0, 1))
    (folder / "study.toml").write_text(
        f'[simulator]\nfunction = "model.py:simulate"\n[baseline]\n{baseline}'
        f'[counterfactual]\n{changed}[cluster]\nkind = "local"\nlog_directory = "logs"\n{cluster}'
    )
    command = [sys.executable, "-m", "shapmill", "run", folder / "study.toml"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def joining_times(folder):
    logs = "".join(log.read_text() for log in folder.glob("logs/*"))
    stamps = re.findall(r"^(\S+ \S+) .*Registered to", logs, re.MULTILINE)
    return np.array([datetime.fromisoformat(stamp).timestamp() for stamp in stamps])


def busy(folder, _):
    """Each worker counts from when it joins until the whole run's last simulation ends."""
    late = 'job_script_prologue = ["sleep $((RANDOM % 40))"]'
    assert start_driver(folder, 10, MIXED_SECONDS, f"jobs = 16\n{late}").wait() == 0
    workers, starts, ends = np.loadtxt(folder / "calls").T
    joined = joining_times(folder)
    print(f"{len(starts):,} simulations on {len(joined)} workers in {np.ptp(ends):.0f} s")
    print(f"The last worker joined {np.ptp(joined):.0f} s after the first")
    firsts = np.array([starts[workers == worker].min() for worker in np.unique(workers)])
    lasts = np.array([ends[workers == worker].max() for worker in np.unique(workers)])
    shares = {
        "Busy": (ends - starts).sum(),
        "Loading the simulator": firsts.sum() - joined.sum(),
        "Between simulations": (lasts - firsts).sum() - (ends - starts).sum(),
        "Waiting for the last ones to end": (ends.max() - lasts).sum(),
    }
    for name, seconds in shares.items():
        print(f"{name}: {seconds / sum(shares.values()):.1%}")


def crowd(folder, options):
    """The driver's processor time over a stretch in which every worker has joined."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    prologue = [*QUIET_WORKERS, f"export CROWD={options.workers // 2}"]
    cluster = (
        f"jobs = 2\njob_script_prologue = {prologue!r}\n"
        f"worker_extra_args = {['--preload', str(Path(__file__).resolve())]!r}"
    )
    seconds = f"{options.seconds} * random.uniform(0.5, 1.5)"
    driver = start_driver(folder, 20, seconds, cluster)
    try:
        while len(joining_times(folder)) < options.workers and driver.poll() is None:
            time.sleep(2)
        time.sleep(10 + options.seconds)
        process = psutil.Process(driver.pid)
        begin, spent = time.time(), -sum(process.cpu_times()[:2])
        time.sleep(max(75, 1.5 * options.seconds))  # longer than a batch
        end, spent = time.time(), spent + sum(process.cpu_times()[:2])
        memory = process.memory_info().rss
        time.sleep(1.5 * options.seconds)
    finally:
        driver.terminate()
        driver.wait()
    _, starts, ends = np.loadtxt(folder / "calls").T
    results, load = np.sum((begin < ends) & (ends < end)), spent / (end - begin)
    worked = (ends.clip(begin, end) - starts.clip(begin, end)).sum()
    print(f"{options.workers:,} workers, {options.seconds:g} s a simulation")
    print(f"{results / (end - begin):,.0f} results a second")
    print(f"Busy: {worked / options.workers / (end - begin):.1%}")
    print(f"Driver: {load:.0%} of a core, {1000 * spent / results:.2f} ms a result")
    print(f"Driver's memory: {memory / 1e6:,.0f} MB")
    print(f"A whole core would feed {options.seconds * results / spent:,.0f} workers")


def dask_setup(first):
    """In a job of `crowd`: start more Dask workers, each with its own TLS connections.

    A thousand simulator processes would not fit in memory, so these call the model in a thread.
    The driver cannot tell: it gets the same messages.
    """
    from distributed import Worker, get_worker

    from shapmill.execution.batch import Update
    from shapmill.execution.dask import task
    from shapmill.execution.runner import Results, stretches
    from shapmill.simulators.caller import Caller

    callers = []

    def run_batch(run_id, shipment, tasks, seconds):
        if not callers:
            callers.append(Caller(pickle.loads(shipment.packed_job)))
        worker, deadline = get_worker(), time.monotonic() + seconds
        for count, outcome in enumerate(callers[0].outcomes(tasks), start=1):
            is_last = count == len(tasks) or time.monotonic() > deadline
            update = Update(
                Results(stretches([outcome])), count if is_last else len(tasks), is_last
            )
            worker.log_event(run_id, [worker.get_current_task(), pickle.dumps(update)])
            if is_last:
                return

    async def start_others():
        for _ in range(int(os.environ["CROWD"]) - 1):
            await Worker(
                first.scheduler.address,
                security=first.security,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                nthreads=1,
                memory_limit=0,
            )
            await asyncio.sleep(0)

    task.run_batch = run_batch
    first.loop.add_callback(start_others)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["busy", "crowd"])
    parser.add_argument("--workers", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        {"busy": busy, "crowd": crowd}[options.what](Path(temporary), options)
