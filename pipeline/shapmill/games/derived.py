"""A table with derived outputs beside the simulated ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.core.errors import InputError
from shapmill.core.masks import ints_from_words
from shapmill.core.outputs import Layout
from shapmill.core.table import Table
from shapmill.core.tasks import Tasks
from shapmill.games.formula import Formula, Source, UndefinedError
from shapmill.problems.mixes import StudyMixer
from shapmill.problems.spec import Spec


def with_derived(
    table: Table, formulas: Sequence[Formula], spec: Spec, is_needed: Bools | bool = True
) -> Table:
    """A formula may use those before it, and is worked out as the table is read.

    Where it has no value, it raises if that row is needed, and is otherwise undefined.
    """
    for formula in formulas if table.layout.outputs else ():
        table = _extended(table, formula, spec, np.reshape(is_needed, (-1, 1)))
    return table


def _extended(table: Table, formula: Formula, spec: Spec, is_needed: Bools) -> Table:
    output, width = formula.output(table.layout), table.layout.width

    def read_returned(columns: slice) -> Floats:
        values = table.read_columns(columns)
        return values if table.done.all() else np.where(table.done[:, None], values, np.nan)

    term = formula.term(Source(table.layout, read_returned, table.block_width, is_needed))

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
        f"{name}, where it needs {error.operation}. Change or remove the formula, or use "
        "--feasible-orders; no simulation has to be rerun."
    )
