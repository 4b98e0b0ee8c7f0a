"""Where a run keeps its rows."""

from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from shapmill.core.table import Table
from shapmill.core.tasks import Rows, Status, Tasks
from shapmill.store.manifest import Manifest


class Log(Protocol):
    manifest: Manifest  # may be set, and is then kept by the next commit

    @property
    def path(self) -> Path | None: ...

    def commit(self, manifest: Manifest, rows: Rows | None = None) -> None:
        """Keep a manifest and more rows for good.

        If the manifest's layout has been widened, so are the rows already kept.
        """

    def table(self) -> Table: ...


class MemoryLog:
    """For a run without a store."""

    path = None

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self._parts = [Rows.returned(Tasks.crossing([], [], len(manifest.bits)), np.empty((0, 0)))]

    def commit(self, manifest: Manifest, rows: Rows | None = None) -> None:
        if manifest.layout != self.manifest.layout:
            self._parts = [Rows.join(self._parts).conformed(self.manifest.layout, manifest.layout)]
        self.manifest = manifest
        if rows is not None:
            self._parts.append(rows)

    def table(self) -> Table:
        self._parts = [rows := Rows.join(self._parts)]
        status = rows.status.copy()
        status[self.manifest.verification.are_withdrawn(len(rows))] = Status.WITHDRAWN
        return Table.of(replace(rows, status=status), self.manifest.layout)
