"""Opening the store of a run, and refusing one that holds another study's results."""

import os
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from shapmill.api.extending import extend
from shapmill.api.kinds import STUDY
from shapmill.core.errors import InputError, ShapmillError
from shapmill.core.messages import warn
from shapmill.core.table import Table
from shapmill.core.units import counted
from shapmill.core.version import __version__
from shapmill.simulators.observation.fingerprint import FILE, Change, Fingerprint, compare, unsure
from shapmill.simulators.observation.readers import EVERYONE
from shapmill.store.log import Log, MemoryLog
from shapmill.store.manifest import Manifest, Verification

StorePath = str | os.PathLike[str]
_MOST_CHANGES_SHOWN = 10
_UNSEEN = "such as a database, a file that compiled code opens, or the machine that runs it."


@contextmanager
def open_log(
    store: StorePath | None,
    manifest: Manifest,
    changes_since: Callable[[Manifest], Iterable[str]],
    accept_changes: bool = False,
    is_disposable: Callable[[Manifest, Table], bool] = lambda *_: False,
) -> Iterator[Log]:
    """`changes_since` compares a stored manifest's definition with the new one's.

    After a change, a store starts over if nothing in it has returned, or it `is_disposable`.
    """
    if store is None:
        yield MemoryLog(_with_entry(manifest))
        return
    from shapmill.store.writer import StoreWriter

    path = Path(store).expanduser()
    with StoreWriter(path, manifest) as writer:
        stored = upgraded(writer.manifest, len(writer.table().status))
        of_study = [f"it was a {stored.kind} and is now a {manifest.kind}"]
        if stored.kind == manifest.kind:
            of_study = [*changes_since(stored), *seed_changes(stored, manifest)]
        carried_on = _carried_on(stored, manifest)
        changes = compared(carried_on, manifest.fingerprint)[1] if manifest.fingerprint else []
        of_model = [str(change) for change in changes if change.is_sure]
        if of_study or (of_model and not accept_changes):
            if writer.table().done.any() and not is_disposable(stored, writer.table()):
                raise _refusal(path, of_study, of_model, bool(manifest.fingerprint))
            writer.start_over(_with_entry(manifest))
        else:
            writer.mend()
            if writer.rows_lost:
                warn(f"{counted(writer.rows_lost, 'simulation')} in damaged files will be rerun.")
            writer.manifest = _with_entry(carried_on)  # kept once there is something to keep
            if stored.kind == STUDY and stored.definition != manifest.definition:
                extend(writer, stored)
        yield writer


def upgraded(stored: Manifest, rows: int) -> Manifest:
    """The first release's results stand. It digested code another way, so only reruns can tell."""
    if stored.is_observed:
        return stored
    return replace(
        stored,
        fingerprint={
            key: digest if key.startswith(FILE) or key == "command" else unsure(digest)
            for key, digest in stored.fingerprint.items()
        },
        readers={key: list(EVERYONE) for key in stored.fingerprint},
        verification=Verification(checked=rows),
        is_observed=True,
    )


def stored_manifest(store: StorePath | None) -> Manifest:
    """An empty one for a new store, and for one that cannot be read, which opening will explain."""
    if store is not None and (path := Path(store).expanduser()).is_dir():
        from shapmill.store.reader import read_store

        with suppress(ShapmillError, OSError):
            return read_store(path).manifest
    return Manifest("", [], {})


def seed_changes(stored: Manifest, manifest: Manifest) -> list[str]:
    if stored.takes_seed and stored.seed != manifest.seed:
        return [f"the seed was {stored.seed} and is now {manifest.seed}"]
    return []


def compared(manifest: Manifest, current: Fingerprint) -> tuple[Fingerprint, list[Change]]:
    """The manifest's fingerprint against the simulator as it is now."""
    return compare(manifest.fingerprint, current, manifest.simulator["search_path"])


def _carried_on(stored: Manifest, manifest: Manifest) -> Manifest:
    """It keeps the stored fingerprint until the run has tested whatever has changed."""
    if not manifest.fingerprint:  # a table brings no simulator
        settings = stored.settings | manifest.settings
        return replace(
            stored, bits=manifest.bits, definition=manifest.definition, settings=settings
        )
    keys = "kind", "bits", "definition", "simulator", "seed", "settings"
    return replace(
        stored,
        **{key: getattr(manifest, key) for key in keys},
        fingerprint=stored.fingerprint or manifest.fingerprint,
    )


def _with_entry(manifest: Manifest) -> Manifest:
    versions = {"shapmill": __version__, "python": platform.python_version()}
    entry: dict[str, Any] = {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions | {name: version(name) for name in ("numpy", "distributed")},
    }
    return replace(manifest, history=[*manifest.history, entry])


def bulleted(changes: list[str]) -> str:
    shown = changes[:_MOST_CHANGES_SHOWN]
    shown += [f"and {len(changes) - len(shown)} more"] * (len(changes) > len(shown))
    return "".join(f"\n  - {change}" for change in shown)


def changed_results(evidence: str, changes: Sequence[Change], source: str) -> InputError:
    """`evidence` is what a rerun gave; there is none if the simulator is random.

    `source` names the other store that the result came from, if any.
    """
    found = f"no longer gives the stored results: {evidence.removesuffix('.')}."
    if not evidence:
        found = "is random, so no rerun can test it. --accept-changes takes your word instead."
    causes = f"Since they were stored:{bulleted(list(map(str, changes)))}"
    if not changes:
        causes = f"Something that it depends on has changed unseen, {_UNSEEN}"
    elif not any(change.is_sure for change in changes):
        causes += f"\nOr else something has changed unseen, {_UNSEEN}"
    way_on = f"leave {source} out of --reuse" if source else "start another store, with --store NEW"
    return InputError(
        f"The simulator {found}\n{causes}\nNothing has been mixed. Undo the change, or {way_on}."
    )


def _refusal(
    path: Path, of_study: list[str], of_model: list[str], has_simulator: bool
) -> InputError:
    ways = ["undo the change, to resume", "start another store, with --store NEW"]
    if has_simulator and not any(".py " in change or "command" in change for change in of_model):
        ways[1] += f" (add --reuse {path} to take the results that still apply)"
    if not of_study:
        ways.append("add --accept-changes, to have some stored results tested against the edit")
    return InputError(
        f"{path} holds results from before the {'study' if of_study else 'simulator'} changed:"
        f"{bulleted(of_study + of_model)}\nThe store is untouched. "
        f"To go on, either:{bulleted(ways)}"
    )
