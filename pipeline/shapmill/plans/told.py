"""The part of a table that a plan goes by: the rows it was told, and a sample of the columns."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.core.outputs import Layout
from shapmill.core.table import Table, distinct_rows
from shapmill.core.tasks import Rows, Tasks
from shapmill.estimators.bounds.assumptions import Assumptions
from shapmill.games.derived import with_derived
from shapmill.problems.comparisons import Comparison

MOST_SAMPLED_COLUMNS = 1024


def told_rows(table: Table, told: Tasks) -> Table:
    """A store also has withdrawn rows, failures that await a retry, and results not yet told.

    Were those to count, a plan's choices would depend on timing and on the run's history.
    """
    which = distinct_rows(Tasks.join([told, table.tasks]).keys)[1]
    is_told = np.isin(which[len(told) :], which[: len(told)])
    kept = np.flatnonzero(is_told & (table.done | table.failed))
    if len(kept) == len(table.status):
        return table
    bare = Table.of(table.rows(kept, with_values=False), table.layout)
    return replace(bare, read=lambda rows, columns: table.read(kept[rows], columns))


class ColumnSample:
    """The columns that designs learn from, derived ones included: all of a narrow table's.

    A wide table's are chosen by the first row that has a number, however rows are cut into blocks.
    """

    def __init__(self, analysis: Analysis, layout: Callable[[], Layout], by_bounds: bool) -> None:
        self._analysis, self._layout, self._by_bounds = analysis, layout, by_bounds
        self.columns: Ints = np.empty(0, dtype=np.int64)  # until they are chosen

    def of(self, values: Floats) -> Floats:
        """From the simulated columns of some rows."""
        if values.shape[1] and (analysis := self._analysis).formulas:
            tasks = Tasks.crossing([0], range(len(values)), analysis.spec.n_bits)
            simulated = Table.of(Rows.returned(tasks, values), self._layout())
            table = with_derived(simulated, analysis.formulas, analysis.spec, is_needed=False)
            values = table.read_columns(slice(0, table.layout.width))
        if not len(self.columns):
            self._choose(values)
        return values[:, self.columns] if values.shape[1] else values

    def assumptions(self, comparison: Comparison) -> list[Assumptions]:
        assumed, layout = self._analysis.assumed, self._analysis.layout(self._layout())
        return assumed.among(comparison.names).for_columns(layout, self.columns.tolist())

    def _choose(self, values: Floats) -> None:
        if values.shape[1] <= MOST_SAMPLED_COLUMNS:
            self.columns = np.arange(values.shape[1])
            return
        wanted = next(filter(np.any, map(np.isfinite, values)), None)
        if wanted is None:
            return
        if self._by_bounds and (is_assumed := self._analysis.has_assumptions(self._layout())).any():
            wanted = wanted & is_assumed if (wanted & is_assumed).any() else is_assumed
        self.columns = _shared_among_outputs(self._analysis.layout(self._layout()), wanted)


def _shared_among_outputs(layout: Layout, wanted: Bools) -> Ints:
    """Equal numbers for each output, with what the small ones leave going to the large."""
    found = [span.start + np.flatnonzero(wanted[span]) for span in layout.columns.values()]
    room, chosen = MOST_SAMPLED_COLUMNS, []
    for served, columns in enumerate(sorted(found, key=len)):
        chosen.append(_evenly(columns, max(1, room // (len(found) - served))))
        room -= len(chosen[-1])
    return _evenly(np.sort(np.concatenate(chosen)), MOST_SAMPLED_COLUMNS)


def _evenly(columns: Ints, most: int) -> Ints:
    places = np.linspace(0, len(columns) - 1, min(most, len(columns)))
    return columns.take(places.round().astype(int))
