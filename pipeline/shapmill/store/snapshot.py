"""What is read from a store."""

from dataclasses import dataclass

from shapmill.core.table import Table
from shapmill.store.manifest import Manifest


@dataclass(frozen=True)
class Snapshot:
    """A store as of one commit, less the rows that its files do not bear out."""

    manifest: Manifest
    table: Table
    damaged: list[str]  # arrays that the next writer will repair
    rows_lost: int  # to that damage
    lacks_records: bool = False  # of warnings or failures, now or at an earlier repair
