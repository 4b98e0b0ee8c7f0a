"""Running a plan into a log, until its results can be trusted: the same for every kind of study."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from shapmill.api.resuming import changed_results, compared
from shapmill.api.runners import OpenRunners, Venue
from shapmill.api.trust import unchecked_rows
from shapmill.core.arrays import Bools
from shapmill.core.digest import VARIABLE, digest
from shapmill.core.errors import InputError, ShapmillError, listing
from shapmill.core.outputs import Layout
from shapmill.core.plan import Plan
from shapmill.core.table import Table
from shapmill.core.tasks import Rows
from shapmill.core.units import counted
from shapmill.execution.command.study_files import can_be_copied
from shapmill.execution.early_stop import EarlyStop
from shapmill.execution.interrupts import interruptible
from shapmill.execution.isolation.measures import USED, Isolation
from shapmill.execution.loop import Loop
from shapmill.execution.observation.evidence import Evidence
from shapmill.execution.observation.fingerprint import FILE, Fingerprint, agree, unsure
from shapmill.execution.pace import BlockPace, Pace
from shapmill.execution.progress import say, showing_progress
from shapmill.execution.recorder import Recorder
from shapmill.execution.simulator.caller import Job
from shapmill.execution.verification import doubt
from shapmill.execution.verification.verifier import Brief, Verifier
from shapmill.store.log import Log, MemoryLog
from shapmill.store.manifest import Manifest, Verification

# Given the calls already spent, and a way to get the outputs' layout once it is known.
MakePlan = Callable[[int, Callable[[], Layout]], Plan]
_CHEAP_SECONDS = 0.1  # for a simulation; a finished store is then tested on every run
# The variables of functions in this process, as calls left them that proved to leak state.
_spoilt: list[Fingerprint] = []


@dataclass
class Run:
    job: Job
    make_plan: MakePlan
    log: Log
    venue: Venue
    make_early_stop: Callable[[Table], EarlyStop]
    fingerprint: Callable[[], Fingerprint]  # of all that is known without a call
    brief: Brief = field(default_factory=Brief)
    retry_failed: bool = False
    check_layout: Callable[[Layout], object] = lambda _: None
    may_drop_borrowed: bool = False  # the user did not ask for them
    findings: list[str] = field(default_factory=list)  # on what the simulator proved to need

    def finish(self) -> None:
        self.job = replace(self.job, began=time.time())
        before = self._begin()
        try:
            with interruptible(), self.venue.session() as runners:
                while not self._attempt(runners):
                    self.brief = replace(self.brief, first_borrowed=None)
        except KeyboardInterrupt:
            say(f"Interrupted. {_how_to_resume(self.log)}")
            raise
        finally:
            if self.venue.is_in_process:
                with suppress(ShapmillError):
                    self._note_variables(before)

    def _begin(self) -> Fingerprint:
        manifest, current = self.log.manifest, self.fingerprint()
        now, changes = compared(manifest, current)
        simulator = self.job.simulator
        self._evidence = Evidence(
            now, manifest.readers, simulator.search_path, not simulator.is_python
        )
        self.brief = replace(self.brief, changes=changes)
        record = manifest.verification
        if record.verdict and not changes and record.circumstances == self._circumstances:
            raise doubt.UnrepeatableError(
                f"{record.verdict}\nNothing has changed since. To try again, use another store."
            )
        if record.verdict:
            self._amend(verdict="", circumstances="")
        self._is_spoilt = next((s for s in _spoilt if s.items() <= current.items()), None)
        return current

    @property
    def state(self) -> set[str]:
        """The variables that calls were seen to change."""
        return self._evidence.state

    @property
    def _circumstances(self) -> str:
        limits, job = self.job.simulator.limits, self.job
        return digest([limits.concurrency, self.venue.workers, job.is_noise_welcome])

    @property
    def _isolation(self) -> Isolation:
        isolation = Isolation(**self.log.manifest.verification.isolation)
        return replace(isolation, hidden=tuple(isolation.hidden))

    def _attempt(self, runners: OpenRunners) -> bool:
        """Whether the run is over. If not, results have been withdrawn to be run again."""
        stored, recorder = self.log.table(), Recorder(self.log, self.job.mixer, self._evidence)
        try:
            self._supervise(stored, recorder, runners)
        except doubt.DoubtError as error:
            self._withdraw(error, len(stored.status), recorder)
            return False
        finally:
            if recorder.uncommitted:
                _rescue(recorder.manifest, Rows.join(recorder.uncommitted))
        return True

    def _supervise(self, stored: Table, recorder: Recorder, runners: OpenRunners) -> None:
        early_stop = self.make_early_stop(stored)
        given_up = stored.failed & ~(self.retry_failed | early_stop.essential(stored.tasks))
        # A retry takes the place of its failure, in the budget as in the table.
        plan = self.make_plan(int((stored.done | given_up).sum()), lambda: recorder.layout)
        plan.tell(stored.rows(stored.done | given_up, with_values=plan.learns_from_values))
        _announce(int(stored.done.sum()), plan, self.log)
        if self._is_spoilt and plan.remaining:
            names = listing(key.removeprefix(VARIABLE) for key in self._is_spoilt)
            raise InputError(
                f"What an earlier run's calls left in {names} is still there, and changes results. "
                "Define that again, or restart Python."
            )

        timed = stored.seconds[stored.done & np.isfinite(stored.seconds)]
        is_quiet = not (plan.remaining or self.brief.changes) and self.brief.most_reruns is None
        is_quiet &= not (self._is_spoilt or unchecked_rows(self.log.manifest, stored).any())
        is_cheap = len(timed) > 0 and np.median(timed) < _CHEAP_SECONDS and self.venue.is_local
        brief = replace(self.brief, is_second_opinion=bool(is_quiet and is_cheap))
        job = self._isolated(replace(self.job, known_seconds=tuple(timed[-1000:].tolist())))
        pace = BlockPace(job.simulator.limits.timeout) if job.simulator.vectorized else Pace()
        counts = int(stored.done.sum()), int(given_up.sum()), _has_end(self.log)
        open_runner = partial(runners, job, brief.is_second_opinion)
        with (
            recorder,
            showing_progress(*counts, not self.venue.is_in_process) as progress,
            Loop(plan, recorder, progress, pace, open_runner, self._isolation) as loop,
        ):
            verifier = Verifier(job, loop, recorder, stored, brief)
            loop.checks += verifier.watch, lambda rows, _: self._check(early_stop, rows, recorder)
            try:
                verifier.supervise()
            except InputError as error:
                if not brief.is_second_opinion:  # a table needs no simulator that loads
                    raise
                say(f"The stored results could not be tested here. {error}")
        if recorder.error:
            raise recorder.error
        if complaint := verifier.complaint:
            raise doubt.UnrepeatableError(
                f"{complaint.text}. Only {listing(complaint.outputs)} did not repeat, and "
                "`shapmill report` gives the other outputs."
            )

    def _check(self, early_stop: EarlyStop, rows: Rows, recorder: Recorder) -> None:
        early_stop(rows)
        if recorder.layout.outputs:
            first_check, self.check_layout = self.check_layout, lambda _: None
            first_check(recorder.layout)

    def _isolated(self, job: Job) -> Job:
        isolation = self._isolation
        job = replace(job, is_private=isolation.private)
        return job.with_limits(concurrency=1) if isolation.alone else job

    def _withdraw(self, found: doubt.DoubtError, first_new: int, recorder: Recorder) -> None:
        """Raises, unless the run can go on."""
        rows, record = np.arange(recorder.count), self.log.manifest.verification
        unchecked = (rows >= record.checked) & ~self.log.table().imported
        self._evidence.scratch.clear()
        match found:
            case doubt.NeedsIsolation(text, isolation, spares_first_calls):
                if isolation.private and not can_be_copied(self.job.simulator.folder):
                    isolation = replace(isolation, private=False, alone=True)
                    text += " It holds too many files for that, so calls run one at a time."
                if spares_first_calls:
                    unchecked[first_new:] &= recorder.traces & USED > 0
                self._amend(unchecked, isolation=_lasting(isolation))
                self.findings.append(text)
                self.brief = replace(self.brief, changes=())
                say(f"{text} {counted(int(unchecked.sum()), 'simulation')} will be run again.")
            case doubt.HasChanged(text, number):
                borrowed = self.brief.first_borrowed
                is_borrowed = borrowed is not None and number >= borrowed
                self._amend(rows >= (first_new if borrowed is None else borrowed))
                if not (is_borrowed and self.may_drop_borrowed):
                    raise changed_results(text, self.brief.changes, is_borrowed)
                say("The results that `check` kept no longer hold, and will be run again.")
            case doubt.Randomness(text):
                self._stop(
                    f"{text}, or set replicates above 1 to have the noise measured.", unchecked
                )
            case doubt.Unrepeatable(text, is_lasting):
                self._stop(text, unchecked, is_lasting)

    def _stop(self, verdict: str, withdrawn: Bools, is_lasting: bool = True) -> None:
        self._amend(withdrawn, verdict=verdict, circumstances=self._circumstances * is_lasting)
        raise doubt.UnrepeatableError(verdict)

    def _amend(self, withdrawn: Bools | None = None, **changes: object) -> None:
        record = self.log.manifest.verification
        if withdrawn is not None:
            edges = np.flatnonzero(np.diff(withdrawn, prepend=False, append=False))
            changes["withdrawn"] = record.withdrawn + edges.reshape(-1, 2).tolist()
        self.log.commit(replace(self.log.manifest, verification=replace(record, **changes)))  # type: ignore[arg-type]

    def _note_variables(self, before: Fingerprint) -> None:
        """Calls in this process may fill a cache or count themselves, which is no new model."""
        after = self.fingerprint().items()
        left = {k: v for k, v in after if not (k.startswith(FILE) or agree(v, before.get(k, v)))}
        if left and self._isolation.fresh:
            _spoilt.append(left)
        known = self.log.manifest.fingerprint
        both = {
            k: unsure(f"{before[k].split()[0]} {v}")
            for k, v in left.items()
            if agree(known.get(k, ""), before[k])
        }
        if both:
            self.log.commit(replace(self.log.manifest, fingerprint=known | both))


def _lasting(isolation: Isolation) -> dict[str, object]:
    return {
        key: value for key, value in asdict(isolation).items() if value != getattr(Isolation, key)
    }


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


def save_rows(path: Path, manifest: Manifest, rows: Rows, are_checked: bool = False) -> None:
    from shapmill.store.writer import StoreWriter

    record = Verification(len(rows) * are_checked, isolation=manifest.verification.isolation)
    with StoreWriter(path, manifest := replace(manifest, verification=record), len(rows)) as writer:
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
