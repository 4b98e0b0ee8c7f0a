"""Running a stored simulation again, and seeing how the result compares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.core.masks import ints_from_words
from shapmill.core.mixer import Mixer
from shapmill.core.outputs import Layout
from shapmill.core.tasks import Failure
from shapmill.execution.isolation.measures import Isolation
from shapmill.execution.loop import Loop, Request
from shapmill.execution.recorder import Recorder
from shapmill.execution.runner import Wish
from shapmill.execution.verification.agreement import Agreement, agreement
from shapmill.execution.verification.sample import Known, Sample

_PATIENCE_TIMES, _PATIENCE_SECONDS = 3, 2.0  # of the longest call, and more


class Probe(NamedTuple):
    row: Known
    fresh: bool = True
    workers: Wish = None


@dataclass(frozen=True)
class Rerun:
    row: Known
    values: Floats
    failure: Failure | None
    trace: int
    worker: str


class Reruns:
    def __init__(self, loop: Loop, recorder: Recorder, sample: Sample, mixer: Mixer) -> None:
        self.count, self.seconds = 0, 0.0
        self.earlier: list[Known] = []
        self._loop, self._recorder, self._sample, self._mixer = loop, recorder, sample, mixer

    @property
    def layout(self) -> Layout:
        return self._recorder.layout

    def run(
        self, probes: Sequence[Probe], meanwhile: bool = False, **measures: object
    ) -> list[Rerun]:
        """`meanwhile`, other workers go on with the plan. `measures` are those of Isolation."""
        longest = max(row.seconds for row in (*self.earlier, *self._sample.rows))
        patience = _PATIENCE_TIMES * longest + _PATIENCE_SECONDS
        usual = self._loop.isolation
        fresh = replace(usual, fresh=True, hidden=self._hidden(usual))
        fresh = replace(fresh, patience=math.inf if usual.fresh else patience, **measures)  # type: ignore[arg-type]
        requests = [Request(p.row.task, fresh if p.fresh else usual, p.workers) for p in probes]
        # Files are hidden from all calls at once, and two programs could repeat their collision.
        is_serial = fresh.hidden or self._recorder.evidence.runs_programs
        rounds = [[each] for each in requests] if is_serial else [requests]
        answers = [
            a for each in rounds for a in self._loop.repeat(each, meanwhile and not fresh.hidden)
        ]
        self.count += len(answers)
        self.seconds += sum(float(np.nansum(rows.seconds)) for rows, _ in answers)
        return [
            Rerun(
                probe.row,
                self._comparable(rows.values[0], probe.row),
                rows.failures.get(0),
                int(got.traces[0]),
                got.worker,
            )
            for probe, (rows, got) in zip(probes, answers, strict=True)
        ]

    def compare(self, one: Floats, other: Floats) -> Agreement:
        results = np.array([row.values for row in (*self.earlier, *self._sample.rows)])
        return agreement(one, other, results)

    def agree(self, one: Floats, other: Floats) -> bool:
        return not self.compare(one, other).differs.any()

    def outputs(self, columns: Bools) -> list[str]:
        return [name for name, where in self.layout.columns.items() if columns[where].any()]

    def name(self, row: Known) -> str:
        return self._mixer.name(ints_from_words(row.task.masks)[0], int(row.task.draws[0]))

    def describe(self, row: Known, one: Floats, other: Floats) -> str:
        """Such as `Labour+Trade gave gdp = 1.2 and then 1.3`."""
        column = int(self.compare(one, other).differs.argmax())
        cell = self.layout.column_names()[column]
        return f"{self.name(row)} gave {cell} = {one[column]:.8g} and then {other[column]:.8g}"

    def _comparable(self, values: Floats, row: Known) -> Floats:
        """Outputs that are known not to repeat are taken to have."""
        for name in self._recorder.manifest.verification.unrepeatable:
            values[self.layout.columns[name]] = row.values[self.layout.columns[name]]
        return values

    def _hidden(self, usual: Isolation) -> tuple[str, ...]:
        return tuple(sorted({*usual.hidden, *self._recorder.evidence.carried}))
