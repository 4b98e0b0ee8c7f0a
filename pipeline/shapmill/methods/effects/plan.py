"""Draw after draw, until the budget is spent or the intervals are narrow enough."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shapmill.core.errors import InputError
from shapmill.core.outputs import Layout
from shapmill.core.table import Table
from shapmill.core.tasks import Rows, Tasks
from shapmill.methods.effects.columns import LEAST_DRAWS, Columns
from shapmill.methods.effects.designs import Design
from shapmill.study.effects.inputs import Inputs

DEFAULT_DRAWS = 256
MOST_SIMULATIONS = 2**25
_MOST_WITHOUT_BUDGET = 2**22
_FIRST_CHECK = 64  # draws; a spread seen in fewer is too often small by luck


def draws_allowed(design: Design, budget: int | None, has_tolerance: bool) -> int:
    if budget is None:
        return _MOST_WITHOUT_BUDGET // design.width if has_tolerance else DEFAULT_DRAWS
    if not LEAST_DRAWS * design.width <= budget <= MOST_SIMULATIONS:
        raise InputError(
            f"The budget must be from {LEAST_DRAWS * design.width:,} ({LEAST_DRAWS} draws of "
            f"{design.width} simulations) to {MOST_SIMULATIONS:,}, not {budget:,}. "
            f"{DEFAULT_DRAWS * design.width:,} is a good start; fewer groups need less."
        )
    return budget // design.width


@dataclass(frozen=True)
class Tolerance:
    inputs: Inputs
    seed: int
    layout: Callable[[], Layout]
    tolerance: float

    def ends_run(self, rows: Rows) -> bool:
        """When more draws are of no use. They mend no gap, but may show a rare event."""
        columns = Columns(Table.of(rows, self.layout()), self.inputs, self.seed)
        return all(
            finding.state == "gaps"
            or (finding.state == "constant" and len(columns.draws) * self.tolerance >= 3)
            or finding.is_within(self.tolerance)
            for finding in columns.findings()
        )


class DrawPlan:
    """Tasks are numbered draw by draw. With a goal, it waits for each stage before the next."""

    def __init__(self, design: Design, most_draws: int, goal: Tolerance | None = None) -> None:
        self.learns_from_values = goal is not None
        self._design, self._goal = design, goal
        self._is_told = np.zeros(most_draws * design.width, dtype=np.bool_)
        self._rows: list[Rows] = []
        self._next, self._end = 0, len(self._is_told)
        self._stage_end = min(self._end, _FIRST_CHECK * design.width) if goal else self._end
        self._unasked, self._in_flight = self._end, 0

    @property
    def remaining(self) -> int:
        return self._unasked

    def tell(self, rows: Rows) -> None:
        width = self._design.width
        numbers = rows.tasks.draws * width + self._design.positions(rows.tasks.masks)
        numbers = np.unique(numbers[numbers < self._end])
        numbers = numbers[~self._is_told[numbers]]
        self._is_told[numbers] = True
        was_asked = int((numbers < self._next).sum())
        self._in_flight -= was_asked
        self._unasked -= len(numbers) - was_asked
        if self._goal is not None:
            self._rows.append(rows)
            # What an earlier run began is finished first, and counts in the first check.
            self._stage_end = max(self._stage_end, int(numbers.max(initial=0) // width + 1) * width)
            self._advance(self._goal)

    def ask(self, count: int) -> Tasks:
        numbers = np.empty(0, dtype=np.int64)
        while len(numbers) < count and self._next < self._stage_end:
            window = self._is_told[self._next : self._stage_end][: max(count, 2**12)]
            wanted = count - len(numbers)
            new = self._next + np.flatnonzero(~window)[:wanted]
            self._next = int(new[-1]) + 1 if len(new) == wanted else self._next + len(window)
            numbers = np.concatenate([numbers, new])
        self._unasked -= len(numbers)
        self._in_flight += len(numbers)
        draws, positions = np.divmod(numbers, self._design.width)
        distinct, which = np.unique(draws, return_inverse=True)
        return Tasks(self._design.masks(distinct)[which, positions], draws)

    def _advance(self, goal: Tolerance) -> None:
        if self._in_flight or not self._unasked:
            return
        if not self._is_told[self._next : self._stage_end].all():
            return
        self._rows = [Rows.join(self._rows)]
        if goal.ends_run(self._rows[0]):
            self._unasked = 0
        else:
            width = self._design.width
            self._stage_end = min(self._end, _next_check(self._stage_end // width) * width)


def _next_check(draws: int) -> int:
    """64, 96, 128, 192 and so on: each look is a chance to stop on a lucky interval."""
    half_power = 1 << draws.bit_length() >> 2
    return (draws // half_power + 1) * half_power
