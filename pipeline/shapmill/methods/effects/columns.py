"""The effects on each number that the simulator returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.table import Table
from shapmill.methods.effects.control import ControlVariate
from shapmill.methods.effects.designs import EFFECT, Design, choose_design
from shapmill.methods.effects.draws import Draws
from shapmill.methods.effects.hierarchy import Hierarchy
from shapmill.methods.effects.tally import Estimate, Tally
from shapmill.study.effects.inputs import Inputs
from shapmill.study.effects.points import SCRAMBLES

LEAST_DRAWS = SCRAMBLES
_MOST_SURROGATES = 32
_ROUNDING_STEPS = 8  # an output that spans no more floats than this does not vary


class Finding(NamedTuple):
    """With gaps, the estimate is that of the whole draws, and is no answer."""

    state: Literal["estimated", "too few draws", "constant", "gaps"]
    estimate: Estimate | None = None

    def is_within(self, tolerance: float) -> bool:
        """Whether each effect, as a share and as a variance, is known to a part of the whole."""
        if self.estimate is None:
            return False
        reach = self.estimate.value_reach[EFFECT], self.estimate.share_reach[EFFECT]
        return bool(
            ((reach[0] <= tolerance * self.estimate.variance) & (reach[1] <= tolerance)).all()
        )


@dataclass(frozen=True)
class Columns:
    table: Table
    inputs: Inputs
    seed: int

    @cached_property
    def design(self) -> Design:
        return choose_design(self.inputs, self.seed)

    @cached_property
    def draws(self) -> Draws:
        return Draws.of(self.table, self.design)

    def levels(self, column: int) -> Floats:
        return self.draws.levels(self.table.read_columns(slice(column, column + 1))[:, 0])

    def findings(self) -> Iterator[Finding]:
        """One for each column of the layout, in order."""
        for block in self.table.column_blocks():
            for column, values in enumerate(self.table.read_columns(block).T, start=block.start):
                yield self._find(self.draws.levels(values), column in self._controlled)

    @cached_property
    def _control(self) -> ControlVariate:
        return ControlVariate(self.inputs, self.seed, np.arange(len(self.draws)))

    @cached_property
    def _controlled(self) -> set[int]:
        """Each surrogate takes a fit, so only the smallest outputs get them."""
        chosen: set[int] = set()
        for output in sorted(self.table.layout.outputs, key=lambda output: output.size):
            if len(chosen) + output.size <= _MOST_SURROGATES and self._control.can_help:
                columns = self.table.layout.columns[output.name]
                chosen.update(range(columns.start, columns.stop))
        return chosen

    @cached_property
    def _top_rows(self) -> list[int]:
        return Hierarchy(self.inputs.grouping).families[None]

    def _find(self, levels: Floats, is_controlled: bool) -> Finding:
        whole = np.flatnonzero(~np.isnan(levels).any(axis=1))
        has_gaps = len(whole) < len(levels)
        if len(whole) < LEAST_DRAWS:
            return Finding("gaps" if has_gaps else "too few draws")
        levels = levels[whole] if has_gaps else levels
        spread = float(np.ptp(levels))
        if spread <= _ROUNDING_STEPS * np.spacing(abs(levels[0, 0])):
            return Finding("gaps" if has_gaps else "constant")
        levels = (levels - levels[0, 0]) / spread
        tally = Tally.of(self.design, whole, levels)
        if is_controlled and not has_gaps:
            tally = self._control.correct(tally, levels)
        estimate = tally.estimate(self._top_rows).times(spread * spread)
        return Finding("gaps" if has_gaps else "estimated", estimate)
