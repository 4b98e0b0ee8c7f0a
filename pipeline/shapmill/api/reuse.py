"""Taking from other stores the results that a study would otherwise simulate again."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

import numpy as np

from shapmill.api.reporting import read
from shapmill.api.rescue import rescued_in
from shapmill.api.resuming import StorePath, bulleted, compared, seed_changes, upgraded
from shapmill.core.arrays import Ints
from shapmill.core.conform import MismatchError, widened
from shapmill.core.errors import InputError
from shapmill.core.messages import say, warn
from shapmill.core.table import first_appearances
from shapmill.core.tasks import Tasks
from shapmill.core.units import counted
from shapmill.simulators.observation.contents import MISSING
from shapmill.simulators.observation.fingerprint import FILE, Fingerprint, unsure
from shapmill.simulators.observation.readers import EVERYONE, are_among, joined
from shapmill.store.files import require_store
from shapmill.store.log import Log
from shapmill.store.manifest import Manifest
from shapmill.store.snapshot import Snapshot

# Which of another store's tasks are also ours, and the task of ours that each of those is.
Translate = Callable[[Tasks, Manifest], tuple[Ints, Tasks]]
# The coalitions of a store whose parameters name a file, if only some do.
Naming = Callable[[str, Manifest], Sequence[int] | None]


def stores_to_reuse(reuse: StorePath | Iterable[StorePath] | None) -> list[Path]:
    """Checked now, before the run has made a store of its own."""
    from shapmill.store.archive import is_archive

    given = [reuse] if isinstance(reuse, str | os.PathLike) else reuse or ()
    stores = [Path(store).expanduser() for store in given]
    for store in filterfalse(is_archive, stores):
        require_store(store)
    return stores


def take_known_results(
    log: Log,
    stores: list[Path],
    fingerprint: Callable[[], Fingerprint],
    translate: Translate,
    accept_changes: bool,
    naming: Naming = lambda *_: None,
    checked: Path | None = None,
) -> None:
    """From the `stores` asked for, from stopped runs, and from the store that `check` kept."""

    def take(store: Path, accept_changes: bool) -> Snapshot:
        other = read(store)
        count = _copy(store, other, log, fingerprint(), translate, naming, accept_changes)
        if count or other.rows_lost or store in stores:
            lost = f" Damaged files there cost {other.rows_lost:,} more." if other.rows_lost else ""
            say(f"Reused {counted(count, 'simulation')} from {store}.{lost}")
        return other

    for store in stores:
        take(store, accept_changes)
    for store in rescued_in(log.path):
        try:
            if not take(store, accept_changes).rows_lost:  # else files may be on their way yet
                shutil.rmtree(store, ignore_errors=True)
        except InputError:
            warn(f"A stopped run left results in {store}. `--reuse` it to see why they do not fit.")
    if checked and checked.exists():
        with suppress(InputError):  # the model may well have changed since it was checked
            take(checked, accept_changes=False)


def _copy(
    store: Path,
    other: Snapshot,
    log: Log,
    fingerprint: Fingerprint,
    translate: Translate,
    naming: Naming,
    accept_changes: bool,
) -> int:
    """Copy each simulation with the same parameters, seed and simulator.

    What may have changed keeps its old digest, so that the run tests it before it goes on.
    """
    theirs = upgraded(other.manifest, len(other.table.status))
    ours, table = log.manifest, other.table
    if not theirs.fingerprint or theirs.kind != ours.kind:
        raise InputError(
            f"{store} does not come from a simulator in a study like this one, so it cannot be "
            "reused. To vouch for its results, `export` them and `import` the table."
        )
    now, changes = compared(replace(theirs, simulator=ours.simulator), fingerprint)
    wanted, refused, untested = table.done | table.failed, seed_changes(theirs, ours), {}
    for change in changes:
        seen = are_among(table.tasks.masks, theirs.readers.get(change.key, EVERYONE))
        named = naming(change.key.removeprefix(FILE), theirs)
        # Where calls share what they have read, observation cannot tell them apart.
        readers = are_among(table.tasks.masks, named) if named and seen[table.done].all() else seen
        if change.key.startswith(FILE) and (table.done & ~readers).any():
            wanted &= ~readers
        elif change.is_sure and not accept_changes:
            refused.append(str(change))
        if (wanted & seen).any():
            untested[change.key] = theirs.fingerprint.get(change.key, unsure(MISSING))
    if refused:
        raise InputError(
            f"{store} cannot be reused, because since it was run:{bulleted(refused)}\n"
            "Undo that, or leave out --reuse."
        )

    candidates = np.flatnonzero(wanted)
    try:
        matches, tasks = translate(table.tasks[candidates], theirs)
    except InputError as error:
        raise InputError(f"{store} cannot be reused: {error}") from error
    numbers, stored = candidates[matches], log.table()
    is_new = first_appearances(tasks, after=stored.tasks[stored.done])
    is_new &= table.done[numbers] | first_appearances(tasks, after=stored.tasks[stored.failed])
    if not is_new.any():
        return 0
    layout = theirs.layout
    if ours.layout.outputs:
        layout = widened(ours.layout, stored.undefined_scalars(), theirs.layout)
    merged = replace(
        _merged(ours, theirs), fingerprint=now | ours.fingerprint | untested, layout=layout
    )
    # Reruns have shown that each store agrees with itself, not that two agree with each other.
    is_verified = bool(numbers[is_new].max() < theirs.verification.checked)
    tasks, own, start, count = tasks[is_new], merged.verification, len(stored.status), 0
    for rows in table.row_blocks(numbers[is_new]):
        try:
            rows = replace(rows, tasks=tasks[count:][: len(rows)]).conformed(theirs.layout, layout)
        except MismatchError as error:
            raise InputError(f"{store} cannot be reused: its simulations {error}.") from error
        count += len(rows)
        record = replace(
            own, borrowed=[*own.borrowed, [start, start + count, is_verified, store.name]]
        )
        if is_verified and not stored.done.any():
            record = replace(record, checked=start + count)
        log.commit(replace(merged, verification=record), rows)
    return count


def _merged(ours: Manifest, theirs: Manifest) -> Manifest:
    """With all that the other store has learnt of the simulator, and has to disclose."""
    own, other = ours.verification, theirs.verification
    is_alike = (
        ours.definition.get("grouping") == theirs.definition.get("grouping")
        and ours.bits == theirs.bits
    )
    readers = {
        key: list(joined(each, ours.readers.get(key, each)) if is_alike else EVERYONE)
        for key, each in theirs.readers.items()
    }
    disclosed = [entry for entry in theirs.runs_with_changes if entry not in ours.history]
    return replace(
        ours,
        readers=ours.readers | readers,
        takes_seed=theirs.takes_seed or ours.takes_seed,
        history=disclosed + ours.history,
        verification=replace(
            own,
            isolation=other.isolation | own.isolation,
            gaps=other.gaps | own.gaps,
            unrepeatable=sorted({*own.unrepeatable, *other.unrepeatable}),
            is_random=own.is_random or other.is_random,
        ),
    )
