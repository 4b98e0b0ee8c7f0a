"""Comparing reruns with stored results, and keeping the record of what they show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shapmill.execution.early_stop import describe
from shapmill.execution.recorder import Recorder
from shapmill.execution.verification.agreement import Agreement, are_same
from shapmill.execution.verification.diagnosis import Diagnosis
from shapmill.execution.verification.doubt import HasChanged, Randomness
from shapmill.execution.verification.probes import Probe
from shapmill.execution.verification.reruns import Rerun, Reruns
from shapmill.simulators.caller import Job
from shapmill.simulators.observation.observations import DRAWS
from shapmill.store.manifest import Verification

_TRIES_AFTER_A_NEAR_MISS = 2


class Judge:
    """Unless it `leaves_trace`, reruns that agree change nothing in the store."""

    def __init__(self, job: Job, reruns: Reruns, recorder: Recorder, leaves_trace: bool) -> None:
        self.complaint: Randomness | None = None  # of outputs that had to be left out
        self._job, self._reruns, self._recorder = job, reruns, recorder
        self._leaves_trace, self._runs_before = leaves_trace, self.record.runs
        self._tries_left = _TRIES_AFTER_A_NEAR_MISS

    @property
    def record(self) -> Verification:
        return self._recorder.manifest.verification

    @property
    def accepts_noise(self) -> bool:
        return self.record.is_random and self._job.is_noise_welcome

    @property
    def can_compare(self) -> bool:
        # The random numbers of a vectorized call go to its points by their places in the block.
        has_places = self._job.simulator.vectorized and self._recorder.manifest.takes_seed
        return not (has_places or self.accepts_noise)

    def test(self, probes: Sequence[Probe], meanwhile: bool = False, reload: bool = False) -> None:
        """A rerun that fails says nothing, since simulators do crash."""
        if not (probes and self.can_compare):
            return
        reruns = self._reruns.run(probes, meanwhile, reload=reload)
        if all(rerun.failure for rerun in reruns):  # perhaps for want of a file that was hidden
            reruns = self._reruns.run(probes[:1], meanwhile, hidden=self._reruns.isolation.hidden)
        returned = [rerun for rerun in reruns if not rerun.failure]
        failure = None if returned else reruns[0].failure
        self._note_trace(failure=failure.message.partition("\n")[0] if failure else "")
        for rerun in returned:
            if self.can_compare and not are_same(rerun.row.values, rerun.values).all():
                self._judge(rerun)

    def test_change(self, probes: Sequence[Probe]) -> None:
        """After a change no other cause is looked for, and a second failure counts against it."""
        reruns = self._reruns
        for probe, first in zip(probes, reruns.run(probes), strict=True):
            row, rerun = probe.row, reruns.run([probe])[0] if first.failure else first
            if rerun.failure:
                text = f"{reruns.name(row)} now fails.\n{describe(rerun.failure)}"
                raise HasChanged(text, row.number)
            if not reruns.agree(row.values, rerun.values):
                raise HasChanged(reruns.describe(row, row.values, rerun.values), row.number)
        self._note_trace()

    def note(self, **changes: Any) -> None:
        self._recorder.amend(lambda m: replace(m, verification=replace(m.verification, **changes)))

    def _judge(self, rerun: Rerun) -> None:
        reruns, recorder = self._reruns, self._recorder
        self._note_small_gaps(found := reruns.compare(rerun.row.values, rerun.values))
        if set(reruns.outputs(found.differs)) <= set(self.record.unrepeatable):
            if found.is_near_miss.any() and DRAWS in recorder.evidence.seen.habits:
                self._try_again(rerun)
            return
        peers = reruns.peers(rerun.row)
        doubt = Diagnosis(reruns, recorder.evidence, peers, recorder.manifest.takes_seed).of(rerun)
        self._note_trace()
        if isinstance(doubt, Randomness) and self._job.is_noise_welcome:
            self.note(is_random=True, gaps={})
        elif isinstance(doubt, Randomness) and doubt.outputs:
            self.note(unrepeatable=[*self.record.unrepeatable, *doubt.outputs])
            self.complaint = self.complaint if doubt.are_diagnostics else doubt
        else:
            raise doubt

    def _try_again(self, rerun: Rerun) -> None:
        """With noise of 1%, one rerun in fifty lands close enough to pass for a solver's."""
        while self._tries_left and self.can_compare:
            self._tries_left -= 1
            [again] = self._reruns.run([Probe(rerun.row)], scramble=True)
            self._note_trace()
            if not again.failure:
                self._judge(again)

    def _note_small_gaps(self, found: Agreement) -> None:
        columns, gaps = self._reruns.layout.columns, dict(self.record.gaps)
        residuals = self._reruns.outputs(found.is_residual & ~found.differs)
        # An array is left out only if none of its cells is more than noise.
        noise = {name for name in residuals if not found.resolves[columns[name]].any()}
        for name in {*self._reruns.outputs(found.is_felt), *residuals} - noise:
            gaps[name] = max(float(found.gaps[columns[name]].max()), gaps.get(name, 0))
        self.note(gaps=gaps, unrepeatable=sorted({*self.record.unrepeatable, *noise}))

    def _note_trace(self, **changes: Any) -> None:
        if self._leaves_trace:
            self.note(runs=self._runs_before + self._reruns.count, **changes)
