"""Results from a store or from an array, with no simulator."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from shapmill.analysis.analysis import Analysis, Scope
from shapmill.analysis.reducer import reduce_study
from shapmill.analysis.remedies import remedies
from shapmill.api.diagnostics import with_caveats
from shapmill.api.kinds import mixer_of, reduce
from shapmill.api.options import Options
from shapmill.api.trust import trust_notes, withheld_outputs
from shapmill.core import checks
from shapmill.core.decomposition import Decomposition, FailedSimulation, with_store
from shapmill.core.errors import InputError, listing
from shapmill.core.masks import MAX_DENSE_GROUPS, ints_from_words
from shapmill.core.mixer import Mixer
from shapmill.core.table import Table
from shapmill.core.tasks import Rows, Tasks
from shapmill.core.units import counted, format_seconds
from shapmill.problems.spec import Spec
from shapmill.reports.result import Result
from shapmill.reports.selection import Names
from shapmill.simulators.observation.fingerprint import is_sure
from shapmill.simulators.returns import BadOutputError, flatten_block, not_a_number
from shapmill.store.manifest import Manifest
from shapmill.store.snapshot import Snapshot

_MOST_FAILURES_SHOWN = 50


def report(
    store: str | os.PathLike[str],
    assume: Mapping[str, Any] | None = None,
    *,
    groups: Mapping[str, Any] | None = None,
    join: Sequence[Sequence[str]] | None = None,
    derive: Mapping[str, str] | None = None,
    after: Mapping[str, Sequence[str]] | None = None,
    order: Sequence[str] | None = None,
    hold: Mapping[str, str] | None = None,
    feasible_orders: bool | None = None,
    estimate: bool = True,
    output: Names = None,
) -> Result:
    """What a store's finished simulations imply, at any time and from any process.

    `assume` and `derive` take the place of the study's own. `groups` and `join` make coarser or
    nested groups. `after`, `order`, `hold` and `feasible_orders` say which orders count.
    """
    options = Options(assume, groups, join, derive, after, order, hold, feasible_orders, estimate)
    return report_of(store, options, output)


def report_of(
    store: str | os.PathLike[str], options: Options, output: Names, is_fleeting: bool = False
) -> Result:
    snapshot = read(store)
    scope = Scope(_names(output), store=os.fspath(store), has_options=options.are_given)
    found = decomposition_of(snapshot.manifest, snapshot.table, options, scope, is_fleeting)
    return Result(replace(found, notes=(*damage_notes(snapshot), *found.notes)), output)


def decompose(
    values: Any,
    groups: Sequence[str] | Mapping[str, Any],
    assume: Mapping[str, Any] | None = None,
    *,
    join: Sequence[Sequence[str]] | None = None,
    derive: Mapping[str, str] | None = None,
    after: Mapping[str, Sequence[str]] | None = None,
    order: Sequence[str] | None = None,
    hold: Mapping[str, str] | None = None,
    feasible_orders: bool | None = None,
    estimate: bool = True,
    output: Names = None,
) -> Result:
    """Decompose `values[mask]`: 2**n levels for n groups, with NaN for those that are missing.

    For several outputs, give a dict of such arrays, or a DataFrame. With `feasible_orders`, NaN
    marks a coalition that has no result. The other keywords are those of `report`.
    """
    options = Options(assume, None, join, derive, after, order, hold, feasible_orders, estimate)
    analysis = options.applied(Analysis(spec := Spec.of_names(groups)))
    if spec.n_bits > MAX_DENSE_GROUPS:
        raise InputError(
            f"An array by mask holds at most {MAX_DENSE_GROUPS} groups, not {spec.n_bits}. "
            "For more, import a table of the coalitions that are known."
        )
    count = 1 << spec.n_bits
    if hasattr(values, "reindex") and values.index.isin(range(count)).all():  # indexed by mask
        values = values.reindex(range(count))
        values = dict(values.items()) if values.ndim == 2 else values
    try:
        layout, levels, texts = flatten_block(values, count)
        if texts:
            raise not_a_number(*texts[0])
    except BadOutputError as error:
        raise InputError(
            f"For {counted(spec.n_bits, 'group')}, values must be {count:,} numbers in the order "
            "of their masks, with NaN for any that is missing."
        ) from error
    known = np.flatnonzero(~np.isnan(levels).all(axis=1) | bool(feasible_orders))
    tasks = Tasks(known.astype(np.uint64)[:, None], np.zeros_like(known))
    table = Table.of(Rows.returned(tasks, levels[known]), layout)
    return Result(reduce_study(table, analysis, Scope(_names(output))), output)


def _names(output: Names) -> frozenset[str] | None:
    if output is None:
        return None
    return frozenset(checks.names([output] if isinstance(output, str) else output, "output"))


def lead_of(store: Path, table: Table, analysis: Analysis, has_options: bool = False) -> str:
    """What a report would open with, if failures follow a pattern."""
    scope = Scope(store=str(store), has_options=has_options)
    return with_store(remedies(table, analysis.games(table), analysis, scope), scope.store)


def read(store: str | os.PathLike[str]) -> Snapshot:
    from shapmill.store.reader import read_store

    return read_store(Path(store).expanduser().absolute())


def result_of(
    manifest: Manifest, table: Table, store: str | os.PathLike[str] | None = None
) -> Result:
    scope = Scope(store=None if store is None else os.fspath(store))
    return Result(decomposition_of(manifest, table, Options(), scope))


def decomposition_of(
    manifest: Manifest, table: Table, options: Options, scope: Scope, is_fleeting: bool = False
) -> Decomposition:
    """Unless it `is_fleeting` it may outlive the store, so it keeps the table, or its detail."""
    table = table.in_memory() if table.is_one_block else table
    withheld = withheld_outputs(manifest, table)
    found = reduce(manifest, table.without(withheld) if withheld else table, options, scope)
    found = with_caveats(found if is_fleeting or table.is_one_block else found.in_detail(), table)
    attributions = tuple(a for a in found.attributions if a.output.name not in withheld)
    notes = trust_notes(manifest, table, any(each.status == "exact" for each in attributions))
    return replace(
        found,
        attributions=attributions,
        chained=tuple(each for each in found.chained if each.output.name not in withheld),
        failures=tuple(islice(failed_simulations(table, mixer_of(manifest)), _MOST_FAILURES_SHOWN)),
        provenance=_provenance(manifest, table),
        notes=(*found.notes, *notes),
    )


def failed_simulations(table: Table, mixer: Mixer) -> Iterator[FailedSimulation]:
    rows = np.flatnonzero(table.failed)
    for row, mask in zip(rows.tolist(), ints_from_words(table.tasks.masks[rows]), strict=True):
        yield FailedSimulation(
            mixer.name(mask, 0), int(table.tasks.draws[row]), table.failures[row]
        )


def damage_notes(snapshot: Snapshot) -> Iterator[str]:
    if snapshot.damaged:
        yield (
            f"Some files of the store ({listing(snapshot.damaged)}) are damaged, or from another "
            f"moment or copy, which cost {counted(snapshot.rows_lost, 'simulation')}. Run the "
            "study again to repair it and rerun only those."
        )
    if snapshot.lacks_records:
        yield "Some warnings or details of failures were lost with a damaged file."


def _provenance(manifest: Manifest, table: Table) -> dict[str, str]:
    keys, runs = manifest.simulator.get("keys", {}), manifest.history
    sure = (item for item in manifest.fingerprint.items() if is_sure(item[1]))
    tested = dict.fromkeys(change for run in runs for change in run.get("tested", ()))
    facts = {
        "Simulator": str(keys.get("function") or keys.get("command") or ""),
        "Fingerprint": ", ".join(f"{k} {v[:8]}" for k, v in islice(sure, 12)),
        "Seed": str(manifest.seed) if manifest.fingerprint else "",
        "Simulation time": format_seconds(float(np.nansum(table.seconds)))
        if manifest.fingerprint
        else "",
        "Reruns for verification": str(manifest.verification.runs or ""),
        "Changes that reruns passed": listing(tested),
        "First run": runs[0]["started"] if runs else "",
        "Latest run": runs[-1]["started"] if len(runs) > 1 else "",
        "Versions": ", ".join(f"{k} {v}" for k, v in runs[-1]["versions"].items()) if runs else "",
    }
    return {name: text for name, text in facts.items() if text}
