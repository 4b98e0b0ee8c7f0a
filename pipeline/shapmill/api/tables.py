"""Tables of results made elsewhere: into a store, and out of one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shapmill.api.kinds import STUDY, analysis_of, settings_of, spec_of
from shapmill.api.reporting import read, result_of
from shapmill.api.resuming import StorePath, open_log
from shapmill.core.errors import InputError, listing
from shapmill.core.masks import words_from_ints
from shapmill.core.outputs import Layout
from shapmill.core.table import Table
from shapmill.core.tasks import Rows, Tasks
from shapmill.execution.progress import say
from shapmill.methods.reduce.analysis import Analysis
from shapmill.reports.result import Result
from shapmill.store.files import is_unused
from shapmill.store.log import Log
from shapmill.store.manifest import Manifest
from shapmill.study.comparisons import used_bits
from shapmill.study.mixes import Mixes, switch_names
from shapmill.study.parameters import dotted, value_at
from shapmill.study.spec import Spec

if TYPE_CHECKING:
    from shapmill.tablefiles.table import FileTable

_LABELS = "replicate_labels"


def spec_of_table(path: Path, groups: Any) -> Spec:
    """For a table that comes without parameters, and perhaps without its groups' names."""
    from shapmill.tablefiles.reading import read_table

    if groups is None:
        groups = read_table(path).groups
        say(f"Taking the groups to be {listing(groups)}.")
    return Spec.of_names(groups)


def run_table(path: Path, store: StorePath | None, analysis: Analysis) -> Result:
    manifest, table, _ = _import(path, store, analysis)
    return result_of(manifest, table)


def import_table(
    path: Path, store: Path, groups: Sequence[str] | None = None, analysis: Analysis | None = None
) -> int:
    """Add a table's rows to a new or existing store. Returns how many were new."""
    if analysis is None and _is_in_use(store):
        analysis = analysis_of(_study_manifest(read(store).manifest, store))
    analysis = analysis or Analysis(spec_of_table(path, groups))
    names = switch_names(analysis.spec)
    if groups is not None and set(groups) != set(names):
        raise InputError(
            f"The groups are {listing(names)}, not {listing(groups)}. Leave out --groups."
        )
    return _import(path, store, analysis)[2]


def export_table(store: Path, path: Path) -> int:
    from shapmill.tablefiles.table import FileTable
    from shapmill.tablefiles.writing import write_table

    snapshot = read(store)
    manifest = _study_manifest(snapshot.manifest, store)
    rows = snapshot.table.rows(snapshot.table.done)
    labels, draws = np.array(_replicate_labels(manifest)), rows.tasks.draws.copy()
    is_labelled = (draws >= 0) & (draws < len(labels))
    draws[is_labelled] = labels[draws[is_labelled]]
    groups, masks = tuple(manifest.bits), rows.tasks.masks
    write_table(path, FileTable(groups, masks, draws, manifest.layout, rows.values))
    return len(rows)


def _is_in_use(store: Path) -> bool:
    return store.exists() and not is_unused(store)


def _study_manifest(manifest: Manifest, store: Path) -> Manifest:
    if manifest.kind != STUDY:
        raise InputError(f"{store} holds random draws of inputs, which a coalition table cannot.")
    return manifest


def _import(path: Path, store: StorePath | None, analysis: Analysis) -> tuple[Manifest, Table, int]:
    # Read before the store is touched, so that a bad file leaves nothing behind.
    spec = analysis.spec
    stored = read(store).manifest if store and _is_in_use(Path(store)) else Manifest(STUDY, [], {})
    found = _read(path, spec, stored.layout)
    analysis.assumptions(found.layout)
    found, labels = _renumbered(found, _replicate_labels(stored), spec)
    spec = replace(spec, replicates=max(spec.replicates, len(labels)))
    settings = settings_of(analysis) | {_LABELS: labels}
    manifest = Manifest(STUDY, switch_names(spec), spec.to_record(), settings=settings)
    rows = min(1 << spec.n_bits, max(len(found), 8192))
    with open_log(store, manifest, rows, lambda stored: spec.changes_since(spec_of(stored))) as log:
        added = _commit_new(found, log)
        return log.manifest, log.table(), added


def _replicate_labels(manifest: Manifest) -> list[int]:
    """What tables call each stored replicate: they may count from 1, or go by their seeds."""
    if _LABELS in manifest.settings or not manifest.definition:
        return list(manifest.settings.get(_LABELS, []))
    return list(range(spec_of(manifest).replicates))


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
    from shapmill.tablefiles.reading import read_table
    from shapmill.tablefiles.table import Parameters

    parameters = None
    if spec.baseline and len(spec.scenarios) == 1:
        mixes = Mixes(spec)
        changes = {
            group: {dotted(path): value for path, value in switch}
            for group, switch in zip(spec.paths, mixes.switches, strict=True)
        }
        inner = {dotted(p): value_at(mixes.baseline, p) for ps in spec.paths.values() for p in ps}
        parameters = Parameters(mixes.baseline | inner, changes)
    found = read_table(path, switch_names(spec), parameters, layout if layout.outputs else None)
    # A group that changes nothing has no bit of its own.
    return replace(
        found, masks=found.masks & words_from_ints([used_bits(spec)], spec.n_bits)
    ).merged()


def _commit_new(found: "FileTable", log: Log) -> int:
    stored = log.table().rows(log.table().done)
    if len(stored):
        found = found.without(stored.tasks.masks, stored.tasks.draws, stored.values)
    for note in found.notes:
        say(note)
    manifest = (
        log.manifest if log.manifest.layout.outputs else replace(log.manifest, layout=found.layout)
    )
    log.commit(manifest, Rows.returned(Tasks(found.masks, found.draws), found.values))
    return len(found)
