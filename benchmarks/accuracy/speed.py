"""CPU seconds and peak memory of planning and estimating, each in a process of its own.

python benchmarks/accuracy/speed.py
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from cases import chosen, full_table, record, rounded
from studies import names, timed_run

import shapmill


def smooth_game(n_groups, n_columns=1):
    """A time path that passes from one nonlinear index of the groups to another."""
    rng = np.random.default_rng(0)
    weights = rng.normal(0.5, 1, (n_groups, 3)) * rng.lognormal(0, 0.7, (n_groups, 1))
    weights *= 2 / np.abs(weights).sum(axis=0)
    date = np.linspace(0.2, 0.8, n_columns)

    def play(members):
        first, second, third = (members @ weights).T[:, :, None]
        return np.exp(first * (1 - date)) * np.tanh(second + date) + date * np.abs(third - 0.3)

    return play


def planned(play, n_groups, budget):
    output = timed_run(play, n_groups, budget=budget)
    return {key: output[key] for key in ("planning", "estimating")}


def listed(n_groups, known):
    """An exact study after its first coalitions, which are the smallest and the largest."""
    levels = full_table(smooth_game(n_groups), n_groups)[:, 0]
    sizes = np.bitwise_count(np.arange(len(levels))).astype(int)
    levels[np.argsort(-np.abs(2 * sizes - n_groups), kind="stable")[known:]] = np.nan
    decompose, started = shapmill.decompose, time.process_time()
    decompose(levels, names(n_groups)).to_dict()
    return {"estimating": time.process_time() - started}


JOBS = {
    "16 groups, 512": lambda: planned(chosen(["emissions"])[0].play, 16, 512),
    "16 groups, 512, a path's first point": lambda: planned(smooth_game(16), 16, 512),
    "16 groups, 512, a path of 1,000": lambda: planned(smooth_game(16, 1000), 16, 512),
    "100 groups, 10,000": lambda: planned(smooth_game(100), 100, 10_000),
    "100 groups, 40,000": lambda: planned(smooth_game(100), 100, 40_000),
    "500 groups, 4,000": lambda: planned(smooth_game(500), 500, 4000),
    "exact study of 20 groups, after 50,000": lambda: listed(20, 50_000),
    "exact study of 20 groups, 10 short": lambda: listed(20, 2**20 - 10),
}


def measured(name):
    seconds = JOBS[name]()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {key: rounded(number) for key, number in (seconds | {"MiB": megabytes}).items()}


def main():
    results = {}
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name, result in zip(JOBS, pool.map(measured, JOBS), strict=True):
            results[name] = result
            print(name, result, flush=True)
    record("speed", results)


if __name__ == "__main__":
    main()
