"""Bounds and minimum norm solutions for every output of a partial table."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from shapmill.core.arrays import Floats, is_blank
from shapmill.core.outputs import Layout, Output
from shapmill.estimators.bounds import notes
from shapmill.estimators.bounds.allowance import SOLVER_WORK, Unsolved
from shapmill.estimators.bounds.assumptions import Assumed, Assumptions
from shapmill.estimators.bounds.column import Contradiction, Problem
from shapmill.estimators.bounds.known import Column
from shapmill.estimators.bounds.result import Bounds
from shapmill.estimators.bounds.valuation import Valuation

MAX_NAMED_CELLS = 3
MOST_UNASSUMED_CELLS = 1024  # bounds on these only yield hints, and go cell by cell


def bound_table(
    valuation_of: Callable[[int], Valuation],
    read: Callable[[int], Floats],
    layout: Layout,
    assumed: Assumed,
    *,
    names: Collection[str] | None = None,
    min_norm: bool = True,
    work: float = SOLVER_WORK,
) -> dict[str, Bounds]:
    """Bounds by output, from each column's values and its levels, where NaN is unknown.

    A large output with no assumptions is left out, as is any that is not among `names`. Columns
    with assumptions share the solver's `work` equally; where that is short, bounds are outer.
    """
    is_covered, spans = assumed.covers(layout), layout.columns
    outputs = [
        output
        for output in layout.outputs
        if output.size <= MOST_UNASSUMED_CELLS or is_covered[spans[output.name]].any()
        if names is None or output.name in names
    ]
    columns = [range(layout.width)[spans[output.name]] for output in outputs]
    assumptions = iter(assumed.for_columns(layout, chain.from_iterable(columns)))
    share = work / max(int(is_covered.sum()), 1)

    def problem(column: int, assumptions: Assumptions) -> Problem:
        valuation = valuation_of(column)
        return Problem(Column.of(valuation.known, read(column)), assumptions, valuation, share)

    return {
        output.name: _Cells(
            output, problem, own, list(islice(assumptions, len(own))), min_norm
        ).bounds()
        for output, own in zip(outputs, columns, strict=True)
    }


class _Cells:
    """What has been found out about one output."""

    def __init__(
        self,
        output: Output,
        problem: Callable[[int, Assumptions], Problem],
        columns: range,
        assumptions: Sequence[Assumptions],
        wants_min_norm: bool,
    ) -> None:
        self.output, self._wants_min_norm = output, wants_min_norm
        self._problem: Callable[[int], Problem] = lambda at: problem(columns[at], assumptions[at])
        self._hierarchy = self._problem(0).valuation.hierarchy
        self._limits = np.full((len(self._hierarchy.members), 2, output.size), np.nan)
        self._min_norm = self._limits[:, 0].copy()
        self._total, self._rounding = np.empty((2, output.size))
        self._is_assumed = np.array(list(map(bool, assumptions)), dtype=np.bool_)
        self._is_partial, self._is_refuted = np.zeros((2, output.size), dtype=np.bool_)
        self._conflicts: dict[int, str] = {}  # the first few
        self._outer_because: set[str] = set()
        self._no_min_norm_because: set[str] = set()
        for cell in range(output.size):
            self._solve(cell, self._problem(cell))

    def _solve(self, cell: int, problem: Problem) -> None:
        column, valuation = problem.column, problem.valuation
        self._total[cell], self._rounding[cell] = valuation.total(column), column.rounding
        self._is_partial[cell] = not valuation.is_known(column)
        try:
            finding = problem.bounds()
            self._limits[..., cell] = finding.limits + 0.0
            self._outer_because.update(filter(None, [finding.outer_because]))
            if self._wants_min_norm and problem.assumptions:
                self._min_norm[:, cell] = problem.minimum_norm(finding.limits)
        except Contradiction as conflict:
            self._is_refuted[cell] = True
            if len(self._conflicts) < MAX_NAMED_CELLS:
                self._conflicts[cell] = str(conflict)
        except Unsolved as reason:
            self._no_min_norm_because.add(str(reason))

    def bounds(self) -> Bounds:
        shape = self.output.shape
        return Bounds(
            limits=self._limits.reshape(-1, 2, *shape),
            hierarchy=self._hierarchy,
            total=self._total.reshape(shape),
            min_norm=None if is_blank(self._min_norm) else self._min_norm.reshape(-1, *shape),
            sharp=not self._outer_because,
            notes=(*self._contradictions(), *self._open(), *self._progress(), *self._shortfalls()),
        )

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
            return (self._problem(at).column for at in np.flatnonzero(~self._is_assumed).tolist())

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
            yield from notes.settled(snapped[..., 0], self._hierarchy)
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
