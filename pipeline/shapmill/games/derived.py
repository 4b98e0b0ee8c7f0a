"""A table with derived outputs beside the simulated ones."""

from dataclasses import replace

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.core.arrays import Floats, Ints
from shapmill.core.errors import InputError
from shapmill.core.masks import ints_from_words
from shapmill.core.outputs import Layout
from shapmill.core.table import Table
from shapmill.core.tasks import Tasks
from shapmill.games.formula import Formula, UndefinedError
from shapmill.problems.mixes import StudyMixer
from shapmill.problems.spec import Spec


def with_derived(table: Table, analysis: Analysis) -> Table:
    """A formula may use those before it. It is worked out, and may fail, as the table is read."""
    for formula in analysis.formulas if table.layout.outputs else ():
        table = _extended(table, formula, analysis.spec)
    return table


def _extended(table: Table, formula: Formula, spec: Spec) -> Table:
    output, width = formula.output(table.layout), table.layout.width

    def read_returned(columns: slice) -> Floats:
        values = table.read_columns(columns)
        return values if table.done.all() else np.where(table.done[:, None], values, np.nan)

    term = formula.term(table.layout, read_returned, table.block_width)

    def read(rows: Ints | slice, columns: slice) -> Floats:
        start, stop, _ = columns.indices(width + output.size)
        if stop <= width:
            return table.read(rows, slice(start, stop))
        cells = slice(max(start - width, 0), stop - width)
        try:
            derived = term.read(cells)
        except UndefinedError as error:
            raise _undefined(formula, error, table.tasks, spec) from error
        derived = np.broadcast_to(derived, (len(table.status), cells.stop - cells.start))[rows]
        if start >= width:
            return derived
        return np.hstack([table.read(rows, slice(start, width)), derived])

    return replace(table, layout=Layout((*table.layout.outputs, output)), read=read)


def _undefined(formula: Formula, error: UndefinedError, tasks: Tasks, spec: Spec) -> InputError:
    task = tasks[error.row : error.row + 1]
    name = StudyMixer(spec).name(ints_from_words(task.masks)[0], int(task.draws[0]))
    return InputError(
        f"Derived output {formula.name!r} = {formula.text} has no value for coalition "
        f"{name}, where it needs {error.operation}. Change or remove the formula; no "
        "simulation has to be rerun."
    )
