"""Owen values against brute force over the orderings that keep every nest together."""

from itertools import accumulate, chain, permutations, product

import numpy as np
import pytest

from shapmill.core.errors import InputError
from shapmill.core.masks import members_from_ints
from shapmill.games import owen
from shapmill.games.owen import coalition_count, needed_coalitions, owen_values
from shapmill.games.shapley import shapley_values

TREES = [
    (0,),
    (0, 1, 2),
    ((0, 1, 2), 3),
    (((2, 0),), (1,)),
    ((4, 1), (0, 3, 5), 2),
    (0, (1, (2, (3, (4, 5))))),
    ((0, (6, 2, 3)), 4, ((5, 1), (7, 8))),
]


def orderings(nest):
    if isinstance(nest, int):
        return [(nest,)]
    return [
        tuple(chain(*parts))
        for members in permutations(nest)
        for parts in product(*map(orderings, members))
    ]


def leaves_in_pre_order(nest):
    for member in nest:
        yield list(orderings(member)[0])
        if isinstance(member, tuple):
            yield from leaves_in_pre_order(member)


def prefixes(ordering):
    return list(accumulate((1 << leaf for leaf in ordering), initial=0))


def brute_force(tree, levels):
    steps = [
        np.diff(levels[prefixes(ordering)], axis=0)[np.argsort(ordering)]
        for ordering in orderings(tree)
    ]
    by_leaf = np.mean(steps, axis=0)
    return np.array([by_leaf[leaves].sum(axis=0) for leaves in leaves_in_pre_order(tree)])


def random_levels(tree, *shape):
    return np.random.default_rng(0).normal(size=(2 ** len(orderings(tree)[0]), *shape))


@pytest.mark.parametrize("tree", TREES, ids=str)
@pytest.mark.parametrize("batch", [20, 2**20])
def test_values_match_brute_force(tree, batch, monkeypatch):
    monkeypatch.setattr(owen, "LEVELS_AT_A_TIME", batch)
    levels = random_levels(tree, 2, 3)
    assert owen_values(tree, levels.__getitem__) == pytest.approx(brute_force(tree, levels))


@pytest.mark.parametrize("tree", TREES, ids=str)
def test_just_the_coalitions_that_orderings_pass_through_are_needed(tree):
    passed = {mask for ordering in orderings(tree) for mask in prefixes(ordering)}
    needed = needed_coalitions(tree)
    assert sorted(needed) == sorted(passed)
    assert coalition_count(tree) == len(passed)
    assert needed[:2] == [0, max(passed)]


def test_the_top_level_is_known_first_and_the_rest_is_nan():
    tree = ((4, 1), (0, 3, 5), 2)
    levels = random_levels(tree)
    early = np.where(np.isin(np.arange(64), needed_coalitions(tree)[:8]), levels, np.nan)
    values = owen_values(tree, early.__getitem__)
    top = [0, 3, 7]
    assert values[top] == pytest.approx(brute_force(tree, levels)[top])
    assert np.isnan(np.delete(values, top)).all()


def test_a_missing_level_spoils_only_its_own_nest_and_column():
    tree = ((0, 1), (2, 3))
    levels = random_levels(tree, 2)
    levels[0b0001, 1] = np.nan
    missing = np.isnan(owen_values(tree, levels.__getitem__))
    assert np.argwhere(missing).tolist() == [[1, 1], [2, 1]]


def test_a_flat_tree_gives_shapley_values():
    levels = random_levels((0, 1, 2, 3))
    assert owen_values((0, 1, 2, 3), levels.__getitem__) == pytest.approx(shapley_values(levels))


def test_a_large_offset_costs_no_digits_and_a_null_member_gets_exactly_zero():
    six_b_c_d = 1e9 + np.where(np.arange(16) >= 0b1110, 6.0, 0.0)
    assert owen_values(((0, 1, 2), 3), six_b_c_d.__getitem__).tolist() == [3, 0, 1.5, 1.5, 3]


def test_masks_wider_than_a_word():
    def balanced(leaves):
        half = len(leaves) // 2
        return (balanced(leaves[:half]), balanced(leaves[half:])) if half else leaves[0]

    def lookup(masks):
        return (members_from_ints(masks, 128) @ np.arange(128.0)) ** 2

    tree = balanced(range(128))
    values = owen_values(tree, lookup)
    # In a game of pairs each ordering and its reverse give a leaf its weight times the sum.
    assert values[-1] == pytest.approx(127 * sum(range(128)))
    assert len(set(needed_coalitions(tree))) == 2 + sum(2 * 4**depth for depth in range(7))


def test_a_tree_too_large_to_list_is_counted_and_refused():
    ladder = (0, 1)
    for leaf in range(2, 500):
        ladder = (ladder, leaf)
    assert coalition_count(ladder) == 2**500
    with pytest.raises(InputError, match=r"3\.27e\+150 coalitions"):
        needed_coalitions(ladder)


@pytest.mark.parametrize(
    ("tree", "culprit"), [(((0, 1), (1, 2)), "number 1 is in 2 nests"), ((0, ()), "no members")]
)
def test_overlapping_and_empty_nests_are_refused(tree, culprit):
    with pytest.raises(InputError, match=culprit):
        coalition_count(tree)
