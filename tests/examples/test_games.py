"""Each closed form against the average over every ordering."""

import pickle
from itertools import permutations

import numpy as np
import pytest

from shapmill_simulators.games.airport import Airport
from shapmill_simulators.games.catalogue import random_games
from shapmill_simulators.games.product import Product
from shapmill_simulators.games.tree import Tree
from shapmill_simulators.games.unanimity import Unanimity
from shapmill_simulators.games.voting import WeightedVoting

KINDS = list(random_games(2))


def average_over_orderings(game):
    positions = np.array(list(permutations(range(game.n_groups))))
    return [
        np.mean(game.levels(positions <= own[:, None]) - game.levels(positions < own[:, None]))
        for own in positions.T
    ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_groups", range(1, 8))
def test_closed_form_matches_brute_force(kind, n_groups):
    for seed in range(3):
        game = random_games(n_groups, seed)[kind]
        assert game.shapley_values() == pytest.approx(average_over_orderings(game), abs=1e-12)


@pytest.mark.parametrize(
    "game",
    [
        *(WeightedVoting([9, 0, 3, 3, 1, 2], quota) for quota in (1, 2, 8, 10, 17, 18)),
        Airport([2, 0, 2, 5]),
        Product([0, -1, 1, 3]),
        Tree([2, 3, 3], [1, -2, 4, 8]),
    ],
)
def test_ties_zeros_and_extreme_quotas(game):
    assert game.shapley_values() == pytest.approx(average_over_orderings(game), abs=1e-12)


def test_security_council_has_its_known_power_index():
    values = WeightedVoting([7] * 5 + [1] * 10, quota=39).shapley_values()
    assert values == pytest.approx([421 / 2145] * 5 + [4 / 2145] * 10)


def test_one_large_voter_among_499_small_ones():
    # The large voter decides when 200 to 299 of the others came first: 100 positions of 500.
    values = WeightedVoting([100] + [1] * 499, quota=300).shapley_values()
    assert values == pytest.approx([0.2] + [0.8 / 499] * 499, rel=1e-9)


def test_values_add_up_at_500_groups():
    for game in random_games(500).values():
        total = game(game.counterfactual) - game(game.baseline)
        assert game.shapley_values().sum() == pytest.approx(total, rel=1e-9)


def test_a_game_is_a_simulator_that_can_be_sent_to_a_worker():
    game = pickle.loads(pickle.dumps(Airport([1, 5, 3])))
    assert game(game.baseline | {"x0": True, "x2": True}) == 3


@pytest.mark.parametrize(
    ("kind", "arguments", "culprit"),
    [
        (Unanimity, (3, []), "carrier"),
        (Unanimity, (3, [3]), "carrier"),
        (Airport, ([1, -1],), "cost"),
        (WeightedVoting, ([1, 0.5], 1), "weight"),
        (WeightedVoting, ([1, 2], 4), "quota"),
        (Tree, ([2, 2], [1, 1]), "3 worths"),
        (Tree, ([3, 0, 3], [1, 1, 1, 1]), "leaves first"),
    ],
)
def test_a_game_without_a_closed_form_is_refused(kind, arguments, culprit):
    with pytest.raises(ValueError, match=culprit):
        kind(*arguments)
