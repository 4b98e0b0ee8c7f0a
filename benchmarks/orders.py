"""Owen and precedence values under a budget, against sampling admissible orders.

python benchmarks/orders.py tuning|held-out [--games WORD ...] [--seeds N] [--kinds KIND ...]
"""

import random
from itertools import combinations

import numpy as np

from accuracy.cases import (
    members_of,
    record,
    recorded,
    relative_error,
    root_mean_square,
    rounded,
    scores,
)
from accuracy.studies import names, run, study_of, values_and_intervals
from budgeted import cases_asked, parser_for, print_comparison

PER_GROUP = (8, 16)
MOST_RATIO = 1 / 3
NEEDED = (3, 32)  # the least and the most coalitions that the orders pass, in largest budgets
PEERS, PEER_SEEDS = "orders_peers", 200


class Orders:
    """The orders that keep each nest together, and put each group after its predecessors.

    Coalitions, nests and sets of predecessors are masks. `keywords` say the same to a study.
    """

    def __init__(self, n_groups, nests=(), predecessors=None, **keywords):
        self.n_groups, self.everyone, self.keywords = n_groups, (1 << n_groups) - 1, keywords
        self.nests, self.predecessors = nests, predecessors or [0] * n_groups
        self.is_reversible = not any(self.predecessors)

    def next_groups(self, mask):
        free = self.everyone & ~mask
        for nest in self.nests:
            if mask & nest and ~mask & nest:
                free &= nest
        groups = enumerate(self.predecessors)
        return [group for group, before in groups if free >> group & 1 and not before & ~mask]

    def count_paths(self, most):
        """Count the paths to and from each coalition, or give up after `most` coalitions."""
        self.paths_to, self.moves, queue = {0: 1}, {}, [0]
        for mask in queue:
            if len(queue) > most:
                return False
            self.moves[mask] = [(group, mask | 1 << group) for group in self.next_groups(mask)]
            for _, after in self.moves[mask]:
                if after not in self.paths_to:
                    queue.append(after)
                self.paths_to[after] = self.paths_to.get(after, 0) + self.paths_to[mask]
        self.paths_from = {}
        for mask in reversed(queue):
            onward = sum(self.paths_from[after] for _, after in self.moves[mask])
            self.paths_from[mask] = onward if mask != self.everyone else 1
        return True

    def levels(self, play):
        masks = list(self.moves)
        return dict(zip(masks, play(members_of(masks, self.n_groups)).tolist(), strict=True))

    def exact_values(self, levels):
        """Each step is weighted by the share of the orders that take it."""
        values = np.zeros(self.n_groups)
        for mask, moves in self.moves.items():
            for group, after in moves:
                share = self.paths_to[mask] * self.paths_from[after] / self.paths_from[0]
                values[group] += share * (levels[after] - levels[mask])
        return values

    def sample(self, rng):
        """One of the orders, each as likely as any other."""
        order, mask = [], 0
        while moves := self.moves[mask]:
            ((group, mask),) = rng.choices(moves, [self.paths_from[after] for _, after in moves])
            order.append(group)
        return order


def random_nests(n_groups, rng):
    """Two to five times, join two to five groups or earlier nests."""
    roots = [(1 << group, name, [name]) for group, name in enumerate(names(n_groups))]
    nests = []
    for number in range(rng.randint(2, 5)):
        rng.shuffle(roots)
        size = rng.randint(2, 5)
        if size < len(roots):
            joined, roots = roots[:size], roots[size:]
            nests.append(sum(mask for mask, _, _ in joined))
            roots.append((nests[-1], f"nest{number}", {name: part for _, name, part in joined}))
    return Orders(n_groups, nests, groups={name: part for _, name, part in roots})


def random_precedence(n_groups, rng):
    """Up to n rules, each between two groups of a hidden order."""
    hidden, name = rng.sample(range(n_groups), n_groups), names(n_groups)
    predecessors, after = [0] * n_groups, {}
    for first, second in rng.sample(list(combinations(hidden, 2)), rng.randint(2, n_groups)):
        predecessors[second] |= 1 << first
        after.setdefault(name[second], []).append(name[first])
    return Orders(n_groups, predecessors=predecessors, after=after)


KINDS = {"owen": random_nests, "precedence": random_precedence}


def orders_for(case, kind):
    """The first seeded draw that needs several budgets, yet at most half of the table."""
    rng, n = random.Random(f"{case.name} {kind}"), case.n_groups
    least, most = (times * max(PER_GROUP) * n for times in NEEDED)
    while True:
        orders = KINDS[kind](n, rng)
        if orders.count_paths(min(most, 2**n // 2)) and len(orders.moves) >= least:
            return orders


def sampled_values(orders, levels, budget, rng, is_antithetic):
    """The mean steps of as many samples as bring the distinct coalitions nearest to the budget."""
    seen, sums, taken = {0}, np.zeros(orders.n_groups), 0
    while True:
        order = orders.sample(rng)
        sample = np.array([order, order[::-1]] if is_antithetic else [order])
        paths = np.cumsum(1 << sample, axis=1).tolist()
        new = set().union(*paths) - seen
        if len(seen) + len(new) / 2 > budget:
            return sums / taken
        seen, taken = seen | new, taken + 1
        for groups, path in zip(sample, paths, strict=True):
            sums[groups] += np.diff([levels[mask] for mask in [0, *path]]) / len(sample)


def peer_errors(orders, levels, budget):
    truth, errors = orders.exact_values(levels), {}
    for name in ("plain", "antithetic") if orders.is_reversible else ("plain",):
        rngs = map(random.Random, range(PEER_SEEDS))
        found = (sampled_values(orders, levels, budget, rng, name == "antithetic") for rng in rngs)
        errors[name] = rounded(root_mean_square([relative_error(row, truth) for row in found]))
    return errors


def peer_error(case, kind, orders, per_group):
    """Recorded cells are kept; delete the file to rerun."""
    key, results = f"{case.name} {kind} {per_group}", recorded(PEERS)
    if key not in results:
        errors = peer_errors(orders, orders.levels(case.play), per_group * case.n_groups)
        results[key] = {"coalitions": len(orders.moves), "errors": errors}
        record(PEERS, results)
    assert results[key]["coalitions"] == len(orders.moves), "recorded for other orders"
    return min(results[key]["errors"].values())


def compared(case, kind, seeds):
    orders, n = orders_for(case, kind), case.n_groups
    levels, bits = orders.levels(case.play), 1 << np.arange(n)
    truth = orders.exact_values(levels)

    def play(members):  # a coalition outside the orders fails, which ends the benchmark
        return [levels[mask] for mask in (members @ bits).tolist()]

    study = study_of(play, n, **orders.keywords)
    for per_group in PER_GROUP:
        outputs = [run(study, budget=per_group * n, seed=seed) for seed in range(seeds)]
        ours = scores(truth, *values_and_intervals(outputs, n))
        yield peer_error(case, kind, orders, per_group), ours


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    asked = parser.parse_args()
    for kind in asked.kinds:
        rows = ((case, compared(case, kind, asked.seeds)) for case in cases_asked(asked))
        print_comparison(f"{kind.capitalize()} values, {asked.set}", rows, MOST_RATIO)


if __name__ == "__main__":
    main()
