"""Running a stored simulation again, and seeing how the result compares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from shapmill.core.arrays import Bools, Floats
from shapmill.core.masks import ints_from_words
from shapmill.core.mixer import Mixer
from shapmill.core.outputs import Layout
from shapmill.core.tasks import Failure, Rows
from shapmill.execution.loop import Loop, Request
from shapmill.execution.recorder import Recorder
from shapmill.execution.runner import Results
from shapmill.execution.verification.agreement import Agreement, agreement, are_same
from shapmill.execution.verification.probes import Probe
from shapmill.execution.verification.sample import Known, Sample
from shapmill.simulators.isolation.measures import Isolation

_LEAST_SHARE_TIMED = 0.5
_PATIENCE_TIMES, _PATIENCE_SECONDS = 3, 2.0  # of the longest call, and more


@dataclass(frozen=True)
class Rerun:
    row: Known
    values: Floats
    failure: Failure | None
    trace: int
    worker: str


class Reruns:
    def __init__(self, loop: Loop, recorder: Recorder, sample: Sample, mixer: Mixer) -> None:
        self.count = 0
        self.earlier: list[Known] = []
        self._loop, self._recorder, self._sample, self._mixer = loop, recorder, sample, mixer

    @property
    def layout(self) -> Layout:
        return self._recorder.layout

    @property
    def isolation(self) -> Isolation:
        return self._loop.isolation

    def peers(self, row: Known) -> list[Known]:
        """The rows that were made along with this one; none if those have been verified."""
        record = self._recorder.manifest.verification
        verified = [(0, record.checked), *((a, b) for a, b, passed, _ in record.borrowed if passed)]
        if any(start <= row.number < stop for start, stop in verified):
            return []
        if row.process != Known.process:
            return self._sample.rows
        return [each for each in self.earlier if each.number >= record.checked]

    def run(self, probes: Sequence[Probe], meanwhile: bool = False, **measures: Any) -> list[Rerun]:
        """`meanwhile`, other workers go on with the plan. `measures` are those of Isolation."""
        usual, evidence = self._loop.isolation, self._recorder.evidence
        with self._recorder.lock:
            hidden = tuple(sorted({*usual.hidden, *evidence.carried}))
        longest = max(row.seconds for row in self._known)
        patience = math.inf if usual.fresh else _PATIENCE_TIMES * longest + _PATIENCE_SECONDS
        fresh = replace(
            replace(usual, fresh=True, hidden=hidden, is_rerun=True, patience=patience), **measures
        )
        requests = [Request(p.row.task, fresh if p.fresh else usual, p.suits) for p in probes]
        # Files are hidden from all calls at once, and two programs could repeat their collision.
        is_serial = hidden or evidence.runs_programs or self._compete(probes)
        rounds = [[each] for each in requests] if is_serial else [requests]
        answers = [a for each in rounds for a in self._loop.repeat(each, meanwhile and not hidden)]
        self.count += len(answers)
        return [self._rerun(p.row, *answer) for p, answer in zip(probes, answers, strict=True)]

    def compare(self, one: Floats, other: Floats) -> Agreement:
        """An output that follows the calls' own durations is a timing, and cannot repeat."""
        found = agreement(one, other, (row.values for row in self._known))
        if self._recorder.evidence.seen.state:  # then it may be no residual, but a leak
            found = found._replace(differs=found.differs | found.is_residual)
        is_timing = one != other
        for row in self._known:
            seconds = max(row.seconds, 1e-9)
            is_timing &= (row.values > _LEAST_SHARE_TIMED * seconds) & (row.values <= seconds)
        return found._replace(
            differs=found.differs & ~is_timing,
            is_felt=found.is_felt & ~is_timing,
            resolves=found.resolves & ~is_timing,
            is_residual=found.is_residual | is_timing,
        )

    def agree(self, one: Floats, other: Floats) -> bool:
        return bool(are_same(one, other).all()) or not self.compare(one, other).differs.any()

    def outputs(self, columns: Bools) -> list[str]:
        return [name for name, where in self.layout.columns.items() if columns[where].any()]

    def name(self, row: Known) -> str:
        return self._mixer.name(ints_from_words(row.task.masks)[0], int(row.task.draws[0]))

    def describe(self, row: Known, one: Floats, other: Floats) -> str:
        """Such as `Labour+Trade gave gdp = 1.2 and then 1.3`."""
        column = int(self.compare(one, other).differs.argmax())
        cell = self.layout.column_name(column)
        return f"{self.name(row)} gave {cell} = {one[column]:.8g} and then {other[column]:.8g}"

    def _compete(self, probes: Sequence[Probe]) -> bool:
        """Whether the first two are suited by one and the same worker alone."""
        workers = {row.worker for row in self._sample.rows}
        suited = [set(filter(probe.suits, workers)) for probe in probes[:2]]
        return len(suited) == 2 and len(suited[0]) == 1 and suited[0] == suited[1]

    @property
    def _known(self) -> list[Known]:
        return self.earlier + self._sample.rows

    def _rerun(self, row: Known, rows: Rows, results: Results) -> Rerun:
        values = rows.values[0]
        for name in self._recorder.manifest.verification.unrepeatable:  # known not to repeat
            values[self.layout.columns[name]] = row.values[self.layout.columns[name]]
        return Rerun(row, values, rows.failures.get(0), int(results.traces[0]), results.worker)
