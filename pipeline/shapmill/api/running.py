"""Running a plan into a log, until its results can be trusted: the same for every kind of study."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from shapmill.api.backend import Backend, OpenRunners
from shapmill.api.leftovers import harmful_leftovers, note_leftovers
from shapmill.api.rescue import rescue
from shapmill.api.resuming import changed_results, compared
from shapmill.api.trust import unchecked_rows
from shapmill.api.withdrawal import (
    isolation_of,
    isolation_record,
    rows_from,
    withdraw,
    without_first_calls,
)
from shapmill.core.digest import digest
from shapmill.core.errors import InputError, ShapmillError, listing
from shapmill.core.messages import say, warn
from shapmill.core.outputs import Layout
from shapmill.core.plan import Plan, Record
from shapmill.core.table import Table
from shapmill.core.tasks import Rows
from shapmill.core.units import counted
from shapmill.execution.early_stop import EarlyStop
from shapmill.execution.interrupts import interruptible
from shapmill.execution.loop import Loop
from shapmill.execution.pace import BlockPace, Pace
from shapmill.execution.progress import showing_progress
from shapmill.execution.recorder import Recorder
from shapmill.execution.verification import doubt
from shapmill.execution.verification.allowance import Budget, are_cheap, split_budget
from shapmill.execution.verification.verifier import Brief, Verifier
from shapmill.simulators.caller import Job
from shapmill.simulators.command.study_files import can_be_copied
from shapmill.simulators.observation.evidence import Evidence
from shapmill.simulators.observation.fingerprint import Fingerprint
from shapmill.store.log import Log, MemoryLog

MakePlan = Callable[[int, Record], Plan]  # given the calls already spent


@dataclass
class Run:
    job: Job
    make_plan: MakePlan
    log: Log
    backend: Backend
    make_early_stop: Callable[[Table], EarlyStop]
    fingerprint: Callable[[], Fingerprint]  # of all that is known without a call
    brief: Brief = field(default_factory=Brief)
    retry_failed: bool = False
    check_layout: Callable[[Layout], object] = lambda _: None
    may_drop_borrowed: bool = False  # the user did not ask for them
    findings: list[str] = field(default_factory=list)  # on what the simulator proved to need
    evidence: Evidence = field(init=False)

    def finish(self) -> None:
        self.job = replace(self.job, began=time.time())
        before, simulator, manifest = self.fingerprint(), self.job.simulator, self.log.manifest
        now, changes = compared(manifest, before)
        self.brief = replace(self.brief, changes=changes)
        self.evidence = Evidence(now, manifest.readers, simulator.search_path, simulator.is_python)
        self._leftovers = harmful_leftovers(before)
        self._lift_verdict()
        try:
            with interruptible(), self.backend.session() as runners:
                while not self._attempt(runners):
                    self.evidence.forget_scratch()
        except KeyboardInterrupt:
            warn(f"Interrupted. {_how_to_resume(self.log)}")
            raise
        finally:
            self.evidence.list_made_files()
            if self.backend.is_in_process:
                with suppress(ShapmillError):
                    note_leftovers(
                        self.log, before, self.fingerprint(), isolation_of(self.log).fresh
                    )

    @property
    def _circumstances(self) -> str:
        job = self.job
        return digest(
            [job.simulator.limits.concurrency, self.backend.workers, job.is_noise_welcome]
        )

    def _lift_verdict(self) -> None:
        """State outside the process may by now have settled, and would pass a second time."""
        record = self.log.manifest.verification
        if record.circumstances == self._circumstances and not self.brief.changes:
            raise doubt.UnrepeatableError(
                f"{record.verdict}\nNothing has changed since. To try again, use another store."
            )
        if record.verdict:
            withdraw(self.log, np.zeros(0, dtype=np.bool_), verdict="", circumstances="")

    def _attempt(self, runners: OpenRunners) -> bool:
        """Whether the run is over. If not, results have been withdrawn to be run again."""
        stored, recorder = self.log.table(), Recorder(self.log, self.job.mixer, self.evidence)
        try:
            self._supervise(stored, recorder, runners)
        except doubt.DoubtError as error:
            if recorder.error:
                raise recorder.error from None
            self._act_on(error, len(stored.status), recorder)
            return False
        finally:
            if recorder.uncommitted:
                rescue(self.log.path, recorder.manifest, Rows.join(recorder.uncommitted))
        return True

    def _supervise(self, stored: Table, recorder: Recorder, runners: OpenRunners) -> None:
        early_stop = self.make_early_stop(stored)
        given_up = stored.failed & ~(self.retry_failed | early_stop.essential(stored.tasks))
        # A retry takes the place of its failure, in the budget as in the table.
        plan = self.make_plan(int((stored.done | given_up).sum()), recorder)
        for rows in stored.row_blocks(stored.done | given_up, plan.learns_from_values):
            plan.tell(rows)
        if self._leftovers and plan.remaining:
            raise self._leftovers
        _announce(int(stored.done.sum()), plan, self.log)

        timed = stored.seconds[stored.done & np.isfinite(stored.seconds)]
        brief = replace(
            self.brief, is_second_opinion=are_cheap(timed) and self._is_idle(plan, stored)
        )
        isolation = isolation_of(self.log)
        job = replace(
            self.job, known_seconds=tuple(timed[-1000:].tolist()), is_private=isolation.private
        )
        job = job.with_limits(concurrency=1) if isolation.alone else job
        pace = BlockPace(job.simulator.limits.timeout) if job.simulator.vectorized else Pace()
        counts = int(stored.done.sum()), int(given_up.sum()), _has_end(self.log)
        open_runner = partial(runners, job, brief.is_second_opinion)
        with (
            recorder,
            showing_progress(*counts, not self.backend.is_in_process) as progress,
            Loop(plan, recorder, progress, pace, open_runner, isolation) as loop,
        ):
            verifier = Verifier(job, loop, recorder, stored, brief)
            loop.checks += verifier.watch, lambda rows, _: self._check(early_stop, rows, recorder)
            try:
                verifier.supervise()
            except InputError as error:
                if not brief.is_second_opinion:  # a finished table needs no simulator that loads
                    raise
                warn(f"The stored results could not be tested here. {error}")
        if recorder.error:
            raise recorder.error
        if complaint := verifier.judge.complaint:
            raise doubt.UnrepeatableError(
                f"{complaint.text}. Only {listing(complaint.outputs)} did not repeat, and "
                "`shapmill report` gives the other outputs."
            )

    def _is_idle(self, plan: Plan, stored: Table) -> bool:
        """Whether the run has nothing to do, and nothing against making reruns on this machine."""
        is_due = (
            plan.remaining or self.brief.changes or unchecked_rows(self.log.manifest, stored).any()
        )
        is_free = self.brief.most_reruns is None and self.backend.is_local and not self._leftovers
        is_free &= not self.log.manifest.verification.failure
        return is_free and not is_due

    def _check(self, early_stop: EarlyStop, rows: Rows, recorder: Recorder) -> None:
        early_stop(rows)
        if recorder.layout.outputs:
            first_check, self.check_layout = self.check_layout, lambda _: None
            first_check(recorder.layout)

    def _act_on(self, found: doubt.DoubtError, first_new: int, recorder: Recorder) -> None:
        """Raises, unless the run can go on."""
        log, unchecked = self.log, rows_from(self.log, self.log.manifest.verification.checked)
        match found:
            case doubt.NeedsIsolation(text, isolation, spares_first_calls):
                if isolation.private and not can_be_copied(self.job.simulator.folder):
                    isolation = replace(isolation, private=False, alone=True)
                    text += " It holds too many files for that, so calls run one at a time."
                if spares_first_calls:
                    unchecked = without_first_calls(unchecked, recorder.traces)
                withdraw(log, unchecked, isolation=isolation_record(isolation), borrowed=[])
                self.findings.append(text)
                self.brief = replace(self.brief, changes=())
                warn(f"{text} {counted(int(unchecked.sum()), 'simulation')} will be run again.")
            case doubt.HasChanged(text, number):
                parts = log.manifest.verification.borrowed
                source = next((name for a, b, _, name in parts if a <= number < b), "")
                withdraw(log, rows_from(log, parts[0][0] if parts else first_new), borrowed=[])
                if not (source and self.may_drop_borrowed):
                    raise changed_results(text, self.brief.changes, source) from None
                warn(f"The results from {source} no longer hold, and will be run again.")
            case doubt.Unrepeatable(text, is_lasting):
                withdraw(
                    log, unchecked, verdict=text, circumstances=self._circumstances * is_lasting
                )
                raise doubt.UnrepeatableError(text) from None


def set_reruns_aside(log: Log, budget: int, least: int, most: int, step: int = 1) -> Budget:
    """What a budget leaves for simulations, which become the planned size, and for verification."""
    manifest = log.manifest
    split = split_budget(budget, manifest.verification.runs, least, most, step)
    if _has_end(log):
        settings = manifest.settings | {"planned": split.simulations}
        log.manifest = replace(manifest, settings=settings)
    return split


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
