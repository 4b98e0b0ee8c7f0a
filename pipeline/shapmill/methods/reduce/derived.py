"""A table with derived outputs beside the simulated ones."""

from dataclasses import replace

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.errors import InputError
from shapmill.core.masks import ints_from_words
from shapmill.core.outputs import Layout
from shapmill.core.table import Table
from shapmill.methods.reduce.analysis import Analysis
from shapmill.methods.reduce.formula import Formula, UndefinedError
from shapmill.study.mixes import StudyMixer


def with_derived(table: Table, analysis: Analysis) -> Table:
    """A formula may use those before it."""
    for formula in analysis.formulas if table.layout.outputs else ():
        try:
            table = _extended(table, formula)
        except UndefinedError as error:
            task = table.tasks[error.row : error.row + 1]
            name = StudyMixer(analysis.spec).name(
                ints_from_words(task.masks)[0], int(task.draws[0])
            )
            raise InputError(
                f"Derived output {formula.name!r} = {formula.text} has no value for coalition "
                f"{name}, where it needs {error.operation}. Change or remove the formula; no "
                "simulation has to be rerun."
            ) from error
    return table


def _extended(table: Table, formula: Formula) -> Table:
    output, width = formula.output(table.layout), table.layout.width

    def read_returned(columns: slice) -> Floats:
        return np.where(table.done[:, None], table.read_columns(columns), np.nan)

    derived = formula.evaluate(table.layout, read_returned).values
    derived = np.broadcast_to(derived, (len(table.done), output.size))

    def read_columns(columns: slice) -> Floats:
        added = derived[:, max(columns.start - width, 0) : max(columns.stop - width, 0)]
        if columns.start >= width:
            return added
        return np.hstack(
            [table.read_columns(slice(columns.start, min(columns.stop, width))), added]
        )

    return replace(
        table,
        layout=Layout((*table.layout.outputs, output)),
        read=lambda rows, columns: read_columns(columns)[rows],
    )
