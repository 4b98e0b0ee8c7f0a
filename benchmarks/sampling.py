"""Error, convergence rate and coverage of the named sampling methods, on the reference games.

python benchmarks/sampling.py [--seeds 200]
"""

import argparse
import time
from functools import cache

import numpy as np

from accuracy.cases import full_table
from accuracy.studies import run, study_of, values_and_intervals
from shapmill_simulators.games.catalogue import random_games

N_GROUPS = 20
GAMES = random_games(N_GROUPS)
TRUTH = np.column_stack([game.shapley_values() for game in GAMES.values()])
BUDGETS = [N_GROUPS * per_group for per_group in (8, 32, 128, 512)]
LEAST_BUDGET = {
    "kernel": lambda n: 4 * n + 18,
    "kernel-plain": lambda n: 2 * n + 10,
    "permutation": lambda n: 8 * n - 6,
    "permutation-plain": lambda n: 4 * n - 2,
    "permutation-stratified": lambda n: 2 * n * (n - 1) + 2,
    "permutation-stratified-antithetic": lambda n: 4 * n * (n - 1) + 2,
    "permutation-importance": lambda n: 10 * n + 10,
}


def simulated(study, method, simulations, seed):
    """The budget leaves room for the reruns that verify a study."""
    return run(study, method=method, budget=simulations + 2 + (simulations >= 58), seed=seed)


@cache
def study_of_games():
    """Each game is one cell of the same output."""
    levels = np.column_stack([full_table(game.levels, N_GROUPS) for game in GAMES.values()])
    bits = 1 << np.arange(N_GROUPS)
    return study_of(lambda members: levels[members @ bits], N_GROUPS)


@cache
def estimates(name, budget, seeds):
    """Errors and half-widths, by seed, group and game."""
    outputs = [simulated(study_of_games(), name, budget, seed) for seed in range(seeds)]
    values, intervals = values_and_intervals(outputs, N_GROUPS)
    return values - TRUTH, (intervals[:, :, 1] - intervals[:, :, 0]) / 2


def relative_error(found):
    """L2 over groups, root mean square over seeds, for each game."""
    return np.sqrt((found[0] ** 2).sum(axis=1).mean(axis=0) / (TRUTH**2).sum(axis=0))


def table(title, header, rows):
    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")


def gains(seeds):
    for budget in (BUDGETS[1], BUDGETS[-1]):
        plain = relative_error(estimates("permutation-plain", budget, seeds))
        for name, least in LEAST_BUDGET.items():
            if budget >= least(N_GROUPS):
                error = relative_error(estimates(name, budget, seeds))
                cells = [
                    f"{e:.3f} ({(p / e) ** 2:.1f}x)" for e, p in zip(error, plain, strict=True)
                ]
                yield [budget, name, *cells]


def rates(seeds):
    for name in ("permutation-plain", "kernel-plain"):
        runs = [estimates(name, budget, seeds) for budget in BUDGETS]
        slopes, _ = np.polyfit(np.log(BUDGETS), np.log([*map(relative_error, runs)]), 1)
        yield [name, *(f"{s:.2f}" for s in slopes)]


def coverage(seeds):
    for name, least in LEAST_BUDGET.items():
        for budget in (least(N_GROUPS), BUDGETS[-1]):
            error, reach = estimates(name, budget, seeds)
            covered = (np.abs(error) <= reach + 1e-12).mean(axis=(0, 1))
            width = np.sqrt((reach**2).mean(axis=(0, 1)) / (error**2).mean(axis=(0, 1)))
            yield [name, budget, *(f"{share:.0%}" for share in covered), f"{np.median(width):.1f}"]


def timings(budget=16_000):
    study = study_of(random_games(500)["product"].levels, 500)
    for name, least in LEAST_BUDGET.items():
        if budget >= least(500):
            start = time.process_time()
            simulated(study, name, budget, seed=0)
            yield [name, f"{budget:,}", f"{time.process_time() - start:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds = parser.parse_args().seeds
    table("Error, and gain over permutation-plain", ["Budget", "Method", *GAMES], gains(seeds))
    table("Slope of log error on log budget", ["Method", *GAMES], rates(seeds))
    table("Coverage", ["Method", "Budget", *GAMES, "Half-width / error"], coverage(seeds))
    table("500 groups", ["Method", "Budget", "CPU seconds"], timings())


if __name__ == "__main__":
    main()
