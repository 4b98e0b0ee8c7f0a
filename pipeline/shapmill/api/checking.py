"""Trying a study out before it is run."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from shapmill.api.runners import Venue
from shapmill.api.running import run_plan, save_rows
from shapmill.core.decomposition import Decomposition
from shapmill.core.errors import RunError, listing
from shapmill.core.masks import ints_from_words
from shapmill.core.outputs import Layout
from shapmill.core.table import Table
from shapmill.core.tasks import Tasks
from shapmill.core.units import counted, format_seconds
from shapmill.execution.early_stop import EarlyStop, describe
from shapmill.execution.progress import say
from shapmill.execution.simulator.caller import Job
from shapmill.methods.plans.choice import MOST_EXACT_SIMULATIONS, exact_size
from shapmill.methods.plans.listed import ListedPlan
from shapmill.methods.reduce.analysis import Analysis
from shapmill.methods.reduce.derived import with_derived
from shapmill.store.log import MemoryLog
from shapmill.store.manifest import Manifest

_SECONDS_WORTH_KEEPING = 10
_ROUNDING = 1e-10  # threads that add in another order are not randomness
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


def try_out(
    job: Job,
    manifest: Manifest,
    masks: Sequence[int],
    venue: Venue,
    check_layout: Callable[[Layout], object] = lambda _: None,
) -> tuple[MemoryLog, bool, float]:
    """Run some masks and the first again: the log, whether it repeated, and a call's seconds.

    All calls share one process, which shows up a generator that is seeded only on import.
    """
    say("Running the endpoints, then the first again.")
    ends, log = [*masks, masks[0]], MemoryLog(manifest)
    plan = ListedPlan(Tasks.crossing(ends, [0], len(manifest.bits)), len(ends))
    early_stop = EarlyStop(log.table(), len(ends), needs_baseline=True)
    run_plan(job, lambda *_: plan, log, venue, early_stop, check_layout=check_layout)
    table = log.table()
    for row, failure in table.failures.items():
        name = job.mixer.name(ints_from_words(table.tasks.masks)[row], 0)
        raise RunError(f"The simulator fails on the endpoint {name}.\n{describe(failure)}")

    before, *_, again = table.rows(table.done).values
    is_repeatable = bool(np.allclose(before, again, rtol=_ROUNDING, atol=0, equal_nan=True))
    seconds = float(table.seconds[1:].mean())  # the first call may compile or fill caches
    return log, is_repeatable, seconds


def check_study(
    job: Job, manifest: Manifest, analysis: Analysis, venue: Venue, keep_in: Path | None
) -> Checkup:
    ends: dict[str, int] = {}
    for pair, each in zip(analysis.spec.compare, analysis.comparisons, strict=True):
        ends |= dict(zip(pair, each.endpoints, strict=True))
    masks = list(ends.values())
    log, is_repeatable, seconds = try_out(job, manifest, masks, venue, analysis.assumptions)
    table = with_derived(log.table(), analysis)
    findings = [
        f"The study is valid: {counted(len(analysis.grouping.leaves), 'group')}, "
        f"{counted(len(table.layout.outputs), 'output')}.",
        *_endpoints(table, list(ends)),
        *_idle_groups(analysis),
        _randomness(is_repeatable, log.manifest.takes_seed, analysis.spec.replicates),
        *_cost(analysis, seconds, job.simulator.limits.cores),
    ]
    if keep_in and is_repeatable and seconds > _SECONDS_WORTH_KEEPING:
        shutil.rmtree(keep_in, ignore_errors=True)
        save_rows(keep_in, log.manifest, log.table().rows(np.arange(len(ends))))
        findings.append(f"These results are kept in {keep_in.name}, where `run` will find them.")
    return Checkup(tuple(findings), is_repeatable, seconds)


def _endpoints(table: Table, names: list[str]) -> Iterator[str]:
    levels = table.rows(np.arange(len(names))).values
    for output in table.layout.outputs[:_MOST_OUTPUTS_SHOWN]:
        column = levels[:, table.layout.columns[output.name].start]
        ends = listing(f"{name} {level:.6g}" for name, level in zip(names, column, strict=True))
        yield f"  {output.name}: {f'an array of shape {output.shape}' if output.axes else ends}"


def _idle_groups(analysis: Analysis) -> Iterator[str]:
    playing = {name for comparison in analysis.comparisons for name in comparison.names}
    if idle := [name for name in analysis.grouping.leaves if name not in playing]:
        yield f"No parameter changes in {listing(idle)}, so that gets 0 and costs no simulation."


def _randomness(is_repeatable: bool, takes_seed: bool, replicates: int) -> str:
    if not is_repeatable and takes_seed:
        return (
            "Warning: the baseline gave two different results for the same seed. Draw every "
            "random number from `seed`, or noise will pass for the groups' effects."
        )
    if not is_repeatable:
        return (
            "Warning: the simulator is random but takes no `seed`: the baseline gave two different "
            "results. Add a `seed` argument, or {seed} to a command, and draw from it, or noise "
            "will pass for the groups' effects."
        )
    if takes_seed and replicates == 1:
        return (
            "The baseline repeats under one seed. Set `replicates` to get intervals for its noise."
        )
    if replicates > 1 and not takes_seed:
        return (
            "Warning: the simulator takes no `seed`, so replicates would only repeat its results."
        )
    return "The baseline repeats exactly."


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
    budget = 16 * sum(each.n_groups for each in analysis.comparisons) * len(analysis.spec.draws)
    if 4 * budget <= size and not analysis.grouping.is_nested:
        yield f"An estimate with --budget {budget} takes {cost(budget)}."
