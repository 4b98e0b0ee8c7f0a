"""Measure the default estimator, and record the results for `summarise.py`.

python benchmarks/accuracy/measure.py budgets|tolerance|cluster [CASE ...] [--seeds N]
"""

import argparse

import numpy as np
from cases import PER_GROUP, SEEDS, chosen, record, recorded, root_mean_square, rounded
from studies import on_cluster, serial

from shapmill.estimators.gaussian_process.stopping import next_checkpoint, within_tolerance

TOLERANCES = (0.03, 0.01, 0.003, 0.001)


def scores(case, estimates):
    values = np.array([found.value[:, 0] for found in estimates])
    half_widths = np.array([found.half_width[:, 0] for found in estimates])
    return {
        "error": rounded(root_mean_square([case.error(value) for value in values])),
        "coverage": rounded(np.mean(np.abs(values - case.truth) <= half_widths)),
        "width": rounded(np.median(half_widths) / root_mean_square(values - case.truth)),
        "runs": len(estimates),
    }


def longest_run(case, seed):
    return serial(case.play, case.n_groups, max(PER_GROUP) * case.n_groups, seed)


def budgets(case, seeds):
    tables = [longest_run(case, seed) for seed in seeds]
    for per_group in PER_GROUP:
        rows = per_group * case.n_groups
        estimates, seconds = zip(*(table.estimate(rows) for table in tables), strict=True)
        times = {
            "planning": rounded(np.mean([table.planning[rows - 1] for table in tables])),
            "estimating": rounded(np.mean(seconds)),
        }
        yield per_group, scores(case, estimates) | times


def tolerance(case, seeds):
    """Only runs that stop within the largest budget count."""
    stops = {limit: [] for limit in TOLERANCES}
    for seed in seeds:
        table, waiting, rows = longest_run(case, seed), list(TOLERANCES), 0
        while waiting and (rows := next_checkpoint(case.n_groups, rows)) <= len(table.members):
            found, _ = table.estimate(rows)
            while waiting and within_tolerance(found, waiting[0]):
                stops[waiting.pop(0)].append((rows, found))
    for limit, stopped in stops.items():
        if stopped:
            rows, estimates = zip(*stopped, strict=True)
            yield limit, scores(case, estimates) | {"simulations": rounded(np.mean(rows))}


def cluster(case, seeds):
    per_group = max(PER_GROUP)
    runs = [on_cluster(case.play, case.n_groups, per_group * case.n_groups, seed) for seed in seeds]
    busy, busy_to_end = np.mean([shares for _, shares in runs], axis=0)
    shares = {"busy": rounded(busy), "busy_to_end": rounded(busy_to_end)}
    yield per_group, scores(case, [table.estimate()[0] for table, _ in runs]) | shares


def main():
    experiments = {one.__name__: one for one in (budgets, tolerance, cluster)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--seeds", type=int, default=len(SEEDS))
    asked = parser.parse_args()
    for case in chosen(asked.cases):
        for setting, cell in experiments[asked.experiment](case, range(asked.seeds)):
            print(case.name, setting, cell, flush=True)
            record(asked.experiment, recorded(asked.experiment) | {f"{case.name} {setting}": cell})


if __name__ == "__main__":
    main()
