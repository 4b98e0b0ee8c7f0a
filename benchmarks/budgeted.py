"""What orders.py and interactions.py share: the games, the command line and the table."""

import argparse
import time
from statistics import geometric_mean

import numpy as np

from accuracy.cases import all_cases, reference

# No simulator is in both sets. Choose nothing by its figures on the second.
SETS = {
    "tuning": ["aiyagari/interest_rate", "epidemic/deaths_per_100k", "voting/passes",
               "merit_order/price"],
    "held-out": ["wing/weight", "climate", "hospital", "fishery", "tax_benefit", "unanimity/16",
                 "airport/18", "tree/20"],
}  # fmt: skip
LEAST_COVERAGE = 0.92
RATIO_LIMITS = (0.01, 100)  # or a game that one side gets exactly would decide the mean


def case_named(name):
    if found := [case for case in all_cases() if case.name == name]:
        return found[0]
    game, n_groups = name.split("/")
    return reference(game, int(n_groups))


def cases_in(*sets):
    return [case_named(name) for each in sets for name in SETS[each]]


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("set", choices=SETS)
    parser.add_argument(
        "--games", nargs="+", default=[""], help="only names that hold one of these"
    )
    parser.add_argument("--seeds", type=int, default=5)
    return parser


def cases_asked(asked):
    return [case for case in cases_in(asked.set) if any(word in case.name for word in asked.games)]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_comparison(title, rows, most_ratio):
    """Each row is a case and, for each budget, the peer's error and shapmill's scores."""
    started, cells = time.process_time(), []
    header = ["Game", "Groups", "Peer's error", "Error", "Ratio", "Coverage", "Half-width / error"]
    print(f"\n### {title}\n")
    print_row(*header)
    print_row(*["---"] * len(header))
    for case, by_budget in rows:
        own = [ours | {"peer": peer, "ratio": ours["error"] / peer} for peer, ours in by_budget]
        print_row(case.name, case.n_groups, *figures(own))
        cells.append(own)
    means = [summary(column) for column in zip(*cells, strict=True)]
    print_row("all", "", *figures(means))
    is_met = all(m["ratio"] <= most_ratio and m["coverage"] >= LEAST_COVERAGE for m in means)
    ratios = np.array([cell["ratio"] for own in cells for cell in own])
    print(
        f"\nThe target is {'met' if is_met else 'missed'}. The median ratio is "
        f"{np.median(ratios):.2g}, and {np.sum(ratios > most_ratio)} of {len(ratios)} are above "
        f"{most_ratio:.2g}. CPU time: {time.process_time() - started:.0f} s."
    )


def figures(cells):
    forms = {"peer": ".2g", "error": ".2g", "ratio": ".2g", "coverage": ".0%", "width": ",.1f"}
    return [
        " / ".join(format(cell[key], form) for cell in cells if key in cell)
        for key, form in forms.items()
    ]


def summary(cells):
    return {
        "ratio": geometric_mean(np.clip([cell["ratio"] for cell in cells], *RATIO_LIMITS)),
        "coverage": np.mean([cell["coverage"] for cell in cells]),
        "width": np.median([cell["width"] for cell in cells]),
    }
