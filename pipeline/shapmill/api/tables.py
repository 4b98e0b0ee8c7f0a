"""Tables of results made elsewhere: into a store, and out of one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from shapmill.store.log import Log
from shapmill.store.manifest import Manifest
from shapmill.study.comparisons import used_bits
from shapmill.study.mixes import Mixes, switch_names
from shapmill.study.parameters import dotted, value_at
from shapmill.study.spec import Spec

if TYPE_CHECKING:
    from shapmill.tablefiles.table import FileTable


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
    write_table(
        path,
        FileTable(
            tuple(manifest.bits),
            rows.tasks.masks,
            rows.tasks.draws,
            snapshot.table.layout,
            rows.values,
        ),
    )
    return len(rows)


def _is_in_use(store: Path) -> bool:
    return store.is_dir() and any(store.iterdir())


def _study_manifest(manifest: Manifest, store: Path) -> Manifest:
    if manifest.kind != STUDY:
        raise InputError(f"{store} holds random draws of inputs, which a coalition table cannot.")
    return manifest


def _import(path: Path, store: StorePath | None, analysis: Analysis) -> tuple[Manifest, Table, int]:
    # Read before the store is touched, so that a bad file leaves nothing behind.
    spec = analysis.spec
    layout = read(store).table.layout if store and _is_in_use(Path(store)) else Layout(())
    found = _read(path, spec, layout)
    analysis.assumptions(found.layout)
    spec = replace(spec, replicates=max(spec.replicates, int(found.draws.max(initial=0)) + 1))
    manifest = Manifest(STUDY, switch_names(spec), spec.to_record(), settings=settings_of(analysis))
    rows = min(1 << spec.n_bits, max(len(found), 8192))
    with open_log(store, manifest, rows, lambda stored: spec.changes_since(spec_of(stored))) as log:
        added = _commit_new(found, log)
        return log.manifest, log.table(), added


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
