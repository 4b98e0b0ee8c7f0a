"""The tables of a decomposition: its values and, in detail, other measures and interactions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapmill.core.arrays import Floats, anywhere, is_blank
from shapmill.core.decomposition import Attribution, Decomposition
from shapmill.reports import wording
from shapmill.reports.by_cell import Cell, by_cell
from shapmill.reports.digits import Digits
from shapmill.reports.layout import Block, Column, Row, Table, one_line
from shapmill.reports.selection import (
    depths,
    has_numbers,
    is_comparison,
    is_estimate,
    labels_at,
    magnitudes,
    part,
    spread,
    top_rows,
)

MOST_CELLS = 24  # an array output up to this size is shown whole
SAMPLE_CELLS = 6
MOST_ROWS, SAMPLE_ROWS = 36, 12  # the same, with cells as rows
WIDTH = 100  # characters, at which the two layouts are compared
NARROW = 75  # and about those of a printed page
MOST_PAIRS = 15
INTERVAL = "95% interval"


def tables_of(decomposition: Decomposition, *, detail: bool = False) -> list[Table]:
    tables, chained = [], {each.output.name: each for each in decomposition.chained}
    for attribution in decomposition.attributions:
        tables += _tables_for(decomposition, attribution, detail)
        if total := chained.get(attribution.output.name):
            renamed = replace(total.output, name=f"{total.output.name}, chained total")
            tables += _tables_for(decomposition, replace(total, output=renamed), detail=False)
    return tables


def _tables_for(
    decomposition: Decomposition, attribution: Attribution, detail: bool
) -> list[Table]:
    """With an array's cells as rows, if as columns they take several panels and more lines."""

    def showing(most: int, sample: int) -> OutputTables:
        return OutputTables(decomposition, attribution, _shown_indices(attribution, most, sample))

    upright, output = showing(MOST_CELLS, SAMPLE_CELLS), attribution.output
    values = upright.values(detail=detail)
    has_cells = len(output.axes) > is_comparison(output) and decomposition.kind != "variance"
    if has_cells and len(_panels(values)) > 1 and _lines(upright.by_cell(values)) < _lines(values):
        rows, few = showing(MOST_ROWS, SAMPLE_ROWS), showing(SAMPLE_CELLS, SAMPLE_CELLS)
        values = rows.values(detail=detail)
        table = rows.by_cell(values)
        if not detail and table.has_labels and len(_panels(table, NARROW)) > 1:
            values = replace(values, legend=[*values.legend, wording.NO_MEMBERS])
            table = rows.by_cell(values, with_members=False)
        return [table, *few.others(detail=detail)]
    return [values, *upright.others(detail=detail)]


def _panels(table: Table, width: int = WIDTH) -> list[Table]:
    return table.panels(width - table.heading_width)


def _lines(table: Table) -> int:
    return sum(len(panel.rows) + 4 for panel in _panels(table))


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
    indices: Sequence[tuple[int, ...]]

    def values(self, *, detail: bool) -> Table:
        table = self._values()
        if detail and self.attribution.is_too_large_for_detail:
            return replace(table, notes=[*table.notes, wording.TOO_LARGE_FOR_DETAIL])
        if detail and self.decomposition.orders and not has_numbers(self.attribution.interactions):
            return replace(table, legend=[*table.legend, wording.NO_INTERACTIONS])
        return table

    def others(self, *, detail: bool) -> list[Table]:
        tables = []
        if self.attribution.measures and (detail or self.decomposition.kind == "variance"):
            tables.append(self._measures())
        if detail and has_numbers(self.attribution.interactions):
            tables.append(self._interactions())
        return [replace(table, notes=[*table.notes, *self._abbreviation()]) for table in tables]

    def by_cell(self, values: Table, *, with_members: bool = True) -> Table:
        """The table of `values` on its side, without shares and levels."""
        output, cells = self.attribution.output, []
        skipped = int(is_comparison(output))
        inner = replace(output, axes=output.axes[skipped:])
        for index, (_, cell) in zip(self.indices, self._cells, strict=True):
            section = one_line(str(output.axes[0].labels[index[0]])) * skipped
            label = one_line(labels_at(inner, index[skipped:], name_numbers=len(inner.axes) > 1))
            amounts = self._amount_columns(cell)
            others = [*amounts[1:], *self._bound_columns(cell)]
            cells.append(Cell(section, label, amounts[0].cells if amounts else None, others))
        rows, blocks = by_cell(
            cells, self.decomposition.groups, self._terms.total, with_members=with_members
        )
        heading = one_line(inner.axes[0].name) if len(inner.axes) == 1 else "Cell"
        legend = [*values.legend, wording.BY_CELL]
        return replace(values, row_heading=heading, rows=rows, blocks=blocks, legend=legend)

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
        every = np.asarray(self.attribution.interactions)
        pairs = [every[pair] for pair in zip(first, second, strict=True)]
        strength = np.array([np.nan_to_num(np.abs(pair)).max() for pair in pairs])
        strongest = np.argsort(-strength, kind="stable")[:MOST_PAIRS]
        first, second = first[strongest], second[strongest]

        def columns(cell: Attribution) -> list[Column]:
            values, ends = np.asarray(cell.interactions)[first, second], cell.interaction_intervals
            digits = self._digits(cell)
            return [
                _column("Interaction", digits.number, values),
                *_interval_columns(digits, None if ends is None else ends[first, second]),
            ]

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
            for index in self.indices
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
        return [*self._amount_columns(cell), *self._share_columns(cell)]

    def _amount_columns(self, cell: Attribution) -> list[Column]:
        if self._shows_bounds and _min_norm_alone(cell):
            return []
        digits = self._digits(cell)
        heading = self._terms.estimate if is_estimate(self.attribution) else self._terms.value
        return [
            _column(heading, digits.number, cell.value, self._summary(cell, digits)),
            *_interval_columns(digits, cell.interval, self._blank),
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
        if whole.status == "exact" or whole.bounds is None or is_blank(whole.bounds):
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
            if anywhere(np.isinf, whole.bounds):
                yield wording.OPEN_BOUNDS
            if has_numbers(whole.min_norm):
                yield wording.MIN_NORM

    def _caveats(self) -> Iterable[str]:
        whole = self.attribution
        if is_estimate(whole) and has_numbers(whole.value) and not has_numbers(whole.interval):
            yield wording.NO_INTERVAL
        yield from self._abbreviation()

    def _abbreviation(self) -> Iterable[str]:
        whole = self.attribution
        if (shown := len(self._cells)) < whole.output.size:
            yield (f"Showing {shown} of {whole.output.size:,} cells; the CSV report has them all.")


def _shown_indices(attribution: Attribution, most: int, sample: int) -> list[tuple[int, ...]]:
    """All cells of a small array or a sample of a large one, and always every comparison."""
    output, sizes = attribution.output, magnitudes(attribution)
    if output.size <= most:
        return spread(sizes, most)
    if not is_comparison(output):
        return spread(sizes, sample)
    rest = spread(sizes.sum(axis=0), max(2, sample // output.shape[0]))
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
    return [
        Column(
            INTERVAL, [*(digits.interval(low, high) for low, high in ends), *foot], is_attached=True
        )
    ]
