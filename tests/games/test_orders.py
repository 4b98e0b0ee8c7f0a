"""Values over nests and rules, against brute force over the permutations that they admit."""

from collections import Counter
from itertools import accumulate, permutations

import numpy as np
import pytest
from scipy.stats import chisquare

from shapmill.core.errors import InputError
from shapmill.core.masks import ints_from_words, members_from_words, words_from_ints
from shapmill.games.listing import heaviest_first, needed_coalitions
from shapmill.games.shapley import every_coalition
from shapmill.games.values import values_over
from shapmill.problems.grouping import Grouping
from shapmill.problems.orders import Orders

CASES = [  # a tree whose leaves count from 0, and pairs (later, earlier)
    ((0,), []),
    ((0, 1, 2), []),
    (((0, 1, 2), 3), []),
    ((((0, 1),), (2,)), []),
    ((0, (1, (2, (3, (4, 5))))), []),
    (((0, (1, 2, 3)), 4, (5, 6)), []),
    ((0, 1, 2, 3, 4), [(1, 0)]),
    ((0, 1, 2, 3), [(2, 0), (2, 1), (3, 1)]),  # neither pieces nor stages
    ((0, 1, 2, 3, 4, 5, 6), [(1, 0), (1, 2), (3, 2), (3, 4), (5, 4), (5, 6)]),
    ((0, 1, 2, 3, 4, 5), [(0, 4), (0, 5), (1, 4), (1, 5), (2, 1)]),
    (((0, 1, 2), (3, 4), 5), [(1, 0), (3, 2)]),
]


def random_case(seed):
    rng = np.random.default_rng(seed)
    rank = rng.permutation(6).tolist()
    pairs = [(rank[b], rank[a]) for b in range(6) for a in range(b) if rng.random() < 0.3]
    return tuple(range(6)), pairs


every_case = pytest.mark.parametrize("case", CASES + list(map(random_case, range(8))), ids=str)


def orders_of(tree, after=()):
    def named(nest):
        return {str(m): [str(m)] if isinstance(m, int) else named(m) for m in nest}

    grouping = Grouping(named(tree))
    relation = np.zeros((len(grouping.leaves),) * 2, dtype=bool)
    for pair in after:
        relation[pair] = True
    return Orders.of(grouping, relation)


def leaves(nest):
    return [nest] if isinstance(nest, int) else [leaf for each in nest for leaf in leaves(each)]


def rows(nest):
    for member in nest:
        yield leaves(member)
        yield from () if isinstance(member, int) else rows(member)


def prefixes(ordering):
    return list(accumulate((1 << leaf for leaf in ordering), initial=0))


def admitted(tree, after=(), ruled_out=()):
    def is_admitted(ordering):
        places = np.argsort(ordering)
        return (
            all(np.ptp(places[row]) == len(row) - 1 for row in rows(tree))
            and all(places[later] > places[earlier] for later, earlier in after)
            and not set(ruled_out) & set(prefixes(ordering))
        )

    return list(filter(is_admitted, permutations(leaves(tree))))


def brute_force(tree, orderings, levels):
    steps = [np.diff(levels[prefixes(each)], axis=0)[np.argsort(each)] for each in orderings]
    return np.array([np.mean(steps, axis=0)[row].sum(axis=0) for row in rows(tree)])


def random_levels(tree, *shape):
    return np.random.default_rng(0).normal(size=(2 ** len(leaves(tree)), *shape))


def of(weights, levels):
    return weights.of(levels[weights.coalitions[:, 0]])


@every_case
def test_values_and_their_coefficients_match_brute_force(case):
    values, levels = values_over(orders_of(*case)), random_levels(case[0], 3)
    expected = pytest.approx(brute_force(case[0], admitted(*case), levels))
    assert of(values, levels) == expected
    coefficients = values.coefficients(np.arange(len(values.coalitions)))
    assert coefficients.T @ levels[values.coalitions[:, 0]] == expected


@every_case
def test_just_the_coalitions_that_the_orders_pass_through_are_needed(case):
    orders = orders_of(*case)
    passed = sorted({mask for ordering in admitted(*case) for mask in prefixes(ordering)})
    needed = ints_from_words(needed_coalitions(orders))
    assert sorted(needed) == passed == sorted(set(heaviest_first(orders)))
    assert needed[:2] == [0, passed[-1]] and orders.n_coalitions == len(passed)
    assert np.flatnonzero(orders.admits(every_coalition(orders.n_groups))).tolist() == passed


@every_case
def test_each_order_is_drawn_equally_often(case):
    orders, expected = orders_of(*case), admitted(*case)
    uniforms = np.random.default_rng(0).random((60 * len(expected), orders.n_uniforms))
    drawn = orders.starts(uniforms)[:, orders.hierarchy.leaf_rows].argsort(axis=1)
    counts = Counter(map(tuple, drawn.tolist()))
    assert sorted(counts) == expected
    assert len(counts) == 1 or chisquare(list(counts.values())).pvalue > 1e-3


@every_case
def test_ruled_out_coalitions_take_their_orders_with_them(case):
    levels, orders = random_levels(case[0]), orders_of(*case)
    gaps = np.random.default_rng(1).permutation(len(levels) - 1)[: len(levels) // 5] + 1
    values = values_over(orders.avoiding(lambda masks: np.isin(masks[:, 0], gaps)))
    if left := admitted(*case, ruled_out=gaps.tolist()):
        expected = pytest.approx(brute_force(case[0], left, levels))
        assert of(values, levels) == expected
        assert np.allclose(of(values.sampled(2**14, 0), levels), expected.expected, atol=0.15)
    else:
        assert not len(values.coalitions) and values.sampled(64, 0) is None


def test_the_top_level_is_known_first_and_the_rest_is_nan():
    tree = ((0, 1), (2, 3, 4), 5)
    levels, orders, top = random_levels(tree), orders_of(tree), [0, 3, 7]
    early = np.where(np.isin(np.arange(64), needed_coalitions(orders)[:8]), levels, np.nan)
    values = of(values_over(orders), early)
    assert values[top] == pytest.approx(brute_force(tree, admitted(tree), levels)[top])
    assert np.isnan(np.delete(values, top)).all()


def test_a_missing_level_spoils_only_its_own_nest_and_column():
    tree = ((0, 1), (2, 3))
    levels = random_levels(tree, 2)
    levels[0b0001, 1] = np.nan
    missing = np.isnan(of(values_over(orders_of(tree)), levels))
    assert np.argwhere(missing).tolist() == [[1, 1], [2, 1]]


def test_a_large_offset_costs_no_digits_and_a_null_member_gets_exactly_zero():
    six_b_c_d = 1e9 + np.where(np.arange(16) >= 0b1110, 6.0, 0.0)
    values = of(values_over(orders_of(((0, 1, 2), 3))), six_b_c_d)
    assert values.tolist() == [3, 0, 1.5, 1.5, 3]


def test_masks_wider_than_a_word():
    def balanced(leaves):
        half = len(leaves) // 2
        return (balanced(leaves[:half]), balanced(leaves[half:])) if half else leaves[0]

    values = values_over(orders_of(balanced(range(128))))
    levels = (members_from_words(values.coalitions, 128) @ np.arange(128.0)) ** 2
    # In a game of pairs each ordering and its reverse give a leaf its weight times the sum.
    assert values.of(levels)[-1] == pytest.approx(127 * sum(range(128)))
    assert len(values.coalitions) == 2 + sum(2 * 4**depth for depth in range(7))


def test_two_long_chains_have_more_orders_than_a_float_can_count_to_the_last_digit():
    after = [(later, later - 1) for later in range(1, 200) if later != 100]
    values = values_over(orders_of(tuple(range(200)), after))
    members = members_from_words(values.coalitions, 200)
    # By symmetry, the last of each chain ends the order half the time.
    assert values.of(members.all(axis=1) * 1.0)[[99, 199]] == pytest.approx([0.5, 0.5])
    assert len(members) == 101**2


def test_orders_too_many_to_list_are_counted_and_refused():
    star = orders_of(tuple(range(500)), [(later, 0) for later in range(1, 500)])
    assert star.n_coalitions == 2**499 + 1
    assert not star.admits(words_from_ints([1 << 499], 500)).any()
    with pytest.raises(InputError, match=r"1\.64e\+150 coalitions"):
        needed_coalitions(star)


def test_rules_too_tangled_to_count_are_refused_at_once():
    rng = np.random.default_rng(0)
    after = [(45 + a, b) for a in range(45) for b in rng.choice(45, 6, replace=False)]
    with pytest.raises(InputError, match="too tangled"):
        _ = orders_of(tuple(range(90)), after).n_coalitions
