"""Record shapiq's errors for interactions.py. Recorded cells are kept; delete the file to rerun.

Needs Python 3.12, shapiq 1.8, lightgbm and xgboost: python benchmarks/interactions_peers.py
"""

import warnings
from itertools import product

import numpy as np
from lightgbm import LGBMRegressor
from shapiq import approximator
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

from accuracy.cases import record, recorded, relative_error, root_mean_square, rounded, standardised
from budgeted import SETS, cases_in
from interactions import PEERS, PER_GROUP, exact_interactions, interacting, pairs

SCREENING_SEEDS, FINALISTS, SEEDS = 2, 4, 10


def proxies():
    """shapiq's own models, and corners of the grid that its `hpo=True` searches."""
    yield from {name: name for name in ("xgboost", "linear", "tree")}.items()
    yield "lightgbm", LGBMRegressor(verbose=-1)
    for depth, (trees, rate) in product((3, 5), ((500, 0.1), (1000, 0.01))):
        model = XGBRegressor(max_depth=depth, n_estimators=trees, learning_rate=rate)
        yield f"xgboost {depth}/{trees}/{rate}", model


def settings():
    """Label, approximator and options. A fit of order 3 is read at its pairs."""
    sii = {"index": "SII"}
    for name in ("KernelSHAPIQ", "InconsistentKernelSHAPIQ", "SVARMIQ", "SHAPIQ"):
        yield name, name, sii
    yield "KernelSHAPIQ, order 3", "KernelSHAPIQ", sii | {"max_order": 3}
    yield "kADDSHAP, order 3", "kADDSHAP", {"max_order": 3}
    for label, model in proxies():
        yield f"ProxySHAP, {label}", "ProxySHAP", sii | {"proxy_model": model}
    linear = sii | {"proxy_model": "linear"}
    yield "ProxySHAP, linear, order 3", "ProxySHAP", linear | {"max_order": 3}
    for model, folds in product(("xgboost", "linear"), (1, 5)):
        options = sii | {"proxy_model": model, "adjustment": True, "k_folds": folds}
        yield f"ProxySHAP, {model}, adjusted in {folds}", "ProxySHAP", options
    yield "ProxySPEX, xgboost", "ProxySPEX", sii | {"proxy_model": "xgboost", "hpo": False}


METHODS = {
    label + ", paired" * paired: (name, options | {"pairing_trick": paired})
    for label, name, options in settings()
    for paired in (False, True)
} | {"PermutationSamplingSII": ("PermutationSamplingSII", {"index": "SII", "top_order": True})}


def best_errors(case, budget):
    """Every method gets a few seeds, and the best of them get all. The best comes first."""
    (game, spread), truth, n = standardised(case), exact_interactions(case), case.n_groups
    errors = {label: [] for label in METHODS}

    def ranked(labels, seeds):
        for label, seed in product(labels, seeds):
            name, options = METHODS[label]
            method = getattr(approximator, name)(
                n=n, random_state=seed, **{"max_order": 2} | options
            )
            found = method.approximate(budget, game)
            values = spread * np.array([found[pair] for pair in pairs(n)])
            errors[label].append(np.nan_to_num(relative_error(values, truth), nan=np.inf))
        return sorted(labels, key=lambda label: root_mean_square(errors[label]))

    finalists = ranked(METHODS, range(SCREENING_SEEDS))[:FINALISTS]
    finalists = ranked(finalists, range(SCREENING_SEEDS, SEEDS))
    return {label: rounded(root_mean_square(errors[label])) for label in finalists}


def main():
    warnings.simplefilter("ignore")
    results = recorded(PEERS)
    for case, per_group in product(interacting(cases_in(*SETS)), PER_GROUP):
        if (key := f"{case.name} {per_group}") not in results:
            with threadpool_limits(1):
                results[key] = best_errors(case, per_group * case.n_groups)
            print(key, results[key], flush=True)
            record(PEERS, results)


if __name__ == "__main__":
    main()
