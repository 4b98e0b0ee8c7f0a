"""Why a rerun gave another result, found by a few more of them."""

import os
from dataclasses import dataclass, replace

import numpy as np

from shapmill.core.errors import listing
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
from shapmill.simulators.isolation.measures import USED, Isolation
from shapmill.simulators.observation.evidence import Evidence
from shapmill.simulators.observation.observations import DRAWS

_SHARED_FILES = (
    "Calls may be sharing a file by its absolute path, or something that the simulator reads may "
    "have changed during the run. Give each call files of its own, under relative names or in a "
    "temporary folder, or set concurrency = 1."
)
_TRIES, _TRIES_AFTER_DRAWS = 2, 6  # a random choice among a few may well repeat


def collision(
    evidence: Evidence, isolation: Isolation, is_python: bool, is_hasty: bool
) -> NeedsIsolation | None:
    """For calls that run side by side. If `is_hasty`, one call's use of a file is enough."""
    shared = evidence.shared_scratch(least_users=2)
    shared += filter(_is_inside, evidence.shared_scratch(1)) if is_hasty and not shared else ()
    # A command's relative names are its own already.
    if fixed := [name for name in shared if not (is_python and _is_inside(name))]:
        return NeedsIsolation(
            f"Every call uses {listing(fixed, 3)}, so only one can run at a time. With a "
            "relative name or a temporary folder for each call, they would run side by side.",
            replace(isolation, alone=True, private=False),
        )
    if shared and not isolation.private:
        return NeedsIsolation(
            f"Every call uses {listing(shared, 3)}, so each worker gets a copy of the folder.",
            replace(isolation, private=True),
        )
    return None


def untestable_state(evidence: Evidence, isolation: Isolation) -> NeedsIsolation:
    return NeedsIsolation(
        f"Calls leave state in {listing(sorted(evidence.seen.state), 5)}, and reruns of a random "
        "simulator cannot test it. Each call gets a fresh process.",
        replace(isolation, fresh=True),
        spares_first_calls=True,
    )


def _is_inside(name: str) -> bool:
    return not name.startswith((os.sep, os.pardir + os.sep))


@dataclass(frozen=True)
class Diagnosis:
    reruns: Reruns
    evidence: Evidence
    peers: list[Known]
    takes_seed: bool

    def of(self, rerun: Rerun) -> DoubtError:
        row, agree = rerun.row, self.reruns.agree
        gap = self.reruns.describe(row, row.values, rerun.values)
        first = self._afresh(row, row.worker)
        for _ in range((_TRIES_AFTER_DRAWS if DRAWS in self.evidence.seen.habits else _TRIES) - 1):
            again = self._afresh(row, row.worker)
            if first.failure or again.failure or first.trace & USED:
                return self._undecided(gap, row)
            if not agree(first.values, again.values):
                return self._randomness(first, again, rerun)
        if agree(first.values, row.values):
            return self._of_rerun(rerun, gap, first)
        return self._of_stored_row(row, gap, first) if self.peers else HasChanged(gap, row.number)

    def _of_stored_row(self, row: Known, gap: str, afresh: Rerun) -> DoubtError:
        """Fresh calls agree with each other, so something had reached the one that was stored."""
        agree, origin, is_earlier = self.reruns.agree, self.peers[0], row.process == Known.process
        carried = self.evidence.carried
        if carried and not agree(afresh.values, self._afresh(row, row.worker, hidden=()).values):
            return self._kept_on_disk(gap, carried)
        # If not even the first call repeats, a second try could agree on what is wrong.
        is_first = is_earlier or not origin.trace & USED
        if is_first and (
            origin is row or not agree(origin.values, self._afresh(origin, origin.worker).values)
        ):
            return (
                HasChanged(gap, row.number)
                if is_earlier
                else Unrepeatable(f"{gap}. {_SHARED_FILES}")
            )
        if row.trace & USED and not self.reruns.isolation.fresh:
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
        if rerun.trace & USED and not self.reruns.isolation.fresh:
            return self._kept_in_memory(gap)
        if (carried := self.evidence.carried) and not self.reruns.isolation.hidden:
            return self._kept_on_disk(gap, carried)
        if self.evidence.runs_programs and not self.reruns.isolation.alone:
            return Unrepeatable(f"{gap}. {_SHARED_FILES} Otherwise, it is random.")
        return self._randomness(afresh, rerun, rerun)

    def _kept_in_memory(self, gap: str) -> NeedsIsolation:
        where = (
            f", in {listing(sorted(self.evidence.seen.state), 5)}"
            if self.evidence.seen.state
            else ""
        )
        return NeedsIsolation(
            f"One call leaves state for the next{where}: {gap}. Each call gets a fresh process.",
            replace(self.reruns.isolation, fresh=True),
            spares_first_calls=True,
        )

    def _kept_on_disk(self, gap: str, files: tuple[str, ...]) -> DoubtError:
        text = f"One call leaves state for the next, in {listing(files, 3)}: {gap}."
        fix = "If that is a cache, name its files after every parameter that they depend on."
        if set(files) <= set(self.reruns.isolation.hidden):
            return Unrepeatable(f"{text} {fix}")
        hidden = tuple(sorted({*files, *self.reruns.isolation.hidden}))
        return NeedsIsolation(
            f"{text} Calls run one at a time, with those files hidden. {fix}",
            replace(self.reruns.isolation, fresh=True, alone=True, private=False, hidden=hidden),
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
        if files := sorted(self.evidence.seen.recent & self.evidence.seen.written):
            gap += f", unless that is state which calls leave in {listing(files, 3)}"
        text = (
            f"The simulator is random beyond its `seed`: {gap}. Draw every random number from it"
            if self.takes_seed
            else f"The simulator is random but takes no `seed`: {gap}. Add a `seed` argument, or "
            "{seed} to a command, and draw every random number from it"
        )
        if not sound:
            return Randomness(f"{text}, or set replicates above 1 to have the noise measured.")
        residuals = reruns.outputs(np.any([each.is_residual for each in found], axis=0))
        are_diagnostics = all(name in residuals or self._is_timing(name) for name in random)
        return Randomness(text, outputs=random, are_diagnostics=are_diagnostics)

    def _is_timing(self, output: str) -> bool:
        columns = self.reruns.layout.columns[output]
        fits = [
            ((row.values[columns] >= 0) & (row.values[columns] <= row.seconds)).all()
            for row in self.peers
        ]
        return bool(fits) and all(fits)
