"""Taking results out of a table when verification has cast doubt on them."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Bools
from shapmill.simulators.isolation.measures import USED, Isolation
from shapmill.store.log import Log


def withdraw(log: Log, rows: Bools, **findings: Any) -> None:
    """They stay in the store, but count as not run. `findings` are fields of Verification."""
    record = log.manifest.verification
    edges = np.flatnonzero(np.diff(rows, prepend=False, append=False)).reshape(-1, 2).tolist()
    record = replace(record, withdrawn=record.withdrawn + edges, **findings)
    log.commit(replace(log.manifest, verification=record))


def rows_from(log: Log, first: int) -> Bools:
    """Imported rows are not the simulator's, and so never in doubt."""
    table = log.table()
    return np.asarray(
        (np.arange(len(table.status)) >= first) & (table.done | table.failed) & ~table.imported
    )


def without_first_calls(rows: Bools, traces: NDArray[np.uint8]) -> Bools:
    """`traces` are those of the last rows. State cannot have reached a process's first call."""
    is_used = np.ones(len(rows), dtype=np.bool_)
    is_used[len(rows) - len(traces) :] = traces & USED
    return rows & is_used


def isolation_record(isolation: Isolation) -> dict[str, Any]:
    return {
        key: value for key, value in asdict(isolation).items() if value != getattr(Isolation, key)
    }


def isolation_of(log: Log) -> Isolation:
    isolation = Isolation(**log.manifest.verification.isolation)
    return replace(isolation, hidden=tuple(isolation.hidden))
