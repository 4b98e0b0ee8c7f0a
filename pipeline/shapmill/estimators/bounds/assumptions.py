"""What is assumed of the coalitions that have not been simulated."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Literal

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.core.decomposition import MOST_SUGGESTED
from shapmill.core.errors import InputError, suggest
from shapmill.core.outputs import Layout

Span = tuple[float, float]
Shape = Literal["supermodular", "submodular"]

OPEN: Span = (-math.inf, math.inf)
RISING: Span = (0.0, math.inf)
FALLING: Span = (-math.inf, 0.0)


@dataclass(frozen=True)
class Constraint:
    """sum over masks S of weights[S] f(S) <= limit, in levels f; the weights add up to 0."""

    weights: Mapping[int, float]
    limit: float
    text: str

    @classmethod
    def on_changes(cls, weights: Mapping[int, float], limit: float, text: str) -> "Constraint":
        """From weights on g(S) = f(S) - f(baseline)."""
        changes = {mask: weight for mask, weight in weights.items() if mask}
        on_levels = changes | {0: -math.fsum(changes.values())}
        return cls({mask: weight for mask, weight in on_levels.items() if weight}, limit, text)

    def among(self, groups: Sequence[int]) -> "Constraint":
        weights: dict[int, float] = defaultdict(float)
        for mask, weight in self.weights.items():
            weights[sum((mask >> group & 1) << bit for bit, group in enumerate(groups))] += weight
        return Constraint.on_changes(weights, self.limit, self.text)

    @property
    def size(self) -> float:
        """The factor by which it magnifies an error in the levels."""
        return sum(map(abs, self.weights.values()))


@dataclass(frozen=True, eq=False)
class Assumptions:
    """All that is assumed of one column. Each inequality may be missed by `slack`."""

    steps: tuple[Span, ...]  # the least and most that switching each group adds
    range: Span = OPEN
    shape: Shape | None = None
    constraints: tuple[Constraint, ...] = ()
    slack: float = 0.0

    def __bool__(self) -> bool:
        spans = (*self.steps, self.range)
        return bool(self.shape or self.constraints) or any(span != OPEN for span in spans)

    def among(self, groups: Sequence[int]) -> "Assumptions":
        """In a game of only these groups, where switching any other changes nothing."""
        if len(groups) == len(self.steps):
            return self
        constraints = tuple(each.among(groups) for each in self.constraints)
        return replace(self, steps=tuple(self.steps[g] for g in groups), constraints=constraints)

    @property
    def step_limits(self) -> Floats:
        """`steps` with the slack allowed, shaped (groups, 2)."""
        return np.add(self.steps, [-self.slack, self.slack])

    @property
    def level_limits(self) -> Span:
        return self.range[0] - self.slack, self.range[1] + self.slack

    @property
    def curvature_limits(self) -> Floats:
        """How much switching each group may change another group's step, shaped (groups, 2)."""
        span = {"supermodular": RISING, "submodular": FALLING, None: OPEN}[self.shape]
        return np.add([span] * len(self.steps), [-self.slack, self.slack])


@dataclass(frozen=True)
class Assumed:
    """A whole `[assume]` table. The keys of `by_name` are outputs or single cells of outputs."""

    groups: tuple[str, ...]
    common: Assumptions
    by_name: Mapping[str, Assumptions] = field(default_factory=dict)
    lines: tuple[str, ...] = ()  # for reports

    def __bool__(self) -> bool:
        return bool(self.common) or any(self.by_name.values())

    def among(self, names: Sequence[str]) -> "Assumed":
        groups = [self.groups.index(name) for name in names]
        by_name = {name: each.among(groups) for name, each in self.by_name.items()}
        return Assumed(tuple(names), self.common.among(groups), by_name, self.lines)

    def for_columns(
        self, layout: Layout, columns: Iterable[int] | None = None
    ) -> list[Assumptions]:
        """Those of the given columns, or of all."""
        cells, starts = self._named_cells(layout), [span.start for span in layout.columns.values()]
        by_output = [self.by_name.get(name, self.common) for name in layout.columns]
        return [
            cells.get(column, by_output[bisect(starts, column) - 1])
            for column in (range(layout.width) if columns is None else columns)
        ]

    def covers(self, layout: Layout) -> Bools:
        """Whether anything is assumed of each column."""
        by_output = [bool(self.by_name.get(name, self.common)) for name in layout.columns]
        covered = np.repeat(by_output, [output.size for output in layout.outputs])
        for column, assumptions in self._named_cells(layout).items():
            covered[column] = bool(assumptions)
        return covered

    def _named_cells(self, layout: Layout) -> dict[int, Assumptions]:
        """Cells' names are slow to make, so only an output that has one named is searched."""
        named = {
            column: cell
            for output in layout.outputs
            if output.axes and any(name.startswith(f"{output.name}[") for name in self.by_name)
            for column, cell in enumerate(output.cell_names(), layout.columns[output.name].start)
            if cell in self.by_name
        }
        known = {*layout.columns, *named.values()}
        for name in self.by_name:
            if name not in known:
                offered = (
                    chain([output.name], islice(output.cell_names(), MOST_SUGGESTED))
                    for output in layout.outputs
                )
                raise InputError(
                    f"[assume.outputs] names {name!r}, which is not an output. "
                    + suggest(name, chain.from_iterable(offered))
                )
        return {column: self.by_name[cell] for column, cell in named.items()}
