"""Opening the store of a run, and refusing one that holds another study's results."""

import os
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from shapmill.core.errors import InputError
from shapmill.core.table import Table
from shapmill.core.units import counted
from shapmill.core.version import __version__
from shapmill.execution.progress import say
from shapmill.execution.simulator import fingerprint
from shapmill.store.log import Log, MemoryLog
from shapmill.store.manifest import Manifest

StorePath = str | os.PathLike[str]
_MOST_CHANGES_SHOWN = 10


@contextmanager
def open_log(
    store: StorePath | None,
    manifest: Manifest,
    expected_rows: int,
    changes_since: Callable[[Manifest], Iterable[str]],
    accept_changes: bool = False,
    is_disposable: Callable[[Manifest, Table], bool] = lambda *_: False,
) -> Iterator[Log]:
    """`changes_since` compares a stored manifest's definition with the new one's.

    After a change, a store starts over if nothing in it has returned, or it `is_disposable`.
    """
    if store is None:
        yield MemoryLog(_with_entry(manifest, []))
        return
    from shapmill.store.writer import StoreWriter

    path = Path(store).expanduser()
    if manifest.simulator:
        from_store = os.path.relpath(manifest.simulator["folder"], path.resolve())
        manifest = replace(manifest, simulator=manifest.simulator | {"from_store": from_store})
    with StoreWriter(path, manifest, expected_rows) as writer:
        stored = writer.manifest
        if writer.rows_lost:
            say(f"{counted(writer.rows_lost, 'simulation')} in damaged chunks will be rerun.")
        of_study = [f"it was a {stored.kind} and is now a {manifest.kind}"]
        if stored.kind == manifest.kind:
            of_study = [*changes_since(stored), *seed_changes(stored, manifest)]
        of_model = model_changes(stored, manifest)
        if of_study or (of_model and not accept_changes):
            if stored.layout.outputs and not is_disposable(stored, writer.table()):
                raise _refusal(path, of_study, of_model, bool(manifest.fingerprint))
            writer.start_over(_with_entry(manifest, []))
        else:
            writer.commit(_with_entry(_carried_on(stored, manifest), of_model))
        yield writer


def seed_changes(stored: Manifest, manifest: Manifest) -> list[str]:
    if stored.takes_seed and stored.seed != manifest.seed:
        return [f"the seed was {stored.seed} and is now {manifest.seed}"]
    return []


def model_changes(stored: Manifest, manifest: Manifest) -> list[str]:
    if not manifest.fingerprint:  # a table brings no simulator to compare
        return []
    search_path = manifest.simulator["search_path"]
    return fingerprint.changes(stored.fingerprint, manifest.fingerprint, search_path)


def _carried_on(stored: Manifest, manifest: Manifest) -> Manifest:
    if not manifest.fingerprint:
        return replace(
            stored, definition=manifest.definition, settings=stored.settings | manifest.settings
        )
    search_path = manifest.simulator["search_path"]
    files = fingerprint.refreshed(stored.fingerprint, manifest.fingerprint, search_path)
    return replace(
        manifest,
        fingerprint={key: digest for key, digest in files.items() if digest != fingerprint.MISSING},
        takes_seed=stored.takes_seed or manifest.takes_seed,
        layout=stored.layout,
        history=stored.history,
    )


def _with_entry(manifest: Manifest, accepted: list[str]) -> Manifest:
    versions = {"shapmill": __version__, "python": platform.python_version()}
    entry: dict[str, Any] = {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions | {name: version(name) for name in ("numpy", "distributed", "zarr")},
    }
    return replace(
        manifest, history=[*manifest.history, entry | ({"accepted": accepted} if accepted else {})]
    )


def bulleted(changes: list[str]) -> str:
    shown = changes[:_MOST_CHANGES_SHOWN]
    shown += [f"and {len(changes) - len(shown)} more"] * (len(changes) > len(shown))
    return "".join(f"\n  - {change}" for change in shown)


def _refusal(
    path: Path, of_study: list[str], of_model: list[str], has_simulator: bool
) -> InputError:
    ways = ["undo the change, to resume", "start another store, with --store NEW"]
    if not of_model and has_simulator:
        ways[1] += f" (add --reuse {path} to take the results that still apply)"
    if not of_study:
        ways.append("add --accept-changes, if the edit only mends failures or alters no result")
    return InputError(
        f"{path} holds results from before the {'study' if of_study else 'simulator'} changed:"
        f"{bulleted(of_study + of_model)}\nThe store is untouched. "
        f"To go on, either:{bulleted(ways)}"
    )
