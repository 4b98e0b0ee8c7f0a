"""Keeping the finished simulations that a run could not commit."""

import tempfile
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from shapmill.core.errors import ShapmillError
from shapmill.core.messages import warn
from shapmill.core.tasks import Rows
from shapmill.core.units import counted
from shapmill.store.files import STUDY, is_store
from shapmill.store.manifest import Manifest, Verification

_RESCUED = "rescued-"


def save_rows(
    path: Path, manifest: Manifest, rows: Rows, are_checked: bool = False, mode: int = 0o777
) -> None:
    """As a store of their own."""
    from shapmill.store.writer import create_store

    checked, isolation = len(rows) if are_checked else 0, manifest.verification.isolation
    record = Verification(checked, isolation=isolation)
    create_store(path, replace(manifest, verification=record), rows, mode)


def rescue(store: Path | None, manifest: Manifest, rows: Rows) -> None:
    """Inside a store that another run has taken over; if its disk is full, on another."""
    count, name = counted(len(rows), "finished simulation"), f"{_RESCUED}{uuid.uuid4().hex[:8]}"
    with suppress(ShapmillError, OSError):
        if store and is_store(store):
            save_rows(store / STUDY / name, manifest, rows)
            warn(f"The store's next run will take over {count} from this one.")
            return
    try:
        path = Path(tempfile.gettempdir(), f"shapmill-{name}.zarr")
        save_rows(path, manifest, rows, mode=0o700)
    except (ShapmillError, OSError):
        warn(f"{count} could not be written, and will be rerun.")
    else:
        warn(f"{count} went to {path}. Resume with --reuse {path}.")


def rescued_in(store: Path | None) -> list[Path]:
    return sorted((store / STUDY).glob(f"{_RESCUED}*")) if store else []
