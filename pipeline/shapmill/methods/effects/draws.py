"""A table's rows, arranged as draws."""

from dataclasses import dataclass

import numpy as np

from shapmill.core.arrays import Floats, Ints
from shapmill.core.table import Table
from shapmill.methods.effects.designs import Design

_FAILED, _UNFINISHED = -1, -2


@dataclass(frozen=True)
class Draws:
    """The draws before the first unfinished one.

    Later ones are left out even if whole: how soon a simulation ends can depend on its inputs.
    """

    rows: Ints  # (draws, width): where each simulation is in the table

    @classmethod
    def of(cls, table: Table, design: Design) -> "Draws":
        tasks, most = table.tasks, len(table.tasks) // design.width
        places = tasks.draws * design.width + design.positions(tasks.masks)
        rows = np.full((most + 1) * design.width, _UNFINISHED)
        rows[places[table.failed & (tasks.draws < most)]] = _FAILED
        returned = np.flatnonzero(table.done & (tasks.draws < most))
        rows[places[returned]] = returned
        return cls(rows.reshape(-1, design.width)[: np.argmax(rows == _UNFINISHED) // design.width])

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def failures(self) -> int:
        return int((self.rows == _FAILED).sum())

    def levels(self, column: Floats) -> Floats:
        """One output shaped (draws, width), with NaN for whatever failed or is not finite."""
        levels = column[self.rows.clip(0)]
        return np.where((self.rows >= 0) & np.isfinite(levels), levels, np.nan)
