"""Values, interactions and bounds from their definitions. Nothing here comes from shapmill.

A coalition is a frozenset of leaves, and a game maps coalitions to levels. `groups` is as in a
study: a dict is a nest, and anything else a leaf.
"""

from collections import Counter
from functools import cached_property
from itertools import combinations, permutations

import numpy as np
from scipy.optimize import linprog


def leaves_under(groups):
    """The leaves of every nest and leaf, at any depth, with parents first."""
    found = {}
    for name, inner in groups.items():
        if isinstance(inner, dict):
            below = leaves_under(inner)
            found |= {name: tuple(leaf for child in inner for leaf in below[child])} | below
        else:
            found[name] = (name,)
    return found


def leaves_of(groups):
    return [name for name, leaves in leaves_under(groups).items() if leaves == (name,)]


def subsets(names):
    return [frozenset(s) for size in range(len(names) + 1) for s in combinations(names, size)]


def game_of(levels, names):
    """From levels in mask order."""
    return {s: levels[sum(1 << names.index(name) for name in s)] for s in subsets(names)}


class Orders:
    """Every order of the leaves that keeps each nest together and obeys the rules.

    A held leaf is in no order. If held at the counterfactual, it is in every coalition.
    """

    def __init__(self, groups, after=None, order=None, hold=None):
        hold = hold or {}
        self.free = [leaf for leaf in leaves_of(groups) if leaf not in hold]
        self.start = frozenset(leaf for leaf, side in hold.items() if side == "counterfactual")
        self.end = self.start.union(self.free)
        self.members = {
            name: [leaf for leaf in leaves if leaf not in hold]
            for name, leaves in leaves_under(groups).items()
            if name not in hold
        }
        nests = [leaves for leaves in self.members.values() if len(leaves) > 1]
        precedence = [
            (first, then)
            for name, earlier in (after or {}).items()
            for other in earlier
            for first in self.members[other]
            for then in self.members[name]
        ]

        self.precedence = precedence

        def is_admissible(candidate):
            at = candidate.index
            return (
                (order is None or list(candidate) == [leaf for leaf in order if leaf not in hold])
                and all(at(first) < at(then) for first, then in precedence)
                and all(max(map(at, nest)) - min(map(at, nest)) < len(nest) for nest in nests)
            )

        self.orders = list(filter(is_admissible, permutations(self.free)))

    def path(self, order):
        return [self.start.union(order[:size]) for size in range(len(order) + 1)]

    def avoiding(self, coalitions):
        """The feasible orders: those that meet none of these."""
        if not (coalitions := set(coalitions)):
            return self
        kept = object.__new__(Orders)
        kept.free, kept.start, kept.end = self.free, self.start, self.end
        kept.members = self.members
        kept.orders = [order for order in self.orders if coalitions.isdisjoint(self.path(order))]
        return kept

    @cached_property
    def steps(self):
        """How many orders add each leaf to each coalition."""
        return Counter(s for order in self.orders for s in zip(self.path(order), order))  # noqa: B905

    @cached_property
    def visited(self):
        return {end for before, leaf in self.steps for end in (before, before | {leaf})}

    def weights(self, name):
        """A leaf's or a nest's mean step, as a weight on each coalition's level."""
        weights = Counter()
        for (before, leaf), count in self.steps.items():
            if leaf in self.members[name]:
                weights[before | {leaf}] += count
                weights[before] -= count
        return {s: count / len(self.orders) for s, count in weights.items() if count}

    def values(self, game):
        return {
            name: sum(weight * game[s] for s, weight in self.weights(name).items())
            for name in self.members
        }

    def bounds(self, known, steps, limits, over):
        """The least and greatest value of each leaf and nest, over the games that fit.

        `known` holds levels, `steps` each leaf's (least, most) step and `limits` the range of any
        level. The games are on the coalitions `over`.
        """
        place = {s: at for at, s in enumerate(sorted(over, key=sorted))}
        rows, most = [np.zeros(len(place))], [0.0]
        for s in place:
            for leaf in steps:
                if leaf not in s and s | {leaf} in place:
                    row = np.zeros(len(place))
                    row[[place[s | {leaf}], place[s]]] = 1, -1
                    for sign, end in zip((-1, 1), steps[leaf], strict=True):
                        if np.isfinite(end):
                            rows.append(sign * row)
                            most.append(sign * end)
        ranges = [(known[s], known[s]) if s in known else limits for s in place]
        rows = np.array(rows)

        def least(cost):
            # Presolve can take an unbounded programme for an infeasible one.
            solved = linprog(cost, rows, most, bounds=ranges, options={"presolve": False})
            assert solved.status in (0, 3), solved.message
            return solved.fun if solved.status == 0 else -np.inf

        found = {}
        for name in self.members:
            weights = self.weights(name)
            cost = np.array([weights.get(s, 0.0) for s in place])
            found[name] = least(cost), -least(-cost)
        return found


def interaction(game, players, first, second, start=frozenset()):
    """The Shapley interaction index: the mean second difference, with the pair as one player.

    `players` maps names to their leaves.
    """
    a, b = (frozenset(players[name]) for name in (first, second))
    differences = []
    for order in permutations([name for name in players if name != second]):
        s = start.union(*(players[name] for name in order[: order.index(first)]))
        differences.append(game[s | a | b] - game[s | a] - game[s | b] + game[s])
    return sum(differences) / len(differences)


def ceteris_paribus(game, leaves, start=frozenset()):
    return game[start.union(leaves)] - game[start]


def leave_one_out(game, leaves, end):
    return game[end] - game[end.difference(leaves)]
