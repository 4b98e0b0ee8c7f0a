"""Error, convergence rate and coverage of the named sampling methods, on the reference games.

python benchmarks/sampling.py [--seeds 200]
"""

import argparse
import time
from functools import cache

import numpy as np

from shapmill.core.masks import members_from_ints
from shapmill.estimators.sampling.importance import WeightedPositions
from shapmill.estimators.sampling.methods import METHODS, Method
from shapmill_simulators.games.catalogue import random_games

N_GROUPS = 20
GAMES = random_games(N_GROUPS)
TRUTH = np.column_stack([game.shapley_values() for game in GAMES.values()])
BUDGETS = [N_GROUPS * per_group for per_group in (8, 32, 128, 512)]


class EvenPositions(WeightedPositions):
    """The importance scheme with a flat proposal, to show what the weights themselves add."""

    @property
    def proposal(self):
        return np.pad(np.full(self.n_groups - 2, 1 / (self.n_groups - 2)), 1)


COMPARED = METHODS | {"(the same, flat proposal)": Method("flat", "", EvenPositions, True)}


def run(method, games, n_groups, budget, seed):
    """Each game is one output of the same study."""
    members = members_from_ints(method.design(n_groups, seed).ask(budget), n_groups)
    levels = np.column_stack([game.levels(members) for game in games.values()])
    return method.estimate(members, levels[None], seed)


@cache
def estimates(name, budget, seeds):
    return [run(COMPARED[name], GAMES, N_GROUPS, budget, seed) for seed in range(seeds)]


def errors(found):
    return np.array([estimate.value for estimate in found]) - TRUTH


def relative_error(found):
    """L2 over groups, root mean square over seeds, for each game."""
    return np.sqrt((errors(found) ** 2).sum(axis=1).mean(axis=0) / (TRUTH**2).sum(axis=0))


def affordable(name):
    return [budget for budget in BUDGETS if budget >= COMPARED[name].least_budget(N_GROUPS)]


def table(title, header, rows):
    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")


def gains(seeds):
    for budget in (BUDGETS[1], BUDGETS[-1]):
        plain = relative_error(estimates("permutation-plain", budget, seeds))
        for name in COMPARED:
            if budget in affordable(name):
                error = relative_error(estimates(name, budget, seeds))
                cells = [
                    f"{e:.3f} ({(p / e) ** 2:.1f}x)" for e, p in zip(error, plain, strict=True)
                ]
                yield [budget, name, *cells]


def rates(seeds):
    for name in ("permutation-plain", "kernel-plain"):
        runs = [estimates(name, budget, seeds) for budget in BUDGETS]
        samples = [np.mean([estimate.samples for estimate in found]) for found in runs]
        slopes, _ = np.polyfit(np.log(samples), np.log([*map(relative_error, runs)]), 1)
        yield [name, f"{samples[0]:,.0f} to {samples[-1]:,.0f}", *(f"{s:.2f}" for s in slopes)]


def coverage(seeds):
    for name in METHODS:
        for budget in (METHODS[name].least_budget(N_GROUPS), BUDGETS[-1]):
            found = estimates(name, budget, seeds)
            error = errors(found)
            reach = np.array([estimate.half_width for estimate in found])
            covered = (np.abs(error) <= reach + 1e-12).mean(axis=(0, 1))
            width = np.sqrt((reach**2).mean(axis=(0, 1)) / (error**2).mean(axis=(0, 1)))
            yield [name, budget, *(f"{share:.0%}" for share in covered), f"{np.median(width):.1f}"]


def timings():
    games = {"product": random_games(500)["product"]}
    for name, method in METHODS.items():
        budget = max(16_000, method.least_budget(500))
        start = time.process_time()
        run(method, games, 500, budget, seed=0)
        yield [name, f"{budget:,}", f"{time.process_time() - start:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds = parser.parse_args().seeds
    table("Error, and gain over permutation-plain", ["Budget", "Method", *GAMES], gains(seeds))
    table("Slope of log error on log samples", ["Method", "Samples", *GAMES], rates(seeds))
    table("Coverage", ["Method", "Budget", *GAMES, "Half-width / error"], coverage(seeds))
    table("500 groups", ["Method", "Budget", "CPU seconds"], timings())


if __name__ == "__main__":
    main()
