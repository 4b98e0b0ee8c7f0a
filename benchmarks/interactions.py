"""Pairwise Shapley interactions under a budget, against shapiq's best estimator.

python benchmarks/interactions.py tuning|held-out [--games WORD ...] [--seeds N]
"""

import numpy as np

from accuracy.cases import full_table, recorded, scores, shapley_values, steps
from accuracy.studies import names, run, study_of
from budgeted import cases_asked, parser_for, print_comparison

PER_GROUP = (8, 16, 32)
MOST_RATIO = 1 / 2
PEERS = "interactions_peers"


def interacting(cases):
    """Majority voting has almost no pairwise interactions: no peer beats a guess of 0 there."""
    return [case for case in cases if case.name != "voting/passes"]


def pairs(n_groups):
    return [(i, j) for j in range(n_groups) for i in range(j)]


def exact_interactions(case):
    """The interaction of i and j is the Shapley value of i in the game of j's steps."""
    table = full_table(case.play, case.n_groups)
    return np.concatenate([shapley_values(steps(table, j), j) for j in range(1, case.n_groups)])


def reported_interactions(output, n_groups):
    """The values and the intervals of an output of `to_dict()`, in the order of `pairs`."""
    by_pair = {frozenset(entry["groups"]): entry for entry in output["interactions"]}
    name = names(n_groups)
    entries = [by_pair[frozenset([name[i], name[j]])] for i, j in pairs(n_groups)]
    return [entry["value"] for entry in entries], [entry["interval"] for entry in entries]


def compared(case, seeds):
    truth, peers, n = exact_interactions(case), recorded(PEERS), case.n_groups
    study = study_of(case.play, n)
    for per_group in PER_GROUP:
        outputs = [run(study, budget=per_group * n, seed=seed) for seed in range(seeds)]
        found = zip(*(reported_interactions(output, n) for output in outputs), strict=True)
        yield min(peers[f"{case.name} {per_group}"].values()), scores(truth, *found)


def main():
    asked = parser_for(__doc__).parse_args()
    rows = ((case, compared(case, asked.seeds)) for case in interacting(cases_asked(asked)))
    print_comparison(f"Interactions, {asked.set}", rows, MOST_RATIO)


if __name__ == "__main__":
    main()
