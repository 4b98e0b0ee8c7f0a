"""Ceteris paribus and leave-one-out effects: a group's step when it goes first, or last."""

from collections.abc import Sequence

import numpy as np

from shapmill.core.arrays import Ints, Words
from shapmill.core.masks import words_from_ints
from shapmill.core.table import distinct_rows
from shapmill.games.weights import Steps, StepWeights
from shapmill.problems.orders import Orders


class EndSteps(StepWeights):
    """Only for the groups that the orders let go first, or last."""

    def __init__(self, orders: Orders, is_last: bool) -> None:
        super().__init__(orders)
        end = words_from_ints([((1 << orders.n_groups) - 1) * is_last], orders.n_groups)
        neighbours = end ^ orders.hierarchy.masks
        self._rows = np.flatnonzero(orders.admits(neighbours))
        self._ends, self._is_last = np.vstack([end, neighbours[self._rows]]), is_last

    @property
    def rows(self) -> Ints:
        return self._rows

    def listed(self) -> tuple[Words, Sequence[Steps]]:
        first, which = distinct_rows(self._ends)
        end, *others = which[:, None]
        pairs = ((other, end) if self._is_last else (end, other) for other in others)
        return self._ends[first], [Steps(*pair, np.ones(1)) for pair in pairs]


def ceteris_paribus(orders: Orders) -> EndSteps:
    return EndSteps(orders, is_last=False)


def leave_one_out(orders: Orders) -> EndSteps:
    return EndSteps(orders, is_last=True)
