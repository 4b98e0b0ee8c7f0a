"""What a report can give for each group beside its value."""

from collections.abc import Callable

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.games.end_steps import ceteris_paribus, leave_one_out
from shapmill.games.weights import StepWeights, Weights
from shapmill.problems.orders import Orders

MEASURES: dict[str, Callable[[Orders], Weights]] = {
    "ceteris_paribus": ceteris_paribus,
    "leave_one_out": leave_one_out,
}
EXTREMES = ("ordering_min", "ordering_max")

MOST_FIGURES = 2**26  # for one output: 0.5 GB
LONG_ROW = 2**10  # numpy reduces across rows quickly only when they are about this long


def are_too_many(n_groups: int, cells: int) -> bool:
    return (n_groups**2 + 4 * n_groups) * cells > MOST_FIGURES


def extreme_steps(values: StepWeights, levels: Floats) -> Floats:
    """Each group's least and greatest step in any order, shaped (2, groups, columns)."""
    found = [_extremes(values.steps(figure, levels, levels)) for figure in values.rows.tolist()]
    return np.stack(found, axis=1)


def _extremes(steps: Floats) -> Floats:
    n_rows, n_columns = steps.shape
    fold = min(n_rows & -n_rows, 1 << (LONG_ROW // n_columns).bit_length())
    folded = steps.reshape(n_rows // fold, -1)
    ends = (f.reduce(f.reduce(folded).reshape(fold, -1)) for f in (np.minimum, np.maximum))
    return np.stack(list(ends))
