"""When to run which stored simulations again.

Results of earlier runs are tested as this one starts, and its own as it ends.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from shapmill.core.errors import RunError, listing
from shapmill.core.table import Table
from shapmill.core.tasks import Rows
from shapmill.execution.early_stop import describe
from shapmill.execution.isolation.measures import CHANGED, USED
from shapmill.execution.loop import Loop
from shapmill.execution.observation.contents import MISSING
from shapmill.execution.observation.fingerprint import FILE, Change
from shapmill.execution.observation.observations import DRAWS
from shapmill.execution.observation.readers import EVERYONE
from shapmill.execution.recorder import Recorder
from shapmill.execution.runner import Results
from shapmill.execution.simulator.caller import Job
from shapmill.execution.simulator.objects import GivenFunction
from shapmill.execution.verification.allowance import EARLY_FROM, LEAST, MOST, SHARE, allowance
from shapmill.execution.verification.diagnosis import Diagnosis, collision
from shapmill.execution.verification.doubt import HasChanged, NeedsIsolation, Randomness
from shapmill.execution.verification.probes import Probe, after_a_run, after_changes, extremes
from shapmill.execution.verification.reruns import Rerun, Reruns
from shapmill.execution.verification.sample import Known, Sample, known_rows

_EARLY_AFTER = 8  # results, which give a gap something to be judged against
_EARLIER_ROWS = 32  # read from each end of the stored ones
# Reruns beyond the least may take this share of the time when no state was seen, or these seconds.
_SHARE_WITHOUT_CAUSE, _UNFELT_SECONDS = 0.01, 0.1
_SECONDS_A_RERUN = 0.025  # for the fork and the messages
_NEWS_SECONDS = 3  # for which a failed run waits to hear whether another call was to blame


@dataclass(frozen=True)
class Brief:
    """What a run's verification has to go on."""

    changes: Sequence[Change] = ()  # since the stored results, if any
    accepts_changes: bool = False
    most_reruns: int | None = None  # that a budget has room for
    first_borrowed: int | None = None  # the row from which results come from another store
    is_second_opinion: bool = False  # the store is finished, and reruns cost next to nothing


class Verifier:
    def __init__(
        self, job: Job, loop: Loop, recorder: Recorder, stored: Table, brief: Brief
    ) -> None:
        self._job, self._loop, self._recorder, self._stored = job, loop, recorder, stored
        self._brief, self._evidence = brief, recorder.evidence
        self._first_new = len(stored.status)
        self._first_unchecked = recorder.manifest.verification.checked
        self._runs_before = recorder.manifest.verification.runs
        self.complaint: Randomness | None = None  # of outputs that had to be left out
        self._sample = Sample(self._first_new)
        self._reruns = Reruns(loop, recorder, self._sample, job.mixer)

    def watch(self, rows: Rows, results: Results) -> None:
        self._sample.add(rows, results)
        if self._loop.is_parallel and (self._evidence.seen.scratch or self._evidence.seen.churned):
            is_hasty = (
                bool(rows.failures) and self._sample.count < 2
            )  # the baseline may have failed
            with self._recorder.lock:
                doubt = collision(
                    self._evidence, self._loop.isolation, self._job.simulator.is_python, is_hasty
                )
            if doubt:
                raise doubt

    def supervise(self) -> None:
        """Run the plan, and raise a DoubtError as soon as there is reason to."""
        try:
            self._test_earlier_runs()
            if self._loop.work_left >= EARLY_FROM and self._room() > LEAST:
                self._loop.simulate(until=lambda: self._sample.count >= _EARLY_AFTER)
                self._test([Probe(row, fresh=False) for row in self._sample.rows[:1]], True)
            self._loop.simulate()
        except RunError:
            if self._evidence.seen.scratch and self._loop.is_parallel:
                deadline = time.monotonic() + _NEWS_SECONDS
                with suppress(RunError):
                    self._loop.drain(until=lambda: time.monotonic() > deadline)
            raise
        self._test_this_run()

    @property
    def _can_compare(self) -> bool:
        manifest = self._recorder.manifest
        # The random numbers of a vectorized call go to its points by their places in the block.
        has_places = self._job.simulator.vectorized and manifest.takes_seed
        return not (has_places or (manifest.verification.is_random and self._job.is_noise_welcome))

    def _room(self, least: int = 0) -> int:
        """The reruns that may still be made: at least `least`, unless a budget forbids it."""
        most, simulations = self._brief.most_reruns, self._sample.count + self._loop.work_left
        share = max(allowance(simulations) - self._reruns.count, least)
        return share if most is None else max(min(share, most - self._reruns.count), 0)

    def _test_earlier_runs(self) -> None:
        """Each part, if anything is to be added to it: verified, unverified and borrowed rows."""
        brief, stored = self._brief, self._stored
        numbers = np.flatnonzero(stored.done & ~stored.imported)
        cuts = np.searchsorted(numbers, sorted({self._first_unchecked, brief.first_borrowed or 0}))
        parts = [part for part in np.split(numbers, cuts) if len(part)]
        picks = []
        if brief.changes and parts:
            readers = {tuple(self._evidence.readers.get(c.key, EVERYONE)) for c in brief.changes}
            picks = after_changes(stored, parts, readers, any(c.is_sure for c in brief.changes))
        elif brief.is_second_opinion or self._loop.has_work():
            picks = [
                n for part in parts for n in extremes(stored, part)[: 1 + brief.is_second_opinion]
            ]
        picks = list(dict.fromkeys(picks))
        if picks or (numbers >= self._first_unchecked).any():
            ends = (n for p in parts for n in (*p[:_EARLIER_ROWS], *p[-_EARLIER_ROWS:]))
            self._reruns.earlier = known_rows(stored, chain(picks, ends))
        known = {row.number: row for row in self._reruns.earlier}
        if brief.changes and parts:
            self._test_changes([Probe(known[number], fresh=False) for number in picks])
        else:
            self._recorder.adopt_evidence()
            self._test([Probe(known[number]) for number in picks], meanwhile=True)

    def _test_changes(self, probes: list[Probe]) -> None:
        """Before anything else is run, since the store may be about to refuse it."""
        reruns = self._reruns
        if not (self._can_compare or self._brief.accepts_changes):
            raise HasChanged("", self._first_new)
        for probe, rerun in zip(
            probes, reruns.run(probes) if self._can_compare else (), strict=False
        ):
            row = probe.row
            rerun = reruns.run([probe])[0] if rerun.failure else rerun  # simulators do crash
            if rerun.failure:
                raise HasChanged(
                    f"{reruns.name(row)} now fails.\n{describe(rerun.failure)}", row.number
                )
            if not reruns.agree(row.values, rerun.values):
                raise HasChanged(reruns.describe(row, row.values, rerun.values), row.number)
        self._keep_unread_files()
        news = {"tested" if self._can_compare else "accepted": list(map(str, self._brief.changes))}
        with self._recorder.lock:
            self._count_reruns()
            self._recorder.adopt_evidence()
            self._recorder.amend(
                lambda m: replace(m, history=[*m.history[:-1], m.history[-1] | news])
            )

    def _keep_unread_files(self) -> None:
        """A function in memory may still hold what it once read from a file that has changed."""
        sure = [change.key for change in self._brief.changes if change.is_sure]
        is_only_data = all(k.startswith(FILE) and not k.endswith(".py") for k in sure)
        if is_only_data and isinstance(self._job.simulator.source, GivenFunction):
            for key in set(sure) - self._evidence.seen.inputs.keys():
                self._evidence.fingerprint[key] = self._recorder.manifest.fingerprint.get(
                    key, MISSING
                )

    def _test_this_run(self) -> None:
        """And whatever an interrupted one left unverified."""
        if not (rows := self._unchecked_earlier() + self._sample.rows):
            return
        with self._recorder.lock:
            self._evidence.look_again()
        probes = self._last_probes(rows) if self._can_compare else []
        self._test(probes)
        if self._recorder.manifest.verification.is_random and self._job.is_noise_welcome:
            self._isolate_untestable(rows)
        with self._recorder.lock:
            self._evidence.look_again()  # reruns write too
            self._recorder.adopt_evidence()
            if self._reruns.count or not self._can_compare:
                self._record(checked=self._recorder.count)

    def _isolate_untestable(self, rows: list[Known]) -> None:
        isolation, state = self._loop.isolation, self._evidence.seen.state
        if state and not isolation.fresh and any(row.trace & USED for row in rows):
            raise NeedsIsolation(
                f"Calls leave state in {listing(sorted(state), 5)}, and reruns of a random "
                "simulator cannot test it. Each call gets a fresh process.",
                replace(isolation, fresh=True),
                spares_first_calls=True,
            )

    def _unchecked_earlier(self) -> list[Known]:
        return [row for row in self._reruns.earlier if row.number >= self._first_unchecked]

    def _last_probes(self, rows: list[Known]) -> list[Probe]:
        evidence, most_reruns = self._evidence, self._brief.most_reruns
        could_share = bool(evidence.seen.state) and any(row.trace & USED for row in rows)
        # What only first calls have built, such as compiled code, takes one cold call to test.
        changers = [row for row in rows if row.trace & CHANGED]
        is_built_once = bool(changers) and not any(row.trace & USED for row in (rows[0], *changers))
        is_warm = (
            (could_share and not is_built_once) or bool(evidence.carried) or not self._sample.count
        )
        draws = DRAWS in evidence.seen.habits and not self._recorder.manifest.takes_seed
        has_cause = could_share or bool(evidence.carried) or draws
        room = self._room(LEAST if is_warm else int(not self._first_unchecked))
        if has_cause and not self._reruns.count:  # no budget is worth an untested table
            room = max(room, LEAST)
        share = SHARE if has_cause else _SHARE_WITHOUT_CAUSE
        seconds = max(share * self._sample.seconds, _UNFELT_SECONDS)
        affordable = int(seconds / (max(row.seconds for row in rows) + _SECONDS_A_RERUN))
        count = min(room, max(LEAST, affordable))
        most = max(count, min(affordable, MOST)) if most_reruns is None else count
        probes = after_a_run(rows, evidence, is_warm, count, most)
        return probes if most_reruns is None else probes[:room]

    def _test(self, probes: list[Probe], meanwhile: bool = False) -> None:
        """One that fails says nothing: simulators do crash."""
        if not (probes and self._can_compare):
            return
        reload = not meanwhile and self._sample.count > 0  # else another process made the first
        reruns = self._reruns.run(probes, meanwhile, reload=reload)
        if all(rerun.failure for rerun in reruns):  # perhaps for want of a file that was hidden
            reruns = self._reruns.run(probes[:1], meanwhile, hidden=self._loop.isolation.hidden)
        self._count_reruns()
        returned = [rerun for rerun in reruns if not rerun.failure]
        if not self._brief.is_second_opinion:
            failure = None if returned else reruns[0].failure
            self._record(failure=failure.message.partition("\n")[0] if failure else "")
        for rerun in returned:
            self._judge(rerun)

    def _judge(self, rerun: Rerun) -> None:
        row, reruns, record = rerun.row, self._reruns, self._recorder.manifest.verification
        if not self._can_compare:
            return
        found = reruns.compare(row.values, rerun.values)
        gaps = {
            name: max(
                float(found.gaps[reruns.layout.columns[name]].max()), record.gaps.get(name, 0)
            )
            for name in reruns.outputs(found.is_felt)
        }
        residuals = set(reruns.outputs(found.is_residual & ~found.differs)) - {*record.unrepeatable}
        scalars = sorted(
            name for name in residuals if not found.resolves[reruns.layout.columns[name]].any()
        )
        self._record(gaps=record.gaps | gaps, unrepeatable=record.unrepeatable + scalars)
        record = self._recorder.manifest.verification
        if set(reruns.outputs(found.differs)) <= set(record.unrepeatable):
            return
        peers = self._sample.rows if row.number >= self._first_new else self._unchecked_earlier()
        peers = peers if row.number >= self._first_unchecked else []
        takes_seed = self._recorder.manifest.takes_seed
        doubt = Diagnosis(reruns, self._evidence, self._loop.isolation, peers, takes_seed).of(rerun)
        self._count_reruns()
        if isinstance(doubt, Randomness) and self._job.is_noise_welcome:
            self._record(is_random=True, gaps={})
        elif isinstance(doubt, Randomness) and doubt.outputs:
            self._record(unrepeatable=[*record.unrepeatable, *doubt.outputs])
            self.complaint = self.complaint if doubt.are_diagnostics else doubt
        else:
            raise doubt

    def _count_reruns(self) -> None:
        if not self._brief.is_second_opinion:
            self._record(runs=self._runs_before + self._reruns.count)

    def _record(self, **changes: Any) -> None:
        self._recorder.amend(lambda m: replace(m, verification=replace(m.verification, **changes)))
