"""The tables of a decomposition: its values and, in detail, other measures and interactions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.decomposition import Attribution, Decomposition
from shapmill.core.outputs import Output
from shapmill.reports import wording
from shapmill.reports.digits import Digits
from shapmill.reports.layout import Block, Column, Row, Table, one_line
from shapmill.reports.selection import (
    depths,
    has_numbers,
    is_comparison,
    is_estimate,
    labels_at,
    part,
    spread,
    top_rows,
)

MOST_CELLS = 24  # an array output up to this size is shown whole
SAMPLE_CELLS = 6
MOST_PAIRS = 15
INTERVAL = "95% interval"


def tables_of(decomposition: Decomposition, *, detail: bool = False) -> list[Table]:
    return [
        table
        for attribution in decomposition.attributions
        for table in OutputTables(decomposition, attribution).tables(detail=detail)
    ]


def digits_of(cell: Attribution) -> Digits:
    """One format for all that a single number's decomposition shows in the output's units."""
    shown = cell.value if has_numbers(cell.value) else cell.bounds
    if shown is None or not np.any(shown, where=np.isfinite(shown)):
        shown = cell.total
    return Digits.for_values(shown, cell.interval)


@dataclass(frozen=True)
class OutputTables:
    """One output's tables. Each has a block of columns for each cell that is shown."""

    decomposition: Decomposition
    attribution: Attribution

    def tables(self, *, detail: bool) -> list[Table]:
        tables = [self._values()]
        if detail and not self.attribution.measures and any(depths(self.decomposition.groups)):
            tables[0] = replace(tables[0], legend=[*tables[0].legend, wording.NO_NESTED_DETAIL])
        if self.attribution.measures and (detail or self.decomposition.kind == "variance"):
            tables.append(self._measures())
        if detail and has_numbers(self.attribution.interactions):
            tables.append(self._interactions())
        return tables

    @property
    def _terms(self) -> wording.Terms:
        return wording.TERMS[self.decomposition.kind]

    def _values(self) -> Table:
        summary = [Row(label, summary=True) for label in (self._terms.total, *self._terms.levels)]
        standing = wording.standing(self.attribution)
        return Table(
            f"{self.attribution.output.name} ({standing})",
            "Group",
            self._group_rows() + summary,
            self._blocks(self._value_columns, self._bound_columns),
            [*self._caveats(), *self.attribution.notes],
            list(self._legend()),
            standing,
        )

    def _measures(self) -> Table:
        title = self._title(self._terms.measures)
        return Table(title, "Group", self._group_rows(), self._blocks(self._measure_columns))

    def _interactions(self) -> Table:
        groups = self.decomposition.groups
        names = [groups[row].name for row in top_rows(groups)]
        first, second = np.triu_indices(len(names), 1)
        pairs = np.asarray(self.attribution.interactions)[first, second].reshape(len(first), -1)
        strength = np.nan_to_num(np.abs(pairs)).max(axis=1)
        strongest = np.argsort(-strength, kind="stable")[:MOST_PAIRS]
        first, second = first[strongest], second[strongest]

        def columns(cell: Attribution) -> list[Column]:
            values = np.asarray(cell.interactions)[first, second]
            return [Column("Interaction", list(map(self._digits(cell).number, values)))]

        rows = [
            Row(one_line(f"{names[i]} x {names[j]}")) for i, j in zip(first, second, strict=True)
        ]
        notes = [f"The {len(rows)} strongest of {len(pairs):,} pairs; the JSON report has all."]
        title = self._title("pairwise interactions")
        return Table(title, "Pair", rows, self._blocks(columns), notes * (len(pairs) > len(rows)))

    def _title(self, subject: str) -> str:
        caveat = " (estimated)" if is_estimate(self.attribution) else ""
        return f"{self.attribution.output.name}: {subject}{caveat}"

    def _group_rows(self) -> list[Row]:
        groups = self.decomposition.groups
        nested = zip(groups, depths(groups), strict=True)
        return [Row(one_line(group.name), depth) for group, depth in nested]

    @cached_property
    def _cells(self) -> list[tuple[str, Attribution]]:
        output = self.attribution.output
        return [
            (one_line(labels_at(output, index, name_numbers=True)), part(self.attribution, index))
            for index in _shown_indices(output)
        ]

    @cached_property
    def _coarsest(self) -> Digits:
        return max((digits_of(cell) for _, cell in self._cells), key=lambda digits: digits.place)

    def _digits(self, cell: Attribution) -> Digits:
        """The cell's own, unless one digit fewer lines it up with the others."""
        own, common = digits_of(cell), self._coarsest
        if cell.interval is None and common.place - own.place <= 1:
            return replace(common, negligible=own.negligible)
        return own

    def _blocks(self, *builders: Callable[[Attribution], list[Column]]) -> list[Block]:
        blocks = (Block(label, build(cell)) for label, cell in self._cells for build in builders)
        return [block for block in blocks if block.columns]

    def _value_columns(self, cell: Attribution) -> list[Column]:
        if self._shows_bounds and _min_norm_alone(cell):
            return []
        digits = self._digits(cell)
        heading = self._terms.estimate if is_estimate(self.attribution) else self._terms.value
        return [
            _column(heading, digits.number, cell.value, self._summary(cell, digits)),
            *_interval_columns(digits, cell.interval, self._blank),
            *self._share_columns(cell),
        ]

    @property
    def _blank(self) -> list[str]:
        return [""] * (1 + len(self._terms.levels))

    def _summary(self, cell: Attribution, digits: Digits) -> list[str]:
        total_digits = digits.for_total(float(cell.total))
        levels = [float(cell.baseline), float(cell.counterfactual)] if self._terms.levels else []
        return [
            total_digits.number(float(cell.total)),
            *map(total_digits.for_levels(levels).number, levels),
        ]

    def _share_columns(self, cell: Attribution) -> list[Column]:
        if not has_numbers(cell.value):
            return []
        ends = cell.share_interval
        if ends is None and cell.interval is not None and has_numbers(cell.share):
            ends = cell.interval / abs(cell.total)
        digits = Digits.for_shares(ends)
        whole = digits.number(1.0 if has_numbers(cell.share) else np.nan)
        return [
            _column(self._terms.share, digits.number, cell.share, [whole, *self._blank[1:]]),
            *_interval_columns(digits, cell.share_interval, self._blank),
        ]

    def _bound_columns(self, cell: Attribution) -> list[Column]:
        if cell.bounds is None or not self._shows_bounds:
            return []
        digits = self._digits(cell)
        columns = [
            _column("Lower bound", digits.lower, cell.bounds[:, 0], self._blank),
            _column("Upper bound", digits.upper, cell.bounds[:, 1], self._blank),
        ]
        if cell.min_norm is not None and has_numbers(cell.min_norm):
            foot = self._summary(cell, digits) if _min_norm_alone(cell) else self._blank
            columns.append(_column("Min. norm", digits.number, cell.min_norm, foot))
        return columns

    @cached_property
    def _shows_bounds(self) -> bool:
        """Not on a full table, where they are the values, nor wholly open beside estimates."""
        whole = self.attribution
        if whole.status == "exact" or whole.bounds is None or np.isnan(whole.bounds).all():
            return False
        return has_numbers(whole.bounds) or not has_numbers(whole.value)

    def _measure_columns(self, cell: Attribution) -> list[Column]:
        columns = []
        for key, values in cell.measures.items():
            ends = cell.measure_intervals.get(key)
            is_share = self.decomposition.kind == "variance"
            digits = Digits.for_shares(ends) if is_share else self._digits(cell)
            columns.append(_column(wording.MEASURES.get(key, key), digits.number, values))
            columns += _interval_columns(digits, ends)
        return columns

    def _legend(self) -> Iterable[str]:
        whole = self.attribution
        if whole.bounds is not None and self._shows_bounds:
            yield wording.BOUNDS
            if np.isinf(whole.bounds).any():
                yield wording.OPEN_BOUNDS
            if has_numbers(whole.min_norm):
                yield wording.MIN_NORM

    def _caveats(self) -> Iterable[str]:
        whole = self.attribution
        if is_estimate(whole) and has_numbers(whole.value) and not has_numbers(whole.interval):
            yield wording.NO_INTERVAL
        if (shown := len(self._cells)) < whole.output.size:
            yield (f"Showing {shown} of {whole.output.size:,} cells; the CSV report has them all.")


def _shown_indices(output: Output) -> list[tuple[int, ...]]:
    """All cells of a small array or a sample of a large one, and always every comparison."""
    if output.size <= MOST_CELLS:
        return spread(output.shape, MOST_CELLS)
    if not is_comparison(output):
        return spread(output.shape, SAMPLE_CELLS)
    rest = spread(output.shape[1:], max(2, SAMPLE_CELLS // output.shape[0]))
    return [(comparison, *index) for comparison in range(output.shape[0]) for index in rest]


def _min_norm_alone(cell: Attribution) -> bool:
    """With no estimates, it is the minimum norm solution that adds up to the total."""
    return has_numbers(cell.min_norm) and not has_numbers(cell.value)


def _column(
    heading: str, write: Callable[[float], str], values: Floats, foot: Sequence[str] = ()
) -> Column:
    return Column(heading, [*map(write, values), *foot])


def _interval_columns(
    digits: Digits, ends: Floats | None, foot: Sequence[str] = ()
) -> list[Column]:
    if ends is None or np.isnan(ends).all():
        return []
    return [Column(INTERVAL, [*(digits.interval(low, high) for low, high in ends), *foot])]
