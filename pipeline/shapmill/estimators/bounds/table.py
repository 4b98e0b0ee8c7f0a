"""Bounds and minimum norm solutions for every output of a partial table."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from shapmill.core.arrays import Floats, Words
from shapmill.core.decomposition import is_blank
from shapmill.core.outputs import Layout, Output
from shapmill.estimators.bounds import notes
from shapmill.estimators.bounds.assumptions import Assumed, Assumptions
from shapmill.estimators.bounds.column import Contradiction, bound_column, minimum_norm
from shapmill.estimators.bounds.deadline import Unsolved
from shapmill.estimators.bounds.known import Coalitions, Column
from shapmill.estimators.bounds.result import Bounds

SOLVER_SECONDS = 60.0
MIN_NORM_SHARE = 1 / 3  # of those seconds again, once all bounds are known
MAX_NAMED_CELLS = 3
MOST_UNASSUMED_CELLS = 1024  # bounds on these only yield hints, and go cell by cell


def bound_table(
    masks: Words,
    values: Floats | Callable[[int], Floats],
    layout: Layout,
    assumed: Assumed,
    *,
    min_norm: bool = True,
    seconds: float = SOLVER_SECONDS,
) -> dict[str, Bounds]:
    """Bounds by output. `masks` are distinct, and NaN in `values` is unknown.

    `values` may be a function that reads a column. A large output with no assumptions is left out.
    All linear programmes together get `seconds`; after that, outer bounds take their place.
    """
    coalitions = Coalitions(masks, assumed.groups)
    read = values if callable(values) else values.T.__getitem__
    is_covered, spans = assumed.covers(layout), layout.columns
    outputs = [
        output
        for output in layout.outputs
        if output.size <= MOST_UNASSUMED_CELLS or is_covered[spans[output.name]].any()
    ]
    columns = [range(layout.width)[spans[output.name]] for output in outputs]
    assumptions = iter(assumed.for_columns(layout, chain.from_iterable(columns)))
    every = [
        _Cells(output, coalitions, read, own, list(islice(assumptions, len(own))))
        for output, own in zip(outputs, columns, strict=True)
    ]
    deadline = time.monotonic() + seconds
    for cells in every:
        cells.find_limits(deadline)
    if min_norm:
        deadline = time.monotonic() + seconds * MIN_NORM_SHARE
        for cells in every:
            cells.find_min_norms(deadline)
    return {cells.output.name: cells.bounds() for cells in every}


class _Cells:
    """What has been found out about one output. Levels are read again for each pass."""

    def __init__(
        self,
        output: Output,
        coalitions: Coalitions,
        read: Callable[[int], Floats],
        columns: range,
        assumptions: Sequence[Assumptions],
    ) -> None:
        self.output, self._assumptions = output, assumptions
        self._coalitions, self._read, self._columns = coalitions, read, columns
        self._limits = np.full((coalitions.n_groups, 2, output.size), np.nan)
        self._min_norm = np.full((coalitions.n_groups, output.size), np.nan)
        self._total, self._rounding = np.empty((2, output.size))
        self._is_assumed = np.array(list(map(bool, assumptions)), dtype=np.bool_)
        self._is_partial, self._is_refuted = np.zeros((2, output.size), dtype=np.bool_)
        self._conflicts: dict[int, str] = {}  # the first few
        self._outer_because: set[str] = set()
        self._no_min_norm_because: set[str] = set()

    def find_limits(self, deadline: float) -> None:
        for cell, assumptions in enumerate(self._assumptions):
            column = self._column(cell)
            self._total[cell], self._rounding[cell] = column.total, column.rounding
            self._is_partial[cell] = column.missing > 0
            try:
                finding = bound_column(column, assumptions, deadline)
            except Contradiction as conflict:
                self._is_refuted[cell] = True
                if len(self._conflicts) < MAX_NAMED_CELLS:
                    self._conflicts[cell] = str(conflict)
            else:
                self._limits[..., cell] = finding.limits + 0.0
                self._outer_because.update(filter(None, [finding.outer_because]))

    def find_min_norms(self, deadline: float) -> None:
        for cell in np.flatnonzero(self._is_assumed & ~self._is_refuted).tolist():
            try:
                self._min_norm[:, cell] = minimum_norm(
                    self._column(cell), self._assumptions[cell], self._limits[..., cell], deadline
                )
            except Unsolved as reason:
                self._no_min_norm_because.add(str(reason))

    def bounds(self) -> Bounds:
        shape = self.output.shape
        return Bounds(
            limits=self._limits.reshape(-1, 2, *shape),
            total=self._total.reshape(shape),
            min_norm=None if is_blank(self._min_norm) else self._min_norm.reshape(-1, *shape),
            sharp=not self._outer_because,
            notes=(*self._contradictions(), *self._open(), *self._progress(), *self._shortfalls()),
        )

    def _column(self, cell: int) -> Column:
        return Column.of(self._coalitions, self._read(self._columns[cell]))

    def _contradictions(self) -> Iterable[str]:
        for cell, conflict in self._conflicts.items():
            where = f" on {Layout((self.output,)).column_name(cell)}" if self.output.axes else ""
            yield (
                f"The data contradict the assumptions{where}: {conflict}. Relax them, or set slack."
            )
        if (count := int(self._is_refuted.sum())) > MAX_NAMED_CELLS:
            yield f"In all, {count:,} of {self.output.size:,} cells contradict them."

    def _open(self) -> Iterable[str]:
        def unassumed() -> Iterator[Column]:
            return map(self._column, np.flatnonzero(~self._is_assumed).tolist())

        if (self._is_partial & ~self._is_assumed).any():
            yield "Nothing is assumed about the missing coalitions, so the bounds are open."
            yield from notes.not_contradicted(unassumed)

    def _progress(self) -> Iterable[str]:
        is_bounded = self._is_assumed & ~self._is_refuted
        if not (is_bounded & self._is_partial).any():
            return
        if np.isinf(self._limits).all(where=is_bounded):
            yield "The assumptions leave the bounds open; a range would close them."
        elif self.output.size == 1:
            # A limit within rounding of 0 must not settle a sign.
            snapped = np.where(np.abs(self._limits) <= self._rounding, 0.0, self._limits)
            yield from notes.settled(snapped[..., 0], self._coalitions.groups)
        else:
            yield notes.settled_in_cells(self._limits)

    def _shortfalls(self) -> Iterable[str]:
        for reason in sorted(self._outer_because):
            yield (
                f"These are outer bounds, because {reason}: they hold, but may be wider than the "
                "sharp ones, and a contradiction may go unseen."
            )
        for reason in sorted(self._no_min_norm_because):
            yield f"The minimum norm solution is left out, because {reason}."
