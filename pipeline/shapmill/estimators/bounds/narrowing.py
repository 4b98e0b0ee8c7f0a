"""Orders coalitions so that the bounds close early.

The widths of all groups' bounds add up to at most sum over S of c(S) (U(S) - L(S)), where U and L
are the envelopes and c(S) is the weight of the steps that start or end at S. Simulating
S removes its term, so the largest term goes first. After the first 2 n + 2, and for as long as it
is cheap, the choice also counts what S would say about other coalitions.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from shapmill.core.arrays import Floats, Words
from shapmill.core.masks import words_from_ints
from shapmill.estimators.bounds.assumptions import Assumptions
from shapmill.estimators.bounds.envelopes import Envelopes, envelopes, residuals
from shapmill.estimators.bounds.known import Coalitions, Column
from shapmill.estimators.bounds.lookahead import Outlook, by_expected_gain
from shapmill.games.listing import heaviest_first
from shapmill.games.values import values_over
from shapmill.problems.orders import Orders

MAX_SCORED_GROUPS = 20  # with more, the order goes by c(S) alone
MAX_SCORED_COLUMNS = 16
MAX_SCORED_LEVELS = 1 << 20  # over all columns
MAX_LOOKAHEAD = 256  # choices, shared among the columns
_GROWTH = 1.25  # results are scored again each time that their number has grown by this factor
_LATE = 1024  # and after this many, each time that it has doubled


class NarrowingDesign:
    """A `Design` that ends by asking for every coalition that has weight.

    `assumptions` gives those of each column. It is called once a level has been told, since
    outputs have no names before that.
    """

    def __init__(self, orders: Orders, assumptions: Callable[[], Sequence[Assumptions]]) -> None:
        self._n_groups, self._values_wanted = orders.n_groups, values_over(orders)
        self._assumptions = assumptions
        self._taken: set[int] = set()
        self._order = heaviest_first(orders)
        self._scored: dict[int, Assumptions] | None = None  # by column
        self._masks: list[Words] = []
        self._values: list[Floats] = []
        self._told = 0
        self._next_scoring = 2.0

    def tell(self, masks: Sequence[int], values: Floats) -> None:
        self._taken.update(masks)
        if self._n_groups > MAX_SCORED_GROUPS or np.isnan(values).all():
            return
        if self._scored is None:
            self._scored = _choose_columns(self._assumptions(), self._n_groups)
        self._masks.append(words_from_ints(masks, self._n_groups))
        self._values.append(values[:, list(self._scored)])
        self._told += len(masks)

    def ask(self, count: int) -> list[int]:
        if self._scored and self._told >= self._next_scoring:
            self._order = self._by_score(list(self._scored.values()))
            self._next_scoring = self._told * (_GROWTH if self._told < _LATE else 2)
        asked = []
        for mask in islice((mask for mask in self._order if mask not in self._taken), count):
            self._taken.add(mask)
            asked.append(mask)
        return asked

    def _by_score(self, assumptions: Sequence[Assumptions]) -> Iterator[int]:
        n_groups, every = self._n_groups, 1 << self._n_groups
        coalitions = Coalitions(np.concatenate(self._masks), ("",) * n_groups)
        columns = [Column.of(coalitions, levels) for levels in np.concatenate(self._values).T]
        fits = list(map(_envelopes, columns, assumptions))
        weights, masses = np.zeros(every), self._values_wanted.masses()
        weights[self._values_wanted.coalitions[:, 0]] = masses
        # The small constant leaves coalitions that are pinned down in the order of their weight.
        scores = weights * sum(map(_relative_gaps, fits), start=np.full(every, 1e-6))
        # Single precision keeps rounding in the output's last bits from breaking ties.
        order = map(int, np.argsort(-scores.astype(np.float32), kind="stable")[: len(masses)])
        yield from (0, every - 1)
        while len(self._taken) < min(2 * n_groups + 2, len(masses)):
            yield next(order)
        until = min(len(masses), min(MAX_LOOKAHEAD, MAX_SCORED_LEVELS >> n_groups) // len(columns))
        if len(self._taken) < until:
            each = zip(columns, assumptions, fits, strict=True)
            outlooks = [Outlook(*parts) for parts in each if Outlook.applies(*parts[1:])]
            yield from by_expected_gain(outlooks, weights, self._taken, until if outlooks else 0)
        yield from order


def _choose_columns(assumptions: Sequence[Assumptions], n_groups: int) -> dict[int, Assumptions]:
    """An even sample of the columns that have assumptions."""
    columns = [column for column, assumed in enumerate(assumptions) if assumed]
    most = min(MAX_SCORED_COLUMNS, MAX_SCORED_LEVELS >> n_groups)
    stride = max(1, math.ceil(len(columns) / most))
    return {column: assumptions[column] for column in columns[::stride]}


def _envelopes(column: Column, assumptions: Assumptions) -> Envelopes:
    return envelopes(column, assumptions, residuals(column, assumptions))


def _relative_gaps(fit: Envelopes) -> Floats:
    """U - L as a fraction of the widest finite one; an open gap counts as twice that."""
    gaps = (fit.greatest - fit.least).clip(min=0)
    widest = gaps.max(where=gaps < np.inf, initial=0.0)
    return np.asarray((gaps / (widest or 1.0)).clip(max=2.0))
