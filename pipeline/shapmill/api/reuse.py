"""Taking from another store the results that a study would otherwise simulate again."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from shapmill.api.resuming import StorePath, bulleted, model_changes, seed_changes
from shapmill.core.arrays import Ints
from shapmill.core.conform import MismatchError, conform
from shapmill.core.errors import InputError
from shapmill.core.table import first_appearances
from shapmill.core.tasks import Rows, Tasks
from shapmill.store.log import Log
from shapmill.store.manifest import Manifest

# Which of another store's tasks are also ours, and the task of ours that each of those is.
Translate = Callable[[Tasks, Manifest], tuple[Ints, Tasks]]


def reuse_results(store: StorePath, log: Log, translate: Translate) -> int:
    """Copy each result with the same parameters, seed and simulator. Returns how many."""
    from shapmill.store.reader import read_store

    other = read_store(Path(store).expanduser())
    theirs, ours = other.manifest, log.manifest
    if not theirs.fingerprint or theirs.kind != ours.kind:
        raise InputError(
            f"{store} does not come from a simulator in a study like this one, so it cannot be "
            "reused. To vouch for its results, `export` them and `import` the table."
        )
    if changes := model_changes(theirs, ours) + seed_changes(theirs, ours):
        raise InputError(
            f"{store} cannot be reused, because since it was run:{bulleted(changes)}\n"
            "Undo that, or leave out --reuse."
        )
    returned = np.flatnonzero(other.table.done)
    matches, tasks = translate(other.table.tasks[returned], theirs)
    stored = log.table()
    is_new = first_appearances(tasks, after=stored.tasks[stored.done])
    if not is_new.any():
        return 0
    found = other.table.rows(returned[matches[is_new]])
    layout = ours.layout if ours.layout.outputs else theirs.layout
    try:
        values = conform(found.values, theirs.layout, layout)
    except MismatchError as error:
        raise InputError(f"{store} cannot be reused: its simulations {error}.") from error
    manifest = replace(
        ours,
        layout=layout,
        fingerprint=theirs.fingerprint | ours.fingerprint,
        takes_seed=theirs.takes_seed or ours.takes_seed,
    )
    log.commit(manifest, Rows.returned(tasks[is_new], values, found.seconds))
    return len(values)
