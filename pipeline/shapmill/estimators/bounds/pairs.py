"""Finds two known coalitions that differ by more than limits on the steps allow."""

from functools import cached_property

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.core.masks import members_from_words
from shapmill.estimators.bounds.envelopes import lower_to_fit
from shapmill.estimators.bounds.known import Coalitions, Column

MAX_COMPARED = 2048  # coalitions compared each with each, when there are too many groups to list


def reach(starts: Bools, ends: Bools, step_limits: Floats) -> Floats:
    """The most that f(T) - f(S) can be: sum of hi_i over T - S, less sum of lo_i over S - T."""
    total = np.zeros((len(starts), len(ends)))
    least, most = step_limits.T
    for left, right, limit in ((~starts, ends, most), (starts, ~ends, -least)):
        is_open = np.isinf(limit)
        if limit[~is_open].any():
            total += (left * np.where(is_open, 0.0, limit)) @ right.T
        if is_open.any():
            total[(left & is_open).astype(np.float32) @ right.T.astype(np.float32) > 0] = np.inf
    return total


class PairSearch:
    """Searches any number of columns of one table, under the same limits."""

    def __init__(self, coalitions: Coalitions, step_limits: Floats) -> None:
        self._coalitions = coalitions
        self._step_limits = step_limits

    @property
    def exhaustive(self) -> bool:
        return self._coalitions.listable or len(self._coalitions) <= MAX_COMPARED

    def find(self, column: Column) -> tuple[int, int] | None:
        """Rows S and T, such that f(T) - f(S) is too large."""
        rows, n_groups = len(self._coalitions), self._coalitions.n_groups
        if rows < 2 or np.isinf(self._step_limits).all():
            return None
        if self._coalitions.listable and (rows > MAX_COMPARED or rows**2 > 1 << n_groups):
            return self._through_envelope(column)
        starts, ends, allowed = self._comparisons
        wrong = column.levels[ends] - column.levels[starts] > allowed + column.rounding
        return self._nearest(starts[wrong], ends[wrong])

    def _through_envelope(self, column: Column) -> tuple[int, int] | None:
        masks, n_groups = self._coalitions.masks, self._coalitions.n_groups
        greatest = lower_to_fit(column.dense(np.inf), self._step_limits)
        excess = np.nan_to_num(column.levels - greatest[masks[:, 0]])
        end = int(excess.argmax())
        if excess[end] <= column.rounding:
            return None
        allowed = np.zeros(len(masks))
        target = members_from_words(masks[[end]], n_groups)[0]
        for group, (least, most) in enumerate(self._step_limits.tolist()):
            differs = (masks[:, 0] ^ masks[end, 0]) >> np.uint64(group) & np.uint64(1) == 1
            allowed[differs] += most if target[group] else -least
        starts = np.flatnonzero(column.levels[end] - column.levels > allowed + column.rounding)
        return self._nearest(starts, np.full_like(starts, end))

    @cached_property
    def _comparisons(self) -> tuple[Ints, Ints, Floats]:
        """Pairs of rows, and the finite limit on their difference."""
        sizes, n_groups = self._coalitions.sizes, self._coalitions.n_groups
        rows = np.argsort(np.minimum(sizes, n_groups - sizes), kind="stable")[:MAX_COMPARED]
        members = members_from_words(self._coalitions.masks[rows], n_groups)
        allowed = reach(members, members, self._step_limits)
        starts, ends = np.nonzero(allowed < np.inf)
        parts = [(rows[starts], rows[ends], allowed[starts, ends])]
        if not self.exhaustive:
            for group, (least, most) in enumerate(self._step_limits.tolist()):
                below, above = self._coalitions.neighbours(group)
                parts.append((below, above, np.full(len(below), most)))
                parts.append((above, below, np.full(len(below), -least)))
        starts, ends, limits = map(np.concatenate, zip(*parts, strict=True))
        return starts, ends, limits

    def _nearest(self, starts: Ints, ends: Ints) -> tuple[int, int] | None:
        """The pair that differs in the fewest groups is the easiest to check by eye."""
        if not len(starts):
            return None
        masks = self._coalitions.masks
        nearest = np.bitwise_count(masks[starts] ^ masks[ends]).sum(axis=1).argmin()
        return int(starts[nearest]), int(ends[nearest])
