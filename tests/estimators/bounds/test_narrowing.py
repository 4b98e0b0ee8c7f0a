import numpy as np
import pytest

from estimators.bounds.games import LAYOUT, bounds_at, members, names
from shapmill.estimators.bounds.narrowing import NarrowingDesign
from shapmill.estimators.bounds.parsing import parse_assume
from shapmill.problems.orders import Orders

RISING = {"monotone": "increasing"}


def assumptions(n, assume=RISING):
    return parse_assume(assume, names(n)).for_columns(LAYOUT)


def worth_most(masks, levels, n, count):
    design = NarrowingDesign(Orders.among(n), lambda: assumptions(n))
    design.tell(masks, levels)
    return design.ask(count)


def order_of(levels, n, assume=RISING):
    design, order = NarrowingDesign(Orders.among(n), lambda: assumptions(n, assume)), []
    while masks := design.ask(2):
        design.tell(masks, levels[masks, None])
        order += masks
    return order


@pytest.mark.parametrize("assume", [RISING, {"shape": "submodular"}, {"range": [0, 1]}, None])
@pytest.mark.parametrize("n", [1, 2, 7])
def test_every_coalition_is_asked_once_whatever_the_order_of_results(n, assume):
    random = np.random.default_rng(n)
    design = NarrowingDesign(Orders.among(n), lambda: assumptions(n, assume))
    stored = [1] if n > 1 else []
    design.tell(stored, np.ones((len(stored), 1)))
    asked, in_flight = [], []
    while (masks := design.ask(int(random.integers(1, 9)))) or in_flight:
        asked += masks
        in_flight = random.permutation(in_flight + masks).tolist()
        done, in_flight = in_flight[:3], in_flight[3:]
        design.tell(done, random.choice([0.0, 0.5, 3.0, np.nan], size=(len(done), 1)))
    assert asked[:2] == [0, 2**n - 1]
    assert sorted(asked + stored) == list(range(2**n))


@pytest.mark.parametrize("link", [np.sqrt, abs, np.square, lambda x: np.tanh(8 * x - 4)])
def test_the_width_halves_in_half_the_simulations_of_mask_order(link):
    n = 10
    weights = np.random.default_rng(0).exponential(size=n)
    levels = link(members(n) @ weights / weights.sum())

    def width(masks):
        bounds = bounds_at(masks, levels[masks], n, RISING, min_norm=False)
        return (bounds.upper - bounds.lower).sum()

    order = order_of(levels, n)
    half = width(order[:2]) / 2
    needed = next(count for count in range(2, 2**n, 2) if width(order[:count]) <= half)
    assert width([2**n - 1, *range(2 * needed - 2)]) > half


def test_the_order_does_not_depend_on_the_units():
    levels = (members(6) @ np.random.default_rng(0).exponential(size=6)) ** 2
    assert order_of(levels * 1e-9, 6) == order_of(levels, 6) == order_of(levels * 1e9, 6)
    assert order_of(-levels, 6, {"monotone": "decreasing"})[:14] == order_of(levels, 6)[:14]


def test_a_coalition_that_is_pinned_down_is_worth_least():
    masks, levels = [0, 3, 7], np.array([[0.0], [0.0], [1.0]])
    assert worth_most(masks, levels, 3, 9) == [4, 5, 6, 1, 2]


def test_many_groups_go_from_the_outside_in():
    everyone = 2**500 - 1
    masks = [0, 1]
    wanted = worth_most(masks, np.zeros((2, 1)), 500, 3)
    assert wanted == [everyone, everyone - 1, 2]
