"""When to run which stored simulations again.

Results of earlier runs are tested as this one starts, and its own as it ends.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from shapmill.core.arrays import Ints
from shapmill.core.errors import RunError
from shapmill.core.table import Table
from shapmill.core.tasks import Rows
from shapmill.execution.loop import Loop
from shapmill.execution.recorder import Recorder
from shapmill.execution.runner import Results
from shapmill.execution.verification.allowance import EARLY_FROM, LEAST, MOST, SHARE, allowance
from shapmill.execution.verification.diagnosis import collision, untestable_state
from shapmill.execution.verification.doubt import HasChanged
from shapmill.execution.verification.judge import Judge
from shapmill.execution.verification.probes import Probe, after_a_run, after_changes, extremes
from shapmill.execution.verification.reruns import Reruns
from shapmill.execution.verification.sample import Known, Sample, known_rows, rows_that_fit
from shapmill.simulators.caller import Job
from shapmill.simulators.isolation.measures import CHANGED, FORKED, USED
from shapmill.simulators.objects import GivenFunction
from shapmill.simulators.observation.contents import MISSING
from shapmill.simulators.observation.fingerprint import FILE, Change
from shapmill.simulators.observation.observations import DRAWS
from shapmill.simulators.observation.readers import EVERYONE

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
    is_second_opinion: bool = False  # the store is finished, and reruns cost next to nothing


class Verifier:
    def __init__(
        self, job: Job, loop: Loop, recorder: Recorder, stored: Table, brief: Brief
    ) -> None:
        self._job, self._loop, self._recorder, self._stored = job, loop, recorder, stored
        self._brief, self._evidence = brief, recorder.evidence
        self._first_unchecked = recorder.manifest.verification.checked
        self._sample = Sample(len(stored.status))
        self._reruns = Reruns(loop, recorder, self._sample, job.mixer)
        self.judge = Judge(job, self._reruns, recorder, leaves_trace=not brief.is_second_opinion)

    def watch(self, rows: Rows, results: Results) -> None:
        self._sample.add(rows, results)
        evidence, is_python = self._evidence, self._job.simulator.is_python
        seen = evidence.seen
        if self._loop.is_parallel and (seen.scratch or seen.filled or seen.churned):
            # A baseline that has failed ends the run before the other call's news arrives.
            is_hasty = bool(rows.failures) and self._sample.count < 2
            with self._recorder.lock:
                if doubt := collision(evidence, self._loop.isolation, is_python, is_hasty):
                    raise doubt

    def supervise(self) -> None:
        """Run the plan, and raise a DoubtError as soon as there is reason to."""
        try:
            self._test_earlier_runs()
            if self._loop.work_left >= EARLY_FROM and self._room() > LEAST:
                self._loop.simulate(until=lambda: self._sample.count >= _EARLY_AFTER)
                first = [Probe(row, fresh=False) for row in self._sample.rows[:1]]
                self.judge.test(first, meanwhile=True)
            self._loop.simulate()
        except RunError:
            seen = self._evidence.seen
            if (seen.scratch or seen.filled) and self._loop.is_parallel:
                deadline = time.monotonic() + _NEWS_SECONDS
                with suppress(RunError):
                    self._loop.drain(until=lambda: time.monotonic() > deadline)
            raise
        self._test_this_run()

    def _room(self, least: int = 0) -> int:
        """The reruns that may still be made: at least `least`, unless a budget forbids it."""
        most, simulations = self._brief.most_reruns, self._sample.count + self._loop.work_left
        share = max(allowance(simulations) - self._reruns.count, least)
        return share if most is None else max(min(share, most - self._reruns.count), 0)

    def _test_earlier_runs(self) -> None:
        """Each part, if anything is to be added to it: verified, unverified and borrowed rows."""
        brief, stored = self._brief, self._stored
        numbers = np.flatnonzero(stored.done & ~stored.imported)
        starts = {self._first_unchecked, *(start for start, *_ in self.judge.record.borrowed)}
        cuts = np.searchsorted(numbers, sorted(starts))
        parts = [part for part in np.split(numbers, cuts) if len(part)]
        picks = list(dict.fromkeys(self._earlier_picks(parts)))
        if picks or (numbers >= self._first_unchecked).any():
            ends = (p[[at, -1 - at]] for at in range(_EARLIER_ROWS) for p in parts if at < len(p))
            wanted = dict.fromkeys([*(p[0] for p in parts), *picks, *np.concatenate([*ends])])
            self._reruns.earlier = known_rows(stored, [*wanted][: self._rows_that_fit])
        if brief.changes and parts:
            self._test_changes(picks)
        else:
            self._recorder.adopt_evidence()
            for probes in self._earlier_probes(picks, fresh=True):
                self.judge.test(probes, meanwhile=True)
        self.judge.note(borrowed=[])

    @property
    def _rows_that_fit(self) -> int:
        return rows_that_fit(self._recorder.layout.width)

    def _earlier_probes(self, picks: list[int], fresh: bool) -> Iterator[list[Probe]]:
        """All at once, unless they are wide. Then each is read when its turn comes."""
        held, step = {row.number: row for row in self._reruns.earlier}, self._rows_that_fit // 2
        for start in range(0, len(picks), step):
            numbers = picks[start : start + step]
            yield [Probe(held.get(n) or known_rows(self._stored, [n])[0], fresh) for n in numbers]

    def _earlier_picks(self, parts: list[Ints]) -> list[int]:
        changes, stored = self._brief.changes, self._stored
        if changes and parts:
            readers = {tuple(self._evidence.readers.get(each.key, EVERYONE)) for each in changes}
            return after_changes(stored, parts, readers, any(each.is_sure for each in changes))
        is_pooled = bool(self.judge.record.borrowed) and len(parts) > 1
        count = 2 if self._brief.is_second_opinion else int(self._loop.has_work() or is_pooled)
        return [number for part in parts for number in extremes(stored, part)[:count]]

    def _test_changes(self, picks: list[int]) -> None:
        """Before anything else is run, since the store may be about to refuse it."""
        if self.judge.can_compare:
            for probes in self._earlier_probes(picks, fresh=False):
                self.judge.test_change(probes)
        elif not self._brief.accepts_changes:
            raise HasChanged("", self._recorder.count)
        changes = list(map(str, self._brief.changes))
        news = {"tested" if self.judge.can_compare else "accepted": changes}
        with self._recorder.lock:
            self._keep_unread_files()
            self._recorder.adopt_evidence()
            self._recorder.amend(
                lambda m: replace(m, history=[*m.history[:-1], m.history[-1] | news])
            )

    def _keep_unread_files(self) -> None:
        """A function in memory may still hold what it once read from a file that has changed."""
        sure = {change.key for change in self._brief.changes if change.is_sure}
        is_only_data = all(key.startswith(FILE) and not key.endswith(".py") for key in sure)
        if is_only_data and isinstance(self._job.simulator.source, GivenFunction):
            before = self._recorder.manifest.fingerprint
            for key in sure - self._evidence.seen.inputs.keys():
                self._evidence.fingerprint[key] = before.get(key, MISSING)

    def _test_this_run(self) -> None:
        """And whatever an interrupted one left unverified."""
        unchecked = [row for row in self._reruns.earlier if row.number >= self._first_unchecked]
        if not (rows := unchecked + self._sample.rows):
            return
        with self._recorder.lock:
            self._evidence.look_again()
        shares_state = bool(self._evidence.seen.state) and any(row.trace & USED for row in rows)
        if self.judge.can_compare:
            # Where another run made the results, its own import has been tested too.
            self.judge.test(self._last_probes(rows, shares_state), reload=self._sample.count > 0)
        if self.judge.accepts_noise and shares_state and not self._loop.isolation.fresh:
            raise untestable_state(self._evidence, self._loop.isolation)
        with self._recorder.lock:
            self._evidence.look_again()  # reruns write too
            self._recorder.adopt_evidence()
            if self._reruns.count or not self.judge.can_compare:
                self.judge.note(checked=self._recorder.count)

    def _last_probes(self, rows: list[Known], shares_state: bool) -> list[Probe]:
        evidence, has_budget = self._evidence, self._brief.most_reruns is not None
        is_warm = (shares_state and not _is_built_once(rows)) or bool(evidence.carried)
        is_warm |= not self._sample.count  # nothing is known of how earlier rows were made
        draws = DRAWS in evidence.seen.habits and not self._recorder.manifest.takes_seed
        has_cause = shares_state or bool(evidence.carried) or draws
        room = self._room(LEAST if is_warm else int(not self._first_unchecked))
        if has_cause and not self._reruns.count:  # no budget is worth an untested table
            room = max(room, LEAST)
        share = SHARE if has_cause else _SHARE_WITHOUT_CAUSE
        seconds = max(share * self._sample.seconds, _UNFELT_SECONDS)
        affordable = int(seconds / (max(row.seconds for row in rows) + _SECONDS_A_RERUN))
        count = min(room, max(LEAST, affordable))
        most = count if has_budget else max(count, min(affordable, MOST))
        probes = after_a_run(rows, evidence, is_warm, count, most)[: self._rows_that_fit]
        return probes[: room if has_budget else None]


def _is_built_once(rows: list[Known]) -> bool:
    """What only first calls have built, such as compiled code, takes one cold call to test.

    Every first call must have, since a change by a later one may not have been looked for.
    """
    if any(not row.trace & (USED | FORKED | CHANGED) for row in rows):
        return False
    changers = [row for row in rows if row.trace & CHANGED]
    return bool(changers) and not any(row.trace & USED for row in (rows[0], *changers))
