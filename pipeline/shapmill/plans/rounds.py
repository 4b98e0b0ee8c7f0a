"""Round after round, until the budget is spent or the intervals are narrow enough."""

from dataclasses import dataclass

import numpy as np

from shapmill.core.errors import InputError
from shapmill.core.plan import Record
from shapmill.core.tasks import Rows, Tasks
from shapmill.estimators.variance.findings import LEAST_ROUNDS, Columns
from shapmill.estimators.variance.rounds import Rounds
from shapmill.plans.told import told_rows

DEFAULT_ROUNDS = 256
MOST_SIMULATIONS = 2**25
_MOST_WITHOUT_BUDGET = 2**22
_FIRST_CHECK = 32  # rounds; a spread seen in fewer is too often small by luck


def rounds_allowed(width: int, budget: int | None, has_tolerance: bool) -> int:
    if budget is None:
        return _MOST_WITHOUT_BUDGET // width if has_tolerance else DEFAULT_ROUNDS
    if not LEAST_ROUNDS * width <= budget <= MOST_SIMULATIONS:
        raise InputError(
            f"The budget must be from {LEAST_ROUNDS * width:,} ({LEAST_ROUNDS} rounds of "
            f"{width} simulations) to {MOST_SIMULATIONS:,}, not {budget:,}. "
            f"{DEFAULT_ROUNDS * width:,} is a good start; fewer groups need less."
        )
    return budget // width


@dataclass(frozen=True)
class Tolerance:
    rounds: Rounds
    record: Record
    tolerance: float

    def ends_run(self, told: Tasks) -> bool:
        """When more rounds are of no use. They mend no gap, but may show a rare event."""
        columns = Columns(told_rows(self.record.table(), told), self.rounds)
        if columns.unvaried:
            return False
        does_vary = False
        for finding in columns.findings():
            if not (finding.state in ("gaps", "constant") or finding.is_within(self.tolerance)):
                return False
            does_vary |= finding.state != "constant"
        return does_vary or len(columns.rows) >= DEFAULT_ROUNDS


class RoundPlan:
    """Simulations in the order of their numbers. With a goal, each stage ends before the next."""

    learns_from_values = False

    def __init__(self, rounds: Rounds, most_rounds: int, goal: Tolerance | None = None) -> None:
        self._rounds, self._goal = rounds, goal
        self._is_told = np.zeros(most_rounds * rounds.width, dtype=np.bool_)
        self._told: list[Tasks] = []
        self._next, self._end = 0, len(self._is_told)
        self._stage_end = min(self._end, _FIRST_CHECK * rounds.width) if goal else self._end
        self._unasked, self._in_flight = self._end, 0

    @property
    def remaining(self) -> int:
        self._advance()
        return self._unasked

    def tell(self, rows: Rows) -> None:
        width = self._rounds.width
        numbers = self._rounds.numbers(rows.tasks)
        numbers = np.unique(numbers[numbers < self._end])
        numbers = numbers[~self._is_told[numbers]]
        self._is_told[numbers] = True
        was_asked = int((numbers < self._next).sum())
        self._in_flight -= was_asked
        self._unasked -= len(numbers) - was_asked
        if self._goal is not None:
            self._told.append(rows.tasks)
            # What an earlier run began is finished first, and counts in the first check.
            self._stage_end = max(self._stage_end, int(numbers.max(initial=0) // width + 1) * width)

    def ask(self, count: int) -> Tasks:
        self._advance()
        numbers = np.empty(0, dtype=np.int64)
        while len(numbers) < count and self._next < self._stage_end:
            window = self._is_told[self._next : self._stage_end][: max(count, 2**12)]
            wanted = count - len(numbers)
            new = self._next + np.flatnonzero(~window)[:wanted]
            self._next = int(new[-1]) + 1 if len(new) == wanted else self._next + len(window)
            numbers = np.concatenate([numbers, new])
        self._unasked -= len(numbers)
        self._in_flight += len(numbers)
        return self._rounds.tasks(numbers)

    def _advance(self) -> None:
        """Not while being told, since the rows of an earlier run come in several blocks."""
        if self._goal is None or self._in_flight or not self._unasked:
            return
        if not self._is_told[self._next : self._stage_end].all():
            return
        self._told = [Tasks.join(self._told)]
        if self._goal.ends_run(self._told[0]):
            self._unasked = 0
        else:
            width = self._rounds.width
            self._stage_end = min(self._end, _next_check(self._stage_end // width) * width)


def _next_check(rounds: int) -> int:
    """32, 48, 64, 96 and so on: each look is a chance to stop on a lucky interval."""
    half_power = 1 << rounds.bit_length() >> 2
    return (rounds // half_power + 1) * half_power
