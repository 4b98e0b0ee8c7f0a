"""Adding the rows of a table file to a store."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.api.kinds import STUDY, settings_of, spec_of
from shapmill.api.origins import joint_origin, with_origin
from shapmill.api.reporting import read
from shapmill.api.resuming import StorePath, open_log
from shapmill.core.arrays import Floats
from shapmill.core.errors import InputError
from shapmill.core.masks import words_from_ints
from shapmill.core.messages import say
from shapmill.core.outputs import Layout
from shapmill.core.table import Table, distinct_rows
from shapmill.core.tasks import Tasks
from shapmill.problems.comparisons import used_bits
from shapmill.problems.mixes import Mixes, switch_names
from shapmill.problems.parameters import dotted, value_at
from shapmill.problems.spec import Spec
from shapmill.store.files import is_unused
from shapmill.store.log import Log
from shapmill.store.manifest import Manifest
from shapmill.store.snapshot import Snapshot

if TYPE_CHECKING:
    from shapmill.tables.table import FileTable, Origin

_LABELS, _DIGEST = "replicate_labels", "table_digest"


def add_table(
    path: Path, store: StorePath | None, analysis: Analysis, *, is_source: bool = False
) -> tuple[Manifest, Table, int]:
    """The store afterwards, and how many rows were new or had blanks filled.

    If the table `is_source` of the study, a store that holds only its rows follows its edits.
    """
    # Read before the store is touched, so that a bad file leaves nothing behind.
    spec, stored = analysis.spec, Manifest(STUDY, [], {})
    snapshot = stored_study(store)
    if snapshot and not (is_source and _holds_only_source(snapshot.manifest, snapshot.table)):
        stored = snapshot.manifest
    found = _read(path, spec, stored.layout)
    origin = joint_origin(path, found.origins, spec, stored)
    if not spec.baseline:
        spec = replace(spec, imported=origin.parameters)
    if found.layout.outputs:
        analysis.check_outputs(found.layout)
    found, labels = _renumbered(found, replicate_labels(stored), spec)
    spec = replace(spec, replicates=max(spec.replicates, len(labels)))
    settings = settings_of(analysis) | {_LABELS: labels}
    if is_source:
        settings[_DIGEST] = _digest(Tasks(found.masks, found.draws), found.values, found.layout)

    def changes_since(before: Manifest) -> Iterator[str]:
        yield from spec.changes_since(spec_of(before))
        if is_source and before.settings.get(_DIGEST) not in (None, settings[_DIGEST]):
            yield f"{path.name} was edited, and the store holds results from elsewhere too"

    with open_log(
        store,
        Manifest(
            STUDY, switch_names(spec), spec.to_record(), seed=origin.seed or 0, settings=settings
        ),
        changes_since,
        is_disposable=lambda before, table: is_source and _holds_only_source(before, table),
    ) as log:
        added = _commit_new(found, origin, log)
        return log.manifest, log.table(), added


def stored_study(store: StorePath | None) -> Snapshot | None:
    """What a store holds, if it is in use."""
    if store is None or not (path := Path(store).expanduser()).exists() or is_unused(path):
        return None
    return read_study(path)


def read_study(store: Path) -> Snapshot:
    snapshot = read(store)
    if snapshot.manifest.kind != STUDY:
        raise InputError(f"{store} holds random draws of inputs, which a coalition table cannot.")
    return snapshot


def replicate_labels(manifest: Manifest) -> list[int]:
    """What tables call each stored replicate: they may count from 1, or go by their seeds."""
    if _LABELS in manifest.settings or not manifest.definition:
        return list(manifest.settings.get(_LABELS, []))
    return list(range(spec_of(manifest).replicates))


def idle_switches(spec: Spec) -> frozenset[str]:
    """The groups that change nothing, and so are never switched in a store."""
    used = used_bits(spec)
    return frozenset(name for bit, name in enumerate(switch_names(spec)) if not used >> bit & 1)


def _holds_only_source(manifest: Manifest, table: Table) -> bool:
    """Whether the store has just what the study's table had, with nothing simulated or added."""
    current = table.done | table.failed
    if _DIGEST not in manifest.settings or not np.isnan(table.seconds[current]).all():
        return False
    rows = table.rows(current)
    return bool(manifest.settings[_DIGEST] == _digest(rows.tasks, rows.values, table.layout))


def _digest(tasks: Tasks, values: Floats, layout: Layout) -> str:
    """Of a table's content, so that saving it again or sorting its rows is no edit."""
    order, _ = distinct_rows(tasks.keys)
    digest = hashlib.sha256(repr(list(layout.column_names())).encode())
    digest.update(tasks.keys[order].tobytes())
    digest.update(values[order].tobytes())
    return digest.hexdigest()


def _renumbered(found: "FileTable", labels: list[int], spec: Spec) -> tuple["FileTable", list[int]]:
    if found.draws.min(initial=0) < -spec.n_parameter_draws:
        raise InputError(
            "The table has negative replicates, which stand for draws of the parameters. Import "
            "it with --study and the study that has those [draws]."
        )
    labels = list(dict.fromkeys([*labels, *np.unique(found.draws[found.draws >= 0]).tolist()]))
    numbers = {label: number for number, label in enumerate(labels)}
    draws = np.array([numbers.get(draw, draw) for draw in found.draws.tolist()], dtype=np.int64)
    return replace(found, draws=draws), labels


def _read(path: Path, spec: Spec, layout: Layout) -> "FileTable":
    from shapmill.tables.reading import read_table
    from shapmill.tables.table import Parameters

    parameters = None
    if spec.baseline and len(spec.scenarios) == 1:
        mixes = Mixes(spec)
        changes = {
            group: {dotted(path): value for path, value in switch}
            for group, switch in zip(spec.paths, mixes.switches, strict=True)
        }
        inner = {dotted(p): value_at(mixes.baseline, p) for ps in spec.paths.values() for p in ps}
        parameters = Parameters(mixes.baseline | inner, changes, idle_switches(spec))
    found = read_table(path, switch_names(spec), parameters, layout if layout.outputs else None)
    return replace(
        found, masks=found.masks & words_from_ints([used_bits(spec)], spec.n_bits)
    ).merged()


def _commit_new(found: "FileTable", origin: "Origin", log: Log) -> int:
    table, manifest = log.table(), log.manifest
    if len(stored := table.rows(table.done | table.failed)):
        found = found.beyond(stored)
    for note in found.notes:
        say(note)
    if not manifest.layout.outputs:
        manifest = replace(manifest, layout=found.layout)
    log.commit(with_origin(manifest, origin), found.as_rows())
    return len(found)
