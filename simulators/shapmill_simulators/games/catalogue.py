"""A seeded instance of each reference game, for tests and benchmarks."""

import numpy as np

from shapmill_simulators.games.airport import Airport
from shapmill_simulators.games.game import Game
from shapmill_simulators.games.product import Product
from shapmill_simulators.games.tree import Tree
from shapmill_simulators.games.unanimity import Unanimity
from shapmill_simulators.games.voting import WeightedVoting


def random_games(n_groups: int, seed: int = 0) -> dict[str, Game]:
    """Games whose total change stays of order 1 to n as the number of groups grows."""
    rng = np.random.default_rng(seed)
    votes = rng.integers(1, 21, n_groups)
    carrier = rng.choice(n_groups, min(n_groups, 4), replace=False)
    return {
        "unanimity": Unanimity(n_groups, carrier.tolist()),
        "voting": WeightedVoting(votes, quota=int(votes.sum()) // 2 + 1),
        "airport": Airport(rng.lognormal(size=n_groups)),
        "tree": _random_tree(n_groups, rng),
        "product": Product(rng.lognormal(1 / n_groups, n_groups**-0.5, n_groups)),
    }


def _random_tree(n_groups: int, rng: np.random.Generator) -> Tree:
    """Joins two or three subtrees at random until one is left."""
    parents: dict[int, int] = {}
    roots = list(range(n_groups))
    while len(roots) > 1:
        parent = len(parents) + len(roots)
        rng.shuffle(roots)
        n_children = rng.integers(2, 4)
        parents |= dict.fromkeys(roots[:n_children], parent)
        roots = [*roots[n_children:], parent]
    return Tree([parents[node] for node in sorted(parents)], rng.exponential(size=len(parents) + 1))
