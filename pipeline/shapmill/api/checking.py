"""Trying a study out before it is run."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.api.backend import Backend
from shapmill.api.rescue import save_rows
from shapmill.api.running import Run
from shapmill.api.trust import trust_notes
from shapmill.core.decomposition import Decomposition
from shapmill.core.errors import RunError, listing
from shapmill.core.masks import ints_from_words
from shapmill.core.messages import say
from shapmill.core.outputs import Layout
from shapmill.core.table import Table
from shapmill.core.tasks import Rows, Status, Tasks
from shapmill.core.units import counted, format_seconds
from shapmill.execution.early_stop import EarlyStop, describe
from shapmill.execution.verification.doubt import UnrepeatableError
from shapmill.execution.verification.verifier import Brief
from shapmill.games.derived import with_derived
from shapmill.plans.choice import MOST_EXACT_SIMULATIONS, exact_size
from shapmill.plans.listed import ListedPlan
from shapmill.problems.applied import changes_as_applied
from shapmill.simulators.caller import Job
from shapmill.simulators.observation.fingerprint import Fingerprint
from shapmill.store.log import MemoryLog
from shapmill.store.manifest import Manifest

_SECONDS_WORTH_KEEPING = 10
_MOST_OUTPUTS_SHOWN = 20


@dataclass(frozen=True)
class Checkup:
    """Prints as its findings."""

    findings: tuple[str, ...]
    is_repeatable: bool = True
    seconds: float = 0.0  # for one simulation

    def __repr__(self) -> str:
        return "\n".join(self.findings)


def check_table(decomposition: Decomposition) -> Checkup:
    counts = decomposition.simulations, len(decomposition.groups), len(decomposition.attributions)
    found = listing(map(counted, counts, ("simulation", "group", "output")))
    return Checkup((f"The study is valid. Its table has {found}; there is nothing to simulate.",))


@dataclass(frozen=True)
class Trial:
    manifest: Manifest
    rows: Rows  # one for each mask
    findings: list[str]  # none for a simulator that needs no looking after
    is_repeatable: bool

    @property
    def is_exact(self) -> bool:
        record = self.manifest.verification
        return self.is_repeatable and not (record.gaps or record.isolation or record.unrepeatable)

    @property
    def seconds(self) -> float:
        return float(self.rows.seconds[1:].mean())  # the first call may compile or fill caches


def try_out(
    job: Job,
    manifest: Manifest,
    fingerprint: Callable[[], Fingerprint],
    masks: Sequence[int],
    backend: Backend,
    check_layout: Callable[[Layout], object] = lambda _: None,
) -> Trial:
    """Run some masks, and verify them as a run would, with one rerun."""
    say("Running the endpoints, then one of them again.")
    tasks, log = Tasks.crossing(masks, [0], len(manifest.bits)), MemoryLog(manifest)
    run = Run(
        job,
        lambda *_: ListedPlan(tasks, len(tasks)),
        log,
        backend,
        partial(EarlyStop, endpoint_runs=len(tasks), needs_baseline=True),
        fingerprint,
        Brief(most_reruns=1),
        check_layout=check_layout,
    )
    is_repeatable = True
    try:
        run.finish()
    except UnrepeatableError as error:
        run.findings.append(f"Warning: `run` would stop. {error}")
        is_repeatable = False
    table = log.table()
    latest = {mask: row for row, mask in enumerate(ints_from_words(table.tasks.masks))}
    for mask, row in latest.items():
        if failure := table.failures.get(row):
            name = job.mixer.name(mask, 0)
            raise RunError(f"The simulator fails on the endpoint {name}.\n{describe(failure)}")
    rows = table.rows(np.array([latest[mask] for mask in masks]))
    rows = replace(rows, status=np.full_like(rows.status, Status.DONE))
    record = log.manifest.verification
    if run.evidence.seen.state and not record.isolation:
        run.findings.append(
            f"Calls leave state in {listing(sorted(run.evidence.seen.state), 5)}. `run` gives each "
            "call a fresh process where that costs little, and otherwise tests the state."
        )
    findings = run.findings + list(trust_notes(log.manifest, table, False)) * is_repeatable
    findings += [
        "It is random but ignores `seed`, so only replicates can measure its noise."
    ] * record.is_random
    findings += dict.fromkeys(
        f"It warned: {w}" for d in rows.diagnostics.values() for w in d.warnings
    )
    return Trial(log.manifest, rows, findings, is_repeatable and not record.is_random)


def check_study(
    job: Job,
    manifest: Manifest,
    fingerprint: Callable[[], Fingerprint],
    analysis: Analysis,
    backend: Backend,
    keep_in: Path | None,
) -> Checkup:
    ends: dict[str, int] = {}
    for pair, each in zip(analysis.spec.compare, analysis.comparisons, strict=True):
        names = (f"{name}, as held" if analysis.rules.hold else name for name in pair)
        ends |= dict(zip(names, each.endpoints, strict=True))
    trial = try_out(
        job, manifest, fingerprint, list(ends.values()), backend, analysis.check_outputs
    )
    table = with_derived(
        Table.of(trial.rows, trial.manifest.layout), analysis.formulas, analysis.spec
    )
    findings = [
        f"The study is valid: {counted(len(analysis.grouping.leaves), 'group')}, "
        f"{counted(len(table.layout.outputs), 'output')}.",
        *_endpoints(table, list(ends)),
        "It makes these changes:",
        *changes_as_applied(analysis.spec),
        *_idle_groups(analysis),
        *[analysis.rules.in_words(analysis.grouping.is_nested)] * bool(analysis.rules),
        *trial.findings,
        *_noise(trial, analysis.spec.replicates),
        *_cost(analysis, trial.seconds, job.simulator.limits.cores),
    ]
    if keep_in and trial.is_repeatable and trial.seconds > _SECONDS_WORTH_KEEPING:
        shutil.rmtree(keep_in, ignore_errors=True)
        save_rows(keep_in, trial.manifest, trial.rows, are_checked=True)
        findings.append(f"These results are kept in {keep_in.name}, where `run` will find them.")
    return Checkup(tuple(findings), trial.is_repeatable, trial.seconds)


def _endpoints(table: Table, names: list[str]) -> Iterator[str]:
    for output in table.layout.outputs[:_MOST_OUTPUTS_SHOWN]:
        start = table.layout.columns[output.name].start
        column = table.read_columns(slice(start, start + 1))[:, 0]
        ends = listing(f"{name} {level:.6g}" for name, level in zip(names, column, strict=True))
        yield f"  {output.name}: {f'an array of shape {output.shape}' if output.axes else ends}"


def _idle_groups(analysis: Analysis) -> Iterator[str]:
    playing = {name for comparison in analysis.comparisons for name in comparison.names}
    if idle := [name for name in analysis.grouping.leaves if name not in playing]:
        yield f"No parameter changes in {listing(idle)}, so that gets 0 and costs no simulation."


def _noise(trial: Trial, replicates: int) -> Iterator[str]:
    takes_seed = trial.manifest.takes_seed
    if not trial.is_repeatable:
        return
    if takes_seed and replicates == 1:
        yield "The baseline repeats under one seed. Set `replicates` for intervals on its noise."
    elif replicates > 1 and not takes_seed:
        yield "Warning: the simulator takes no `seed`, so replicates would only repeat its results."
    elif trial.is_exact:
        yield "The baseline repeats exactly."


def core_hours(count: int, seconds: float, cores: int) -> str:
    hours = count * seconds * cores / 3600
    digits = np.format_float_positional(hours, precision=2, fractional=False, trim="-")
    return f"about {digits if hours < 1e9 else f'{hours:.1e}'} core-hours"


def _cost(analysis: Analysis, seconds: float, cores: int) -> Iterator[str]:
    cost = partial(core_hours, seconds=seconds, cores=cores)
    size = exact_size(analysis)
    yield f"One simulation takes {format_seconds(seconds)}."
    if size <= MOST_EXACT_SIMULATIONS:
        yield f"Exact values need {counted(size, 'simulation')}: {cost(size)}."
    else:
        yield f"Exact values would need {size:.1e} simulations, which is past the limit."
    budget = 16 * sum(each.n_groups for each in analysis.comparisons) * analysis.spec.n_draws
    if 4 * budget <= size:
        yield f"An estimate with --budget {budget} takes {cost(budget)}."
