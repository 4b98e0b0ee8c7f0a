"""Results from a store or from an array, with no simulator."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.analysis.reducer import reduce_study
from shapmill.api.diagnostics import with_caveats
from shapmill.api.kinds import mixer_of, reduce
from shapmill.api.trust import trust_notes, withheld_outputs
from shapmill.core.decomposition import FailedSimulation
from shapmill.core.errors import InputError, listing
from shapmill.core.masks import ints_from_words
from shapmill.core.mixer import Mixer
from shapmill.core.table import Table
from shapmill.core.tasks import Rows, Tasks
from shapmill.core.units import counted, format_seconds
from shapmill.problems.spec import Spec
from shapmill.reports.result import Result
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
    derive: Mapping[str, str] | None = None,
) -> Result:
    """What a store's finished simulations imply, at any time and from any process.

    `assume` and `derive` take the place of the study's own. `groups` joins its groups into
    coarser or nested ones.
    """
    snapshot = read(store)
    result = result_of(
        snapshot.manifest, snapshot.table, assume=assume, derive=derive, regroup=groups
    )
    return Result(
        replace(result.decomposition, notes=(*damage_notes(snapshot), *result.decomposition.notes))
    )


def decompose(
    values: Any,
    groups: Sequence[str],
    assume: Mapping[str, Any] | None = None,
) -> Result:
    """Decompose `values[mask]`: 2**n levels for n groups, with NaN for those that are missing.

    For several outputs, give a dict of such arrays, or a DataFrame.
    """
    spec = Spec.of_names(groups)
    count = 1 << spec.n_bits
    if hasattr(values, "reindex") and set(values.index) <= set(range(count)):  # indexed by mask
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
    known = np.flatnonzero(~np.isnan(levels).all(axis=1))
    tasks = Tasks(known.astype(np.uint64)[:, None], np.zeros_like(known))
    table = Table.of(Rows.returned(tasks, levels[known]), layout)
    return Result(reduce_study(table, Analysis(spec, assume)))


def read(store: str | os.PathLike[str]) -> Snapshot:
    from shapmill.store.reader import read_store

    return read_store(Path(store).expanduser().absolute())


def result_of(manifest: Manifest, table: Table, is_brief: bool = False, **overrides: Any) -> Result:
    withheld = withheld_outputs(manifest, table)
    shown = table.without(withheld) if withheld else table
    decomposition = with_caveats(reduce(manifest, shown, is_brief, **overrides), table)
    attributions = tuple(a for a in decomposition.attributions if a.output.name not in withheld)
    failures = tuple(islice(failed_simulations(table, mixer_of(manifest)), _MOST_FAILURES_SHOWN))
    notes = trust_notes(manifest, table, any(each.status == "exact" for each in attributions))
    return Result(
        replace(
            decomposition,
            attributions=attributions,
            failures=failures,
            provenance=_provenance(manifest, table),
            notes=(*decomposition.notes, *notes),
        )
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
