"""A plan whose tasks are all known in advance."""

import numpy as np

from shapmill.core.arrays import Words
from shapmill.core.table import distinct_rows, first_appearances
from shapmill.core.tasks import Rows, Tasks
from shapmill.games.listing import needed_coalitions
from shapmill.problems.comparisons import Comparison


class ListedPlan:
    """The listed tasks in order, less those told before the first ask; `most` at the most."""

    learns_from_values = False

    def __init__(self, tasks: Tasks, most: int) -> None:
        self._tasks, self._most = tasks, most
        self._asked = 0

    def tell(self, rows: Rows) -> None:
        if len(rows) and not self._asked:
            self._tasks = self._tasks[first_appearances(self._tasks, after=rows.tasks)]

    def ask(self, count: int) -> Tasks:
        start, self._asked = self._asked, self._asked + min(count, self.remaining)
        return self._tasks[start : self._asked]

    @property
    def remaining(self) -> int:
        return max(0, min(self._most, len(self._tasks)) - self._asked)


def exact_tasks(comparisons: list[Comparison], draws: list[int]) -> Tasks:
    """All that exact values need, one whole table after another."""
    masks = exact_masks(comparisons)
    return Tasks(np.tile(masks, (len(draws), 1)), np.repeat(np.array(draws), len(masks)))


def exact_masks(comparisons: list[Comparison]) -> Words:
    """Every endpoint first, and a simulation that several comparisons share only once."""
    lists = [each.stored_masks(needed_coalitions(each.orders)) for each in comparisons]
    if len(lists) == 1:
        return lists[0]
    masks = np.concatenate([*(masks[:2] for masks in lists), *lists])
    return masks[np.sort(distinct_rows(masks)[0])]
