"""Measure other packages' estimators. Cells already in results/ are kept; delete to rerun.

Needs Python 3.12, shapiq 1.8, shap, lightgbm and xgboost; ShaplEIG needs torch and botorch too.

    python benchmarks/accuracy/peers.py batch [CASE ...]
    python benchmarks/accuracy/peers.py ShaplEIG [CASE ...]
"""

import argparse
import time
import warnings

import numpy as np
from cases import (
    PER_GROUP,
    SEEDS,
    chosen,
    record,
    recorded,
    root_mean_square,
    rounded,
    standardised,
)
from shapiq import approximator
from threadpoolctl import threadpool_limits

MOST_GROUPS = {"PolySHAP-3": 20}  # beyond this it has many times more terms than simulations


def from_shapiq(name, **options):
    def run(game, n_groups, budget, seed):
        method = getattr(approximator, name)(n=n_groups, random_state=seed, **options)
        found = method.approximate(budget, game)
        return np.array([found[(group,)] for group in range(n_groups)])

    return run


def shap_kernel(game, n_groups, budget, seed):
    import shap

    np.random.seed(seed)
    explainer = shap.KernelExplainer(game, np.zeros((1, n_groups)))
    return explainer.shap_values(np.ones(n_groups), nsamples=budget - 2, l1_reg=False, silent=True)


PEERS = {
    "batch": {
        "LeverageSHAP": from_shapiq("LeverageSHAP"),
        "OddSHAP": from_shapiq("OddSHAP"),
        "RegressionMSR": from_shapiq("RegressionMSR", index="SV"),
        "PolySHAP-3": from_shapiq("PolySHAP", max_order=3, pairing_trick=True),
        "shap.Kernel": shap_kernel,
    },
    "ShaplEIG": {"ShaplEIG": from_shapiq("ShaplEIG", show_progress=False)},
}


def measure(method, case, budget, seeds):
    game, spread = standardised(case)
    started = time.process_time()
    errors = [case.error(spread * method(game, case.n_groups, budget, seed)) for seed in seeds]
    seconds = (time.process_time() - started) / len(seeds)
    return {
        "error": rounded(root_mean_square(errors)),
        "seconds": rounded(seconds),
        "seeds": len(seeds),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", choices=PEERS)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--seeds", type=int, default=len(SEEDS))
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    results = recorded(asked.peers)
    for case in chosen(asked.cases):
        for per_group in PER_GROUP if asked.peers == "batch" else PER_GROUP[:1]:
            cell = results.setdefault(f"{case.name} {per_group}", {})
            for name, method in PEERS[asked.peers].items():
                if name not in cell and case.n_groups <= MOST_GROUPS.get(name, case.n_groups):
                    budget = per_group * case.n_groups
                    with threadpool_limits(1):
                        cell[name] = measure(method, case, budget, range(asked.seeds))
                    print(case.name, per_group, name, cell[name], flush=True)
                    record(asked.peers, results)


if __name__ == "__main__":
    main()
