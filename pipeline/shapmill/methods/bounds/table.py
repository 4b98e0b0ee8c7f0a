"""Bounds and minimum norm solutions for every output of a partial table."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from shapmill.core.arrays import Floats, Words
from shapmill.core.outputs import Layout, Output
from shapmill.methods.bounds import remarks
from shapmill.methods.bounds.assumptions import Assumed, Assumptions
from shapmill.methods.bounds.column import Contradiction, bound_column, minimum_norm
from shapmill.methods.bounds.deadline import Unsolved
from shapmill.methods.bounds.known import Coalitions, Column
from shapmill.methods.bounds.result import Bounds

SOLVER_SECONDS = 60.0
MIN_NORM_SHARE = 1 / 3  # of those seconds again, once all bounds are known
MAX_NAMED_CELLS = 3


def bound_table(
    masks: Words,
    values: Floats,
    layout: Layout,
    assumed: Assumed,
    *,
    min_norm: bool = True,
    seconds: float = SOLVER_SECONDS,
) -> dict[str, Bounds]:
    """Bounds by output. `masks` are distinct, and NaN in `values` is unknown.

    All linear programmes together get `seconds`; after that, outer bounds take their place.
    """
    coalitions = Coalitions(masks, assumed.groups)
    assumptions = assumed.for_columns(layout)
    cells = [_Cell(coalitions, *each) for each in zip(values.T, assumptions, strict=True)]
    deadline = time.monotonic() + seconds
    for cell in cells:
        cell.find_limits(deadline)
    if min_norm:
        deadline = time.monotonic() + seconds * MIN_NORM_SHARE
        for cell in cells:
            cell.find_min_norm(deadline)
    return {
        output.name: _gather(output, cells[layout.columns[output.name]], assumed.groups)
        for output in layout.outputs
    }


@dataclass
class _Cell:
    """One column of the table, and what has been found out about it."""

    coalitions: Coalitions
    levels: Floats
    assumptions: Assumptions
    limits: Floats = field(init=False)
    min_norm: Floats = field(init=False)
    conflict: str | None = None
    outer_because: str | None = None
    no_min_norm_because: str | None = None

    def __post_init__(self) -> None:
        self.column = Column.of(self.coalitions, self.levels)
        self.limits = np.full((self.coalitions.n_groups, 2), np.nan)
        self.min_norm = np.full(self.coalitions.n_groups, np.nan)

    def find_limits(self, deadline: float) -> None:
        try:
            finding = bound_column(self.column, self.assumptions, deadline)
        except Contradiction as conflict:
            self.conflict = str(conflict)
        else:
            self.limits, self.outer_because = finding.limits + 0.0, finding.outer_because

    def find_min_norm(self, deadline: float) -> None:
        if self.assumptions and not self.conflict:
            try:
                self.min_norm = minimum_norm(self.column, self.assumptions, self.limits, deadline)
            except Unsolved as reason:
                self.no_min_norm_because = str(reason)


def _gather(output: Output, cells: Sequence[_Cell], groups: Sequence[str]) -> Bounds:
    limits = np.array([cell.limits for cell in cells]).reshape(len(cells), len(groups), 2)
    min_norm = np.array([cell.min_norm for cell in cells]).T.reshape(len(groups), *output.shape)
    return Bounds(
        limits=np.moveaxis(limits, 0, -1).reshape(len(groups), 2, *output.shape),
        total=np.reshape([cell.column.total for cell in cells], output.shape),
        min_norm=None if np.isnan(min_norm).all() else min_norm,
        sharp=not any(cell.outer_because for cell in cells),
        notes=(*_conflicts(output, cells), *_open(cells), *_progress(cells), *_shortfalls(cells)),
    )


def _conflicts(output: Output, cells: Sequence[_Cell]) -> Iterable[str]:
    names = zip(output.cell_names(), cells, strict=True)
    conflicts = [(name, cell.conflict) for name, cell in names if cell.conflict]
    for name, conflict in conflicts[:MAX_NAMED_CELLS]:
        where = f" on {name}" if output.axes else ""
        yield f"The data contradict the assumptions{where}: {conflict}. Relax them, or set slack."
    if len(conflicts) > MAX_NAMED_CELLS:
        yield f"In all, {len(conflicts):,} of {len(cells):,} cells contradict them."


def _open(cells: Sequence[_Cell]) -> Iterable[str]:
    unassumed = [cell.column for cell in cells if not cell.assumptions]
    if any(column.missing for column in unassumed):
        yield "Nothing is assumed about the missing coalitions, so the bounds are open."
        yield from remarks.not_contradicted(unassumed)


def _progress(cells: Sequence[_Cell]) -> Iterable[str]:
    bounded = [cell for cell in cells if cell.assumptions and not cell.conflict]
    if not any(cell.column.missing for cell in bounded):
        return
    if all(np.isinf(cell.limits).all() for cell in bounded):
        yield "The assumptions leave the bounds open; a range would close them."
    elif len(cells) == 1:
        # A limit within rounding of 0 must not settle a sign.
        limits, rounding = cells[0].limits, cells[0].column.rounding
        snapped = np.where(np.abs(limits) <= rounding, 0.0, limits)
        yield from remarks.settled(snapped, cells[0].coalitions.groups)
    else:
        yield remarks.settled_in_cells(np.stack([cell.limits for cell in cells], axis=-1))


def _shortfalls(cells: Sequence[_Cell]) -> Iterable[str]:
    for reason in sorted({cell.outer_because for cell in cells if cell.outer_because}):
        yield (
            f"These are outer bounds, because {reason}: they hold, but may be wider than the "
            "sharp ones, and a contradiction may go unseen."
        )
    for reason in sorted({cell.no_min_norm_because for cell in cells if cell.no_min_norm_because}):
        yield f"The minimum norm solution is left out, because {reason}."
