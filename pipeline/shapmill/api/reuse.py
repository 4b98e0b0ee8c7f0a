"""Taking from another store the results that a study would otherwise simulate again."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from shapmill.api.resuming import StorePath, bulleted, compared, relocated, seed_changes, upgraded
from shapmill.api.trust import unchecked_rows
from shapmill.core.arrays import Ints
from shapmill.core.conform import MismatchError
from shapmill.core.errors import InputError
from shapmill.core.table import first_appearances
from shapmill.core.tasks import Tasks
from shapmill.execution.observation.contents import MISSING
from shapmill.execution.observation.fingerprint import FILE, Fingerprint, unsure
from shapmill.execution.observation.readers import EVERYONE, are_among, joined
from shapmill.store.log import Log
from shapmill.store.manifest import Manifest

# Which of another store's tasks are also ours, and the task of ours that each of those is.
Translate = Callable[[Tasks, Manifest], tuple[Ints, Tasks]]
# The coalitions of a store whose parameters name a file, if only some do.
Naming = Callable[[str, Manifest], Sequence[int] | None]


def reuse_results(
    store: StorePath,
    log: Log,
    fingerprint: Fingerprint,
    translate: Translate,
    naming: Naming = lambda *_: None,
    accept_changes: bool = False,
) -> int:
    """Copy each simulation with the same parameters, seed and simulator. Returns how many.

    What may have changed keeps its old digest, so that the run tests it before it goes on.
    """
    from shapmill.store.reader import read_store

    other = read_store(Path(store).expanduser())
    theirs = upgraded(other.manifest, len(other.table.status))
    ours, table = log.manifest, other.table
    if not theirs.fingerprint or theirs.kind != ours.kind:
        raise InputError(
            f"{store} does not come from a simulator in a study like this one, so it cannot be "
            "reused. To vouch for its results, `export` them and `import` the table."
        )
    now, changes = compared(relocated(theirs, ours.simulator), fingerprint)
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
    matches, tasks = translate(table.tasks[candidates], theirs)
    numbers, stored = candidates[matches], log.table()
    is_new = first_appearances(tasks, after=stored.tasks[stored.done])
    is_new &= table.done[numbers] | first_appearances(tasks, after=stored.tasks[stored.failed])
    if not is_new.any():
        return 0
    layout = ours.layout if ours.layout.outputs else theirs.layout
    try:
        rows = table.rows(numbers[is_new]).conformed(theirs.layout, layout)
    except MismatchError as error:
        raise InputError(f"{store} cannot be reused: its simulations {error}.") from error
    merged = replace(
        _merged(ours, theirs), fingerprint=now | ours.fingerprint | untested, layout=layout
    )
    is_checked = numbers[is_new].max() < theirs.verification.checked
    if is_checked and not unchecked_rows(ours, stored).any():
        checked = len(stored.status) + len(rows)
        merged = replace(merged, verification=replace(merged.verification, checked=checked))
    log.commit(merged, replace(rows, tasks=tasks[is_new]))
    return len(rows)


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
