"""Which design chooses a game's coalitions."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.core.arrays import Floats
from shapmill.core.masks import ints_from_words, words_from_ints
from shapmill.core.plan import Design
from shapmill.core.table import places_of
from shapmill.estimators.bounds.narrowing import NarrowingDesign
from shapmill.estimators.gaussian_process.budget import least_budget
from shapmill.estimators.methods import method_named
from shapmill.games.listing import needed_coalitions
from shapmill.games.values import values_over
from shapmill.plans.told import ColumnSample
from shapmill.problems.comparisons import Comparison
from shapmill.problems.orders import Orders

_CHEAP_TO_LIST = 2**12  # coalitions


def design_for(
    comparison: Comparison,
    analysis: Analysis,
    sample: ColumnSample,
    *,
    narrows: bool,
    estimates: bool,
) -> Design:
    """One that narrows bounds, one that estimates, or the two in turn; else the whole table."""
    orders = comparison.orders
    if analysis.method:
        return method_named(analysis.method).design(orders, analysis.seed)
    if not (narrows or estimates):
        return Feasible(orders)
    for_bounds = NarrowingDesign(orders, lambda: sample.assumptions(comparison))
    if not estimates:
        return for_bounds
    from shapmill.estimators.gaussian_process.design import SurrogateDesign  # loads SciPy

    for_estimates = SurrogateDesign(orders, analysis.seed)
    return Relay(for_bounds, least_budget(orders), for_estimates) if narrows else for_estimates


class Relay:
    """One design for the first so many coalitions, and then another.

    The first goes on for as long as most levels repeat, since bounds then close sooner.
    """

    def __init__(self, first: Design, count: int, second: Design) -> None:
        self._first, self._count, self._second = first, count, second
        self._taken: set[int] = set()
        self._levels: list[bytes] = []
        self._has_handed_over = False

    def tell(self, masks: Sequence[int], values: Floats) -> None:
        self._taken.update(masks)
        self._second.tell(masks, values)
        if not self._has_handed_over:
            self._first.tell(masks, values)
            self._levels += (row.tobytes() for row in values)

    def ask(self, count: int) -> list[int]:
        if not self._has_handed_over and len(self._taken) >= self._count:
            self._has_handed_over = 2 * len(set(self._levels)) > len(self._levels)
        if self._has_handed_over:
            return self._second.ask(count)
        asked = self._first.ask(count)
        self._taken.update(asked)
        self._second.tell(asked, np.empty((len(asked), 0)))  # so that it counts them as taken
        return asked


class Feasible:
    """Every coalition, except those that failures have cut off from the endpoints."""

    def __init__(self, orders: Orders) -> None:
        self._orders, self._every = orders, needed_coalitions(orders)
        self._waiting: Iterator[int] = iter(ints_from_words(self._every))
        self._taken: set[int] = set()
        self._failed: list[int] = []
        self._pruned_at = 0

    def tell(self, masks: Sequence[int], values: Floats) -> None:
        self._taken.update(masks)
        self._failed += [m for m, row in zip(masks, values, strict=True) if np.isnan(row).all()]

    def ask(self, count: int) -> list[int]:
        patience = self._pruned_at * (self._orders.n_coalitions > _CHEAP_TO_LIST)
        if len(self._failed) > self._pruned_at + patience:
            self._prune()
        asked = list(islice((mask for mask in self._waiting if mask not in self._taken), count))
        self._taken.update(asked)
        return asked

    def _prune(self) -> None:
        failed = words_from_ints(self._failed, self._orders.n_groups)
        left = values_over(self._orders.avoiding(lambda each: places_of(each, failed) >= 0))
        self._every = self._every[places_of(self._every, left.coalitions) >= 0]
        self._waiting, self._pruned_at = iter(ints_from_words(self._every)), len(failed)
