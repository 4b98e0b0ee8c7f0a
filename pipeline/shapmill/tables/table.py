"""A table of simulations, as read from a file or about to be written to one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Bools, Floats, Ints, Words
from shapmill.core.errors import InputError
from shapmill.core.masks import coalition_name, ints_from_words
from shapmill.core.outputs import Layout
from shapmill.core.table import distinct_rows
from shapmill.core.tasks import Diagnostics, Failure, Rows, Status, Tasks

COALITION_HEADER = "coalition"
REPLICATE_HEADER = "replicate"
MAX_NAMED_CONFLICTS = 5
_PRINTED = 1e-14  # the relative error of a number that a spreadsheet has cut to 15 digits

Detail = Failure | Diagnostics | None
Details = NDArray[np.object_]  # a Detail for each row, or empty if no row has any


@dataclass(frozen=True)
class Parameters:
    """A study's parameter values: all at the baseline, and by group those that change."""

    baseline: Mapping[str, Any]
    changes: Mapping[str, Mapping[str, Any]]
    idle: frozenset[str] = frozenset()  # groups that change nothing, and so need no column


@dataclass(frozen=True)
class Origin:
    """The study that an export came from."""

    parameters: dict[str, str] = field(default_factory=dict)  # its outline
    seed: int | None = None  # if the simulator takes one
    history: list[dict[str, Any]] = field(default_factory=list)  # the runs that accepted a change


@dataclass(frozen=True)
class FileTable:
    groups: tuple[str, ...]
    masks: Words
    draws: Ints
    layout: Layout
    values: Floats  # (rows, layout.width)
    notes: tuple[str, ...] = ()  # how the file was understood
    rows: Sequence[int] = ()  # each row's number in the file
    line: str = "row"  # what a row is in the file
    details: Details = field(default_factory=lambda: np.empty(0, dtype=object))
    origins: tuple[Origin, ...] = ()  # several if exports were pasted together

    def __len__(self) -> int:
        return len(self.draws)

    def as_rows(self) -> Rows:
        rows = Rows.returned(Tasks(self.masks, self.draws), self.values)
        for row, detail in enumerate(self.details.tolist()):
            if isinstance(detail, Failure):
                rows.status[row], rows.failures[row] = detail.status, detail
            elif detail:
                rows.diagnostics[row] = detail
        return rows

    def merged(self) -> "FileTable":
        """One row for each simulation. Repeats must agree wherever both have a value."""
        first = _first_alike(Tasks(self.masks, self.draws))
        values, details = self.values.copy(), self._each_detail()
        sources: dict[int, Ints] = {}  # the row that each value of a kept row came from
        conflicts = []
        for row in np.flatnonzero(first != np.arange(len(self))).tolist():
            kept = int(first[row])
            source = sources.setdefault(kept, np.full(values.shape[1], kept))
            for column in np.flatnonzero(_differ(values[kept], values[row]))[:1].tolist():
                conflicts.append((row, column, values[kept, column], int(source[column])))
            gaps = np.isnan(values[kept])
            values[kept, gaps], source[gaps] = values[row, gaps], row
            details[kept] = _prevailing(details[kept], details[row])
        _refuse(
            [
                f"{self.line}s {self.rows[source]} and {self.rows[row]} are both "
                f"{self._name(row)}, but {self._disagreement(column, before, values[row, column])}"
                for row, column, before, source in conflicts[:MAX_NAMED_CONFLICTS]
            ],
            len(conflicts),
            f"Delete one of each pair, or tell them apart in a column named {REPLICATE_HEADER!r}.",
        )
        return replace(self, values=values, details=details)._only(first == np.arange(len(self)))

    def beyond(self, known: Rows) -> "FileTable":
        """The rows that are new, fill blanks or replace failures. All must agree with `known`."""
        first = _first_alike(Tasks.join([known.tasks, Tasks(self.masks, self.draws)]))
        stored = first[len(known) :]
        repeats = np.flatnonzero(stored < len(known))
        before = np.full((len(repeats), self.layout.width), np.nan)
        before[:, : known.values.shape[1]] = known.values[stored[repeats]]  # failures may have none
        differ = _differ(before, self.values[repeats])
        clashes = np.flatnonzero(differ.any(axis=1))
        sentences = []
        for clash in clashes[:MAX_NAMED_CONFLICTS].tolist():
            row, column = int(repeats[clash]), int(differ[clash].argmax())
            sentences.append(
                f"the store and {self.line} {self.rows[row]} both hold {self._name(row)}, but "
                + self._disagreement(column, before[clash, column], self.values[row, column])
            )
        _refuse(sentences, len(clashes), f"Delete those {self.line}s, or import into a new store.")
        adds, details = stored >= len(known), self._each_detail()
        adds[repeats] = (np.isnan(before) & ~np.isnan(self.values[repeats])).any(axis=1)
        for row in repeats[known.status[stored[repeats]] != Status.DONE].tolist():
            adds[row] = not isinstance(details[row], Failure)
        for row in repeats[adds[repeats]].tolist():
            details[row] = _prevailing(known.diagnostics.get(int(stored[row])), details[row])
        filled = self.values.copy()
        filled[repeats] = np.where(np.isnan(before), filled[repeats], before)
        return replace(self, values=filled, details=details)._only(adds)

    def _each_detail(self) -> Details:
        return self.details.copy() if len(self.details) else np.full(len(self), None)

    def _only(self, kept: Bools) -> "FileTable":
        return replace(
            self,
            masks=self.masks[kept],
            draws=self.draws[kept],
            values=self.values[kept],
            rows=np.asarray(self.rows)[kept].tolist(),
            details=self.details[kept],
        )

    def _name(self, row: int) -> str:
        name = coalition_name(ints_from_words(self.masks[[row]])[0], self.groups)
        return f"{name} (replicate {self.draws[row]})" if self.draws.any() else name

    def _disagreement(self, column: int, one: float, other: float) -> str:
        return f"{self.layout.column_name(column)} is {one} in one and {other} in the other"


def details_of(rows: Rows) -> Details:
    details = np.full(len(rows), None)
    for row, detail in (*rows.diagnostics.items(), *rows.failures.items()):
        details[row] = detail
    return details


def _prevailing(first: Detail, second: Detail) -> Detail:
    """Of two rows for one simulation, a result outranks a failure."""
    if isinstance(first, Failure) != isinstance(second, Failure):
        return second if isinstance(first, Failure) else first
    return first or second


def _first_alike(tasks: Tasks) -> Ints:
    """For each row, the first row of the same simulation."""
    first, which = distinct_rows(tasks.keys)
    return first[which]


def _differ(one: Floats, other: Floats) -> Bools:
    alike = np.isclose(one, other, rtol=_PRINTED, atol=0)
    return np.asarray(~(alike | np.isnan(one) | np.isnan(other)))


def _refuse(sentences: Sequence[str], count: int, fix: str) -> None:
    if sentences:
        more = f"; and {count - len(sentences):,} more" if count > len(sentences) else ""
        raise InputError(f"Results conflict: {'; '.join(sentences)}{more}. {fix}")
