"""When to run which stored simulations again.

Results of earlier runs are tested as this one starts, and its own as it ends.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from shapmill.core.arrays import Ints
from shapmill.core.errors import RunError
from shapmill.core.table import Table
from shapmill.core.tasks import Rows
from shapmill.execution.early_stop import describe
from shapmill.execution.isolation.measures import CHANGED, USED
from shapmill.execution.loop import Loop
from shapmill.execution.observation.fingerprint import Change
from shapmill.execution.observation.readers import EVERYONE, are_among
from shapmill.execution.recorder import Recorder
from shapmill.execution.runner import Results
from shapmill.execution.simulator.caller import Job
from shapmill.execution.verification.allowance import EARLY_FROM, LEAST, MOST, SHARE, allowance
from shapmill.execution.verification.diagnosis import Diagnosis, collision
from shapmill.execution.verification.doubt import HasChanged, Randomness
from shapmill.execution.verification.reruns import Probe, Rerun, Reruns
from shapmill.execution.verification.sample import Known, Sample, extremes, known_rows
from shapmill.execution.verification.suspects import suspects

_EARLY_AFTER = 8  # results, which give a gap something to be judged against
_EARLIER_ROWS = 32  # read from each end of the stored ones
_UNFELT_SECONDS = 0.25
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
        self._simulated = np.flatnonzero(stored.done & ~stored.imported)
        self._has_failure = False

    def watch(self, rows: Rows, results: Results) -> None:
        self._sample.add(rows, results)
        self._has_failure |= bool(rows.failures)
        if self._evidence.scratch and self._loop.is_parallel and self._job.simulator.is_python:
            with self._recorder.lock:
                doubt = collision(self._evidence, self._loop.isolation, self._has_failure)
            if doubt:
                raise doubt

    def supervise(self) -> None:
        """Run the plan, and raise a DoubtError as soon as there is reason to."""
        try:
            self._test_earlier_runs()
            if self._loop.work_left >= EARLY_FROM and self._room(0) > LEAST:
                self._loop.simulate(until=lambda: self._sample.count >= _EARLY_AFTER)
                self._test([Probe(row, fresh=False) for row in self._sample.rows[:1]], True)
            self._loop.simulate()
        except RunError:
            if self._evidence.scratch and self._loop.is_parallel:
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

    def _room(self, planned: int) -> int:
        """The reruns that may still be made, of which `planned` are if no budget forbids it."""
        most = self._brief.most_reruns
        simulations = self._sample.count + self._loop.work_left
        share = max(allowance(simulations) - self._reruns.count, planned)
        return share if most is None else min(share, most - self._reruns.count)

    def _test_earlier_runs(self) -> None:
        brief, numbers = self._brief, self._simulated
        is_needed = brief.changes or brief.is_second_opinion or self._loop.has_work()
        if not len(numbers) or not (is_needed or numbers[-1] >= self._first_unchecked):
            self._recorder.adopt_evidence()
            return
        cuts = sorted({self._first_unchecked, brief.first_borrowed or 0})
        parts = [p for p in np.split(numbers, np.searchsorted(numbers, cuts)) if len(p)]
        picks = list(dict.fromkeys(self._earlier_picks(parts))) if is_needed else []
        ends = (n for p in parts for n in (*p[:_EARLIER_ROWS], *p[-_EARLIER_ROWS:]))
        known = known_rows(self._stored, chain(picks, ends))
        self._reruns.earlier = list(known.values())
        probes = [Probe(known[number]) for number in picks]
        if brief.changes:
            self._test_changes(probes)
        elif self._can_compare:
            self._recorder.adopt_evidence()
            self._test(probes, meanwhile=True)

    def _earlier_picks(self, parts: list[Ints]) -> Iterator[int]:
        stored, brief = self._stored, self._brief
        ends = [extremes(stored, part) for part in parts]
        if not brief.changes:
            yield from (n for both in ends for n in both[: 1 + brief.is_second_opinion])
            return
        readers = {tuple(self._evidence.readers.get(c.key, EVERYONE)) for c in brief.changes}
        among = (p[are_among(stored.tasks.masks[p], r)] for r in sorted(readers) for p in parts)
        ends = [both for rows in among if (both := extremes(stored, rows))][:MOST] + ends
        count = max(allowance(len(self._simulated)), len({both[0] for both in ends}))
        others = np.random.default_rng(0).choice(self._simulated, MOST).tolist()
        picks = chain((both[0] for both in ends), (both[1] for both in ends), others)
        yield from list(dict.fromkeys(picks))[:count]

    def _test_changes(self, probes: list[Probe]) -> None:
        """Before anything else is run, since the store may be about to refuse it."""
        changes, reruns = list(map(str, self._brief.changes)), self._reruns
        if not (self._can_compare or self._brief.accepts_changes):
            raise HasChanged("", self._first_new)
        for rerun in reruns.run(probes) if self._can_compare else ():
            row = rerun.row
            if rerun.failure:
                raise HasChanged(
                    f"{reruns.name(row)} now fails.\n{describe(rerun.failure)}", row.number
                )
            if not reruns.agree(row.values, rerun.values):
                raise HasChanged(reruns.describe(row, row.values, rerun.values), row.number)
        news = {"tested" if self._can_compare else "accepted": changes}
        with self._recorder.lock:
            self._count_reruns()
            self._recorder.adopt_evidence()
            self._recorder.amend(
                lambda m: replace(m, history=[*m.history[:-1], m.history[-1] | news])
            )

    def _test_this_run(self) -> None:
        rows = self._sample.rows or self._unchecked_earlier()
        if not rows:
            return
        with self._recorder.lock:
            self._evidence.look_again()
        if self._can_compare:
            is_warm = bool(self._evidence.carried) or any(
                a.trace & CHANGED and b.trace & USED
                for a, b in pairwise(sorted(rows, key=lambda r: r.process))
            )
            if not self._test(self._last_probes(rows, is_warm or not self._sample.count)):
                return
        with self._recorder.lock:
            self._evidence.settle()
        self._recorder.adopt_evidence()
        self._record(checked=self._recorder.count)

    def _unchecked_earlier(self) -> list[Known]:
        return [row for row in self._reruns.earlier if row.number >= self._first_unchecked]

    def _last_probes(self, rows: list[Known], is_warm: bool) -> list[Probe]:
        """With state in sight, all go to fresh processes. Without, one looks for hidden state."""

        def elsewhere(row: Known, fresh: bool = True) -> Probe:
            return Probe(row, fresh, lambda worker: worker != row.worker)

        room, pointed = self._room(LEAST if is_warm else 1), list(self._pointed_probes(rows))
        probes = [] if is_warm else [elsewhere(rows[0], fresh=False)]
        cold = max(row.seconds for row in rows)
        affordable = max(SHARE * self._sample.seconds, _UNFELT_SECONDS) / max(cold, 1e-3)
        is_free = self._brief.most_reruns is None and cold * (room + 1) < _UNFELT_SECONDS
        probes += pointed
        for row, is_implicated in suspects(rows, bool(self._evidence.carried), not is_warm):
            wanted = min(room, max(LEAST, affordable) if is_warm else LEAST)
            if len(probes) >= wanted and not (is_warm and is_implicated and is_free):
                break
            if all(row is not probe.row for probe in probes):
                probes.append(elsewhere(row))
        if self._brief.most_reruns is not None:
            probes = probes[: max(room, 0)]
        # The first has its pick of workers, but a lone worker may lose its used process to it.
        return probes[::-1] if self._loop.is_parallel else probes

    def _pointed_probes(self, rows: list[Known]) -> Iterator[Probe]:
        """For what changed under the run, and for workers whose environments differ."""
        workers = {row.process: row.worker for row in rows}
        questions: list[tuple[str, str | None, str | None]] = [
            *((key, None, None) for key in sorted(self._evidence.drifted)),
            *self._evidence.disagreements(),
        ]
        asked: set[Known] = set()
        for key, one, other in questions:
            readers = self._evidence.readers.get(key, EVERYONE)
            fitting = [r for r in rows if are_among(r.task.masks, readers)[0]]
            own = [r for r in fitting if r.process in (one, other)] if one else fitting[:2]
            if own and len(asked) < MOST and (row := max(own, key=lambda r: r.size)) not in asked:
                asked.add(row)
                there = workers.get(str(one if row.process == other else other))
                yield Probe(row, workers=lambda worker, there=there: worker == there)  # type: ignore[misc]

    def _test(self, probes: list[Probe], meanwhile: bool = False) -> bool:
        """Whether any could be compared. One that fails says nothing: simulators do crash."""
        if not (probes and self._can_compare):
            return False
        reload = not meanwhile and self._sample.count > 0  # else another process made the first
        reruns = self._reruns.run(probes, meanwhile, reload=reload)
        self._count_reruns()
        returned = [rerun for rerun in reruns if not rerun.failure]
        for rerun in returned:
            if self._can_compare:
                self._judge(rerun)
        return bool(returned)

    def _judge(self, rerun: Rerun) -> None:
        row, reruns, record = rerun.row, self._reruns, self._recorder.manifest.verification
        found = reruns.compare(row.values, rerun.values)
        if felt := reruns.outputs(found.is_felt):
            gaps = {name: float(found.gaps[reruns.layout.columns[name]].max()) for name in felt}
            self._record(
                gaps=record.gaps | {k: max(v, record.gaps.get(k, 0)) for k, v in gaps.items()}
            )
        if not found.differs.any() or set(reruns.outputs(found.differs)) <= set(
            record.unrepeatable
        ):
            return
        is_new = row.number >= self._first_new
        peers = self._sample.rows if is_new else self._unchecked_earlier()
        peers = peers if row.number >= self._first_unchecked else []
        takes_seed = self._recorder.manifest.takes_seed
        doubt = Diagnosis(reruns, self._evidence, self._loop.isolation, peers, takes_seed).of(rerun)
        self._count_reruns()
        if isinstance(doubt, Randomness) and self._job.is_noise_welcome:
            self._record(is_random=True)
        elif isinstance(doubt, Randomness) and doubt.outputs:
            self._record(unrepeatable=[*record.unrepeatable, *doubt.outputs])
            self.complaint = self.complaint if doubt.are_timings else doubt
        else:
            raise doubt

    def _count_reruns(self) -> None:
        if not self._brief.is_second_opinion:
            self._record(runs=self._runs_before + self._reruns.count)

    def _record(self, **changes: Any) -> None:
        self._recorder.amend(lambda m: replace(m, verification=replace(m.verification, **changes)))
