"""CPU seconds and peak memory of planning and estimating, each in a process of its own.

python benchmarks/accuracy/speed.py
"""

import multiprocessing
import resource

import numpy as np
from cases import chosen, record, rounded
from studies import Table, serial


def smooth_game(n_groups, n_columns=1):
    """A time path that passes from one nonlinear index of the groups to another."""
    rng = np.random.default_rng(0)
    weights = rng.normal(0.5, 1, (n_groups, 3)) * rng.lognormal(0, 0.7, (n_groups, 1))
    weights *= 2 / np.abs(weights).sum(axis=0)
    time = np.linspace(0.2, 0.8, n_columns)

    def play(members):
        first, second, third = (members @ weights).T[:, :, None]
        return np.exp(first * (1 - time)) * np.tanh(second + time) + time * np.abs(third - 0.3)

    return play


def planned(play, n_groups, budget):
    table = serial(play, n_groups, budget, seed=0)
    return {"planning": table.planning[-1], "estimating": table.estimate()[1]}


def listed(n_groups, keep):
    """The rows of an exact study, smallest and largest coalitions first, that `keep` selects."""
    members = (np.arange(1 << n_groups)[:, None] >> np.arange(n_groups) & 1).astype(bool)
    members = members[np.argsort(-np.abs(2 * members.sum(axis=1) - n_groups), kind="stable")[keep]]
    return {"estimating": Table(members, smooth_game(n_groups)(members), None).estimate()[1]}


JOBS = {
    "16 groups, 512": lambda: planned(chosen(["emissions"])[0].play, 16, 512),
    "16 groups, 512, a path's first point": lambda: planned(smooth_game(16), 16, 512),
    "16 groups, 512, a path of 1,000": lambda: planned(smooth_game(16, 1000), 16, 512),
    "100 groups, 10,000": lambda: planned(smooth_game(100), 100, 10_000),
    "100 groups, 40,000": lambda: planned(smooth_game(100), 100, 40_000),
    "500 groups, 4,000": lambda: planned(smooth_game(500), 500, 4000),
    "exact study of 20 groups, after 50,000": lambda: listed(20, slice(50_000)),
    "exact study of 20 groups, 10 short": lambda: listed(20, slice(-10)),
}


def measured(name):
    seconds = JOBS[name]()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {key: rounded(number) for key, number in (seconds | {"MiB": megabytes}).items()}


def main():
    results = {}
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, result in zip(JOBS, pool.imap(measured, JOBS), strict=True):
            results[name] = result
            print(name, result, flush=True)
    record("speed", results)


if __name__ == "__main__":
    main()
