"""How far a store has got, and what has failed."""

import reprlib
import shlex
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from shapmill.api.kinds import STUDY, analysis_of, mixer_of
from shapmill.api.reporting import damage_notes, failed_simulations, lead_of
from shapmill.core.decomposition import FailedSimulation
from shapmill.core.encoding import decode
from shapmill.core.units import counted, format_seconds
from shapmill.execution.early_stop import describe
from shapmill.problems.comparisons import on_any_orders
from shapmill.store.lock import current_writer
from shapmill.store.snapshot import Snapshot

_MOST_LISTED, _MOST_DESCRIBED = 30, 5


def progress_lines(store: Path, snapshot: Snapshot) -> Iterator[str]:
    table, planned = snapshot.table, snapshot.manifest.settings.get("planned")
    returned, failed = int(table.done.sum()), int(table.failed.sum())
    writer = current_writer(store)
    yield f"{store}: {f'running as {writer}' if writer else 'not running'}"
    left = (
        f", {max(planned - returned - failed, 0):,} of {planned:,} left to run" if planned else ""
    )
    yield f"{counted(returned, 'simulation')} stored, {failed:,} failed{left}."
    if len(seconds := table.seconds[table.done & np.isfinite(table.seconds)]):
        typical, longest, total = (
            format_seconds(float(f(seconds))) for f in (np.median, np.max, np.sum)
        )
        yield f"A simulation takes {typical} (median; longest {longest}), {total} in all."
    yield from damage_notes(snapshot)


def failure_lines(store: Path, snapshot: Snapshot, show_all: bool) -> Iterator[str]:
    """Every failure in a line, and the evidence on the first of each kind."""
    failures = list(failed_simulations(snapshot.table, mixer_of(snapshot.manifest)))
    if not failures:
        return
    yield "\nFailed:"
    for each in failures if show_all else failures[:_MOST_LISTED]:
        headline = each.failure.message.partition("\n")[0]
        yield f"  {_name(each)}: {each.failure.status.label}: {headline}"
    if not show_all and len(failures) > _MOST_LISTED:
        yield f"  and {len(failures) - _MOST_LISTED:,} more, which --all lists"
    kinds = defaultdict(list)
    for each in failures:
        where = each.failure.traceback.strip().splitlines()[:-1]
        kinds[id(each) if show_all else (each.failure.status, *where)].append(each)
    for first, *alike in list(kinds.values())[: None if show_all else _MOST_DESCRIBED]:
        yield f"\n{_name(first)}{f' (and {len(alike):,} like it)' if alike else ''}"
        values = (f"{k} = {reprlib.repr(decode(v))}" for k, v in first.failure.parameters.items())
        yield textwrap.indent(
            f"{describe(first.failure)}\nParameters:\n  {', '.join(values)}", "  "
        )
    command = f"shapmill replay {shlex.quote(str(store))} COALITION"
    yield f"\n`{command}` runs one here{_way_on(store, snapshot)}"


def _way_on(store: Path, snapshot: Snapshot) -> str:
    """No retry of what will fail again, or of what the values do not need."""
    retry, table = "; `run --retry-failed` reruns all.", snapshot.table
    if snapshot.manifest.kind != STUDY:
        return retry
    analysis = analysis_of(snapshot.manifest)
    if lead := lead_of(store, table, analysis):
        return f"{retry if table.failed.sum() == 1 else '.'}\n\n{lead}"
    return (
        retry if on_any_orders(analysis.comparisons, table.tasks.masks[table.failed]).any() else "."
    )


def _name(failed: FailedSimulation) -> str:
    return f"{failed.coalition} (draw {failed.draw})" if failed.draw else failed.coalition
