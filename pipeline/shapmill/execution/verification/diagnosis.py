"""Why a rerun gave another result, found by a few more of them."""

from dataclasses import dataclass, replace

import numpy as np

from shapmill.core.errors import listing
from shapmill.execution.isolation.measures import USED, Isolation
from shapmill.execution.observation.evidence import Evidence, is_inside
from shapmill.execution.verification.doubt import (
    DoubtError,
    HasChanged,
    NeedsIsolation,
    Randomness,
    Unrepeatable,
)
from shapmill.execution.verification.probes import Probe
from shapmill.execution.verification.reruns import Rerun, Reruns
from shapmill.execution.verification.sample import Known

_SHARED_FILES = (
    "Calls may be sharing a file outside the study's folder, or something that the simulator reads "
    "may have changed during the run. Give each call files of its own, under relative names or in "
    "a temporary folder, or set concurrency = 1."
)


def collision(evidence: Evidence, isolation: Isolation, has_failure: bool) -> NeedsIsolation | None:
    """For calls that run side by side. A failure may come before the other call's news does."""
    shared = [
        n for n, calls in evidence.scratch.items() if calls > 1 or (has_failure and is_inside(n))
    ]
    if outside := [name for name in shared if not is_inside(name)]:
        return NeedsIsolation(
            f"Every call uses {listing(outside, 3)}, so only one can run at a time. With a "
            "relative name or a temporary folder for each call, they would run side by side.",
            replace(isolation, alone=True, private=False),
        )
    if shared and not isolation.private:
        return NeedsIsolation(
            f"Every call uses {listing(shared, 3)}, so each worker gets a copy of the folder.",
            replace(isolation, private=True),
        )
    return None


@dataclass(frozen=True)
class Diagnosis:
    reruns: Reruns
    evidence: Evidence
    isolation: Isolation
    peers: list[Known]  # the row's fellows in order; none if they have passed verification before
    takes_seed: bool

    def of(self, rerun: Rerun) -> DoubtError:
        row, agree = rerun.row, self.reruns.agree
        gap = self.reruns.describe(row, row.values, rerun.values)
        first, second = self._afresh(row, row.worker), self._afresh(row, row.worker)
        if first.failure or second.failure or first.trace & USED:
            return self._undecided(gap, row)
        if not agree(first.values, second.values):
            return self._randomness(first, second, rerun)
        if agree(first.values, row.values):
            return self._of_rerun(rerun, gap, first)
        if not self.peers:
            return HasChanged(gap, row.number)
        origin = self.peers[0]  # the one call that nothing can have come before
        if origin is row or not agree(origin.values, self._afresh(origin, origin.worker).values):
            is_earlier = row.process == Known.process
            return (
                HasChanged(gap, row.number)
                if is_earlier
                else Unrepeatable(f"{gap}. {_SHARED_FILES}")
            )
        carried = self.evidence.carried
        if carried and not agree(first.values, self._afresh(row, row.worker, hidden=()).values):
            return self._kept_on_disk(gap, carried)
        if row.trace & USED and not self.isolation.fresh:
            return self._kept_in_memory(gap)
        return Unrepeatable(f"{gap}. {_SHARED_FILES}")

    def _afresh(self, row: Known, worker: str, **measures: object) -> Rerun:
        return self.reruns.run([Probe(row, worker=worker)], False, scramble=True, **measures)[0]

    def _of_rerun(self, rerun: Rerun, gap: str, afresh: Rerun) -> DoubtError:
        """The stored result stands, so the fault lay with the process that ran it again."""
        row = rerun.row
        if rerun.worker != afresh.worker:
            there = self._afresh(row, rerun.worker)
            if not (there.failure or self.reruns.agree(there.values, row.values)):
                differing = dict.fromkeys(key for key, *_ in self.evidence.disagreements())
                cause = f" They differ in the {listing(differing, 5)}." if differing else ""
                return Unrepeatable(
                    f"Workers give different results: {gap}, on {afresh.worker} and on "
                    f"{rerun.worker}.{cause} Give them all the same environment, and run again.",
                    is_lasting=False,
                )
        if rerun.trace & USED and not self.isolation.fresh:
            return self._kept_in_memory(gap)
        if (carried := self.evidence.carried) and not self.isolation.hidden:
            return self._kept_on_disk(gap, carried)
        if self.evidence.runs_programs and not self.isolation.alone:
            return Unrepeatable(f"{gap}. {_SHARED_FILES} Otherwise, it is random.")
        return self._randomness(afresh, rerun, rerun)

    def _kept_in_memory(self, gap: str) -> NeedsIsolation:
        where = f", in {listing(sorted(self.evidence.state), 5)}" if self.evidence.state else ""
        return NeedsIsolation(
            f"One call leaves state for the next{where}: {gap}. Each call gets a fresh process.",
            replace(self.isolation, fresh=True),
            spares_first_calls=True,
        )

    def _kept_on_disk(self, gap: str, files: tuple[str, ...]) -> DoubtError:
        text = f"One call leaves state for the next, in {listing(files, 3)}: {gap}."
        fix = "If that is a cache, name its files after every parameter that they depend on."
        if set(files) <= set(self.isolation.hidden):
            return Unrepeatable(f"{text} {fix}")
        hidden = tuple(sorted({*files, *self.isolation.hidden}))
        return NeedsIsolation(
            f"{text} Calls run one at a time, with those files hidden. {fix}",
            replace(self.isolation, fresh=True, alone=True, private=False, hidden=hidden),
        )

    def _undecided(self, gap: str, row: Known) -> DoubtError:
        if not self.peers:
            return HasChanged(gap, row.number)
        return Unrepeatable(
            f"The simulator is random, or one call leaves state for the next: {gap}. It could not "
            "be run afresh to tell which. `shapmill replay` shows whether it fails when called "
            "first, and workers=1 can isolate what workers=0 cannot.",
            is_lasting=False,
        )

    def _randomness(self, one: Rerun, other: Rerun, rerun: Rerun) -> Randomness:
        row, reruns = one.row, self.reruns
        found = [reruns.compare(row.values, each.values) for each in (one, other, rerun)]
        random = reruns.outputs(np.any([each.differs for each in found], axis=0))
        sound = set(reruns.outputs(np.all([each.resolves for each in found], axis=0))) - {*random}
        gap = reruns.describe(row, one.values, other.values)
        if files := self.evidence.rewritten:
            gap += f", unless that is state which calls leave in {listing(files, 3)}"
        text = (
            f"The simulator is random beyond its `seed`: {gap}. Draw every random number from it"
            if self.takes_seed
            else f"The simulator is random but takes no `seed`: {gap}. Add a `seed` argument, or "
            "{seed} to a command, and draw every random number from it"
        )
        cells = np.array(
            [[each.values[reruns.layout.columns[n].start] for n in random] for each in self.peers]
        )
        seconds = np.array([[each.seconds] for each in self.peers])
        are_timings = bool(len(cells) and ((cells >= 0) & (cells <= seconds)).all())
        if sound:
            return Randomness(text, outputs=random, are_timings=are_timings)
        return Randomness(f"{text}, or set replicates above 1 to have the noise measured.")
