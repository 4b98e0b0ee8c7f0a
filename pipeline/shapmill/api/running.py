"""Running a plan into a log: the same for every kind of study."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from shapmill.api.runners import Venue
from shapmill.core.errors import ShapmillError
from shapmill.core.outputs import Layout
from shapmill.core.plan import Plan
from shapmill.core.tasks import Rows
from shapmill.core.units import counted
from shapmill.execution.early_stop import EarlyStop
from shapmill.execution.interrupts import interruptible
from shapmill.execution.loop import Loop
from shapmill.execution.pace import BlockPace, Pace
from shapmill.execution.progress import say, showing_progress
from shapmill.execution.recorder import Recorder
from shapmill.execution.simulator.caller import Job
from shapmill.store.log import Log, MemoryLog
from shapmill.store.manifest import Manifest

# Given the calls already spent, and a way to get the outputs' layout once it is known.
MakePlan = Callable[[int, Callable[[], Layout]], Plan]


def run_plan(
    job: Job,
    make_plan: MakePlan,
    log: Log,
    venue: Venue,
    early_stop: EarlyStop,
    retry_failed: bool = False,
    check_layout: Callable[[Layout], object] = lambda _: None,
) -> None:
    stored, recorder = log.table(), Recorder(log, job.mixer)
    given_up = stored.failed & ~(retry_failed | early_stop.essential(stored.tasks))
    # A retry takes the place of its failure, in the budget as in the table.
    plan = make_plan(int((stored.done | given_up).sum()), lambda: recorder.layout)
    plan.tell(stored.rows(stored.done | given_up, with_values=plan.learns_from_values))
    _announce(int(stored.done.sum()), plan, log)

    def check(rows: Rows) -> None:
        nonlocal check_layout
        early_stop(rows)
        if recorder.layout.outputs:
            first_check, check_layout = check_layout, lambda _: None
            first_check(recorder.layout)

    timed = stored.seconds[stored.done & np.isfinite(stored.seconds)]
    job = replace(job, known_seconds=tuple(timed[-1000:].tolist()))
    pace = BlockPace(job.simulator.limits.timeout) if job.simulator.vectorized else Pace()
    counts = int(stored.done.sum()), int(given_up.sum()), _has_end(log)
    try:
        with (
            interruptible(),
            recorder,
            showing_progress(*counts, not venue.is_in_process) as progress,
        ):
            Loop(plan, recorder, progress, check, pace).run(partial(venue.open, job))
        if recorder.error:
            raise recorder.error
    except KeyboardInterrupt:
        say(f"Interrupted. {_how_to_resume(log)}")
        raise
    finally:
        if recorder.uncommitted:
            _rescue(recorder.manifest, Rows.join(recorder.uncommitted))


def _announce(stored: int, plan: Plan, log: Log) -> None:
    if isinstance(log, MemoryLog):
        return
    already = f"{counted(stored, 'simulation')} already stored. " if stored else ""
    extent = f"with at most {plan.remaining:,} to run" if _has_end(log) else "until precise enough"
    to_run = f"{'Resuming' if stored else 'Starting'}, {extent}."
    say(already + (to_run if plan.remaining else "There is nothing left to run."))


def _has_end(log: Log) -> bool:
    return log.manifest.settings.get("planned", 0) is not None


def _how_to_resume(log: Log) -> str:
    if isinstance(log, MemoryLog):
        return "Nothing was kept, since the run had no store. Give it one to be able to resume."
    return "Every finished simulation is stored. Run the same command again to resume."


def save_rows(path: Path, manifest: Manifest, rows: Rows) -> None:
    from shapmill.store.writer import StoreWriter

    with StoreWriter(path, manifest, len(rows)) as writer:
        writer.commit(manifest, rows)


def _rescue(manifest: Manifest, rows: Rows) -> None:
    """Results that their own disk had no room for may still fit on another."""
    try:
        path = Path(tempfile.mkdtemp(prefix="shapmill-rescued-", suffix=".zarr"))
        save_rows(path, manifest, rows)
    except (ShapmillError, OSError):
        say(f"{counted(len(rows), 'finished simulation')} could not be written, and will be rerun.")
    else:
        say(f"{counted(len(rows), 'simulation')} went to {path}. Resume with --reuse {path}.")
