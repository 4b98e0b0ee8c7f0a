"""Measure the default estimator, and record the results for `summarise.py`.

python benchmarks/accuracy/measure.py budgets|tolerance|cluster [CASE ...] [--seeds N]
"""

import argparse

import numpy as np
from cases import PER_GROUP, SEEDS, chosen, record, recorded, rounded, scores
from studies import run, study_of, timed_run, values_and_intervals

TOLERANCES = (0.03, 0.01, 0.003, 0.001)


def summary(case, outputs, *averaged):
    means = {key: rounded(np.mean([output[key] for output in outputs])) for key in averaged}
    return scores(case.truth, *values_and_intervals(outputs, case.n_groups)) | means


def budgets(case, seeds):
    n = case.n_groups
    for per_group in PER_GROUP:
        outputs = [timed_run(case.play, n, budget=per_group * n, seed=seed) for seed in seeds]
        yield per_group, summary(case, outputs, "planning", "estimating")


def tolerance(case, seeds):
    """Only runs that stop within the largest budget count."""
    study, budget = study_of(case.play, case.n_groups), max(PER_GROUP) * case.n_groups
    for limit in TOLERANCES:
        outputs = {seed: run(study, budget=budget, tolerance=limit, seed=seed) for seed in seeds}
        seeds = [seed for seed in seeds if is_within(outputs[seed], case.n_groups, limit)]
        if seeds:
            yield limit, summary(case, [outputs[seed] for seed in seeds], "simulations")


def is_within(output, n_groups, limit):
    values, intervals = values_and_intervals([output], n_groups)
    return np.diff(intervals).max() / 2 <= limit * np.abs(values).sum()


def cluster(case, seeds):
    from cluster import on_cluster

    per_group = max(PER_GROUP)
    runs = [on_cluster(case.play, case.n_groups, per_group * case.n_groups, seed) for seed in seeds]
    busy, busy_to_end = np.mean([shares for _, shares in runs], axis=0)
    shares = {"busy": rounded(busy), "busy_to_end": rounded(busy_to_end)}
    yield per_group, summary(case, [output for output, _ in runs]) | shares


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
