"""From delivered results to committed rows, on a thread that planning cannot hold up."""

import json
import reprlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Floats
from shapmill.core.conform import MismatchError, conform, narrowed, widened
from shapmill.core.encoding import encode
from shapmill.core.errors import InputError, RunError, listing
from shapmill.core.masks import ints_from_words
from shapmill.core.mixer import Mixer
from shapmill.core.outputs import Layout, Output
from shapmill.core.table import VALUES_A_BLOCK, Table
from shapmill.core.tasks import Failure, Rows, Status, Tasks
from shapmill.execution.runner import Results, Stretch
from shapmill.simulators.observation.evidence import Evidence
from shapmill.simulators.returns import not_a_number
from shapmill.store.log import Log
from shapmill.store.manifest import Manifest

_COMMIT_GAP_SECONDS = 0.15  # a commit costs about the same for one row as for thousands
_MOST_WAITING_VALUES = 4 * VALUES_A_BLOCK  # beyond which no simulation is started
_LONGEST_PARAMETER = 2000


class Recorder:
    def __init__(self, log: Log, mixer: Mixer, evidence: Evidence) -> None:
        self.manifest, self.evidence = log.manifest, evidence
        self.count = len(log.table().status)  # of rows, committed or not
        self.layout = log.manifest.layout  # that of the rows handed back, which never widens
        self._undefined = log.table().undefined_scalars()
        self._text_names = log.table().text_names()
        self._traces = [np.empty(0, dtype=np.uint8)]
        self._has_adopted = False
        self.mismatch: InputError | None = None  # running simulations are still worth waiting for
        self.error: Exception | None = None  # they are not
        self.uncommitted: list[Rows] = []
        self._log, self._mixer = log, mixer
        self.lock, self._committing = threading.RLock(), threading.Lock()
        self._has_news, self._is_urgent = threading.Event(), threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._commit_regularly, name="shapmill-store")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closing = True
        self._is_urgent.set()
        self._has_news.set()
        self._thread.join()

    @property
    def takes_more(self) -> bool:
        return not (self._waiting > _MOST_WAITING_VALUES or self.mismatch or self.evidence.edited)

    @property
    def traces(self) -> NDArray[np.uint8]:
        """Of the rows that have been recorded here."""
        return np.concatenate(self._traces)

    def table(self) -> Table:
        """With all that has been recorded."""

        def commit_and_read() -> Table:
            with self._committing:
                self._commit()
                return self._log.table()

        # Ctrl-C on this thread could leave rows both committed and waiting.
        with ThreadPoolExecutor(1) as other:
            return other.submit(commit_and_read).result()

    def raise_if_broken(self, may_hear_more: bool) -> None:
        """A call that is still running may yet turn out to have written the edited file."""
        with self.lock:
            if self.error:
                raise self.error
            if self.evidence.edited and (self.evidence.is_code_edited or not may_hear_more):
                raise RunError(
                    "The simulator changed during the run: the "
                    f"{listing(sorted(self.evidence.edited))}. Nothing from after the change was "
                    "stored. Undo it and run again to resume."
                )

    def record(self, tasks: Tasks, results: Results) -> Rows | None:
        """The rows that will be stored. None if there are none, or they came from other code."""
        with self.lock:
            self._observe(results, is_rerun=False)
            if not len(tasks) or self.evidence.edited:
                return None
            for stretch in results.stretches:
                self._note_outputs(stretch)
            self.uncommitted.append(rows := self._joined(tasks, results, is_rerun=False))
            self._traces.append(results.traces.astype(np.uint8))
            self.count += len(rows)
            self._has_news.set()
            if self._waiting > VALUES_A_BLOCK:
                self._is_urgent.set()
            return self._narrowed(rows)

    def read(self, tasks: Tasks, results: Results) -> Rows | None:
        """The same for a rerun, which is not stored."""
        with self.lock:
            self._observe(results, is_rerun=True)
            return self._narrowed(self._joined(tasks, results, is_rerun=True)) if tasks else None

    def amend(self, change: Callable[[Manifest], Manifest]) -> None:
        with self.lock:
            if (amended := change(self.manifest)) != self.manifest:
                self.manifest = amended
                self._has_news.set()

    def adopt_evidence(self) -> None:
        """From now on, the store's fingerprint is that of the present simulator."""
        with self.lock:
            self._has_adopted = True
            known = {
                name: dict(getattr(self.evidence, name)) for name in ("fingerprint", "readers")
            }
            self.amend(lambda manifest: replace(manifest, **known))  # type: ignore[arg-type]

    @property
    def _waiting(self) -> int:
        return sum(rows.values.size for rows in list(self.uncommitted))

    def _observe(self, results: Results, is_rerun: bool) -> None:
        if results.observations:
            self.evidence.add(results.observations, results.process, is_rerun)
            if self._has_adopted:
                self.adopt_evidence()
        if results.takes_seed and not (self.manifest.takes_seed or is_rerun):
            self.manifest = replace(self.manifest, takes_seed=True)

    def _joined(self, tasks: Tasks, results: Results, is_rerun: bool) -> Rows:
        parts, start = [], 0
        for stretch in results.stretches:
            parts.append(self._rows(tasks[start : start + len(stretch.seconds)], stretch, is_rerun))
            start += len(stretch.seconds)
        return Rows.join(parts)

    def _narrowed(self, rows: Rows) -> Rows:
        if self.layout is self.manifest.layout:
            return rows
        return replace(rows, values=narrowed(rows.values, self.manifest.layout, self.layout))

    def _note_outputs(self, stretch: Stretch) -> None:
        """The first result sets the layout, but a NaN in it may turn out to stand for an array."""
        given, layout = stretch.ending, self.manifest.layout
        if isinstance(given, Failure) or (layout.outputs and not self._undefined):
            return
        if not layout.outputs:
            self.layout, self.manifest = given, replace(self.manifest, layout=given)
            self._undefined = set(given.columns)
        elif (wider := widened(layout, self._undefined, given)) != layout:
            self.manifest = replace(self.manifest, layout=wider)
            self.uncommitted[:] = [rows.conformed(layout, wider) for rows in self.uncommitted]
        self._undefined &= self.manifest.layout.columns.keys()
        self._undefined -= {
            o.name
            for o in given.outputs
            if o.name in self._undefined
            and (o.axes or not np.isnan(stretch.values[:, given.columns[o.name]]).all())
        }

    def _rows(self, tasks: Tasks, stretch: Stretch, is_rerun: bool) -> Rows:
        if isinstance(stretch.ending, Failure):
            return self._failed(tasks, stretch, stretch.ending)
        expected = self.manifest.layout
        texts = dict(text for said in stretch.diagnostics.values() for text in said.texts)
        self._text_names |= texts.keys()
        for name in texts.keys() & expected.columns.keys() - self._undefined:
            failure = Failure(Status.BAD_OUTPUT, str(not_a_number(name, texts[name])))
            return self._failed(tasks, stretch, failure)
        try:
            values = conform(*self._without_texts(stretch.values, stretch.ending), expected)
        except MismatchError as error:
            name = self._mixer.name(ints_from_words(tasks.masks)[0], int(tasks.draws[0]))
            if not (self.mismatch or is_rerun):
                self.mismatch = InputError(
                    f"Coalition {name} {error}. Return the same outputs every time, with NaN for "
                    "any that is undefined. The other results are stored."
                )
            returned = dict(
                zip(stretch.ending.column_names(), stretch.values[0, :200].tolist(), strict=False)
            )
            failure = Failure(Status.BAD_OUTPUT, f"It {error}.", output_tail=f"Returned {returned}")
            return self._failed(tasks, stretch, failure)
        return replace(
            Rows.returned(tasks, values, stretch.seconds), diagnostics=stretch.diagnostics
        )

    def _without_texts(self, values: Floats, given: Layout) -> tuple[Floats, Layout]:
        """An entry such as `message` may be text in some calls, and None in others."""
        expected = self.manifest.layout.columns
        if given == self.manifest.layout or not self._text_names:
            return values, given
        blank = (o for o in given.outputs if np.isnan(values[:, given.columns[o.name]]).all())
        extra = {o.name for o in blank if o.name in self._text_names and o.name not in expected}
        kept = [output for output in given.outputs if output.name not in extra]
        absent = [Output(n) for n in expected if n in self._text_names and n not in given.columns]
        parts = [values[:, given.columns[output.name]] for output in kept]
        padding = np.full((len(values), len(absent)), np.nan)
        return np.hstack([*parts, padding]), Layout((*kept, *absent))

    def _failed(self, tasks: Tasks, stretch: Stretch, failure: Failure) -> Rows:
        failures = {
            row: replace(failure, parameters={str(k): _brief(v) for k, v in parameters.items()})
            for row, parameters in enumerate(self._mixer.parameters(tasks))
        }
        status = np.full(len(tasks), failure.status, dtype=np.uint8)
        values = np.full((len(tasks), self.manifest.layout.width), np.nan)
        return Rows(tasks, status, stretch.seconds, values, failures)

    def _commit_regularly(self) -> None:
        while True:
            self._has_news.clear()
            self._is_urgent.clear()
            is_last, started = self._is_closing, time.monotonic()
            with suppress(Exception), self._committing:  # the loop raises it
                self._commit()
            if is_last or self.error:
                return
            self._is_urgent.wait(started + _COMMIT_GAP_SECONDS - time.monotonic())
            self._has_news.wait()

    def _commit(self) -> None:
        """All that is waiting, a block at a time, so that wide rows are never copied together."""
        left = len(self.uncommitted)
        while (left := left - self._commit_block()) > 0:
            pass

    def _commit_block(self) -> int:
        with self.lock:
            sizes = np.cumsum([rows.values.size for rows in self.uncommitted])
            parts = self.uncommitted[: max(1, int((sizes <= VALUES_A_BLOCK).sum()))]
            manifest = self.manifest
            if len(parts) < len(self.uncommitted):  # it may vouch for rows that have to wait
                manifest = replace(manifest, verification=self._log.manifest.verification)
        try:
            self._log.commit(manifest, Rows.join(parts) if parts else None)
        except Exception as error:
            self.error = error
            raise
        with self.lock:
            del self.uncommitted[: len(parts)]
        return len(parts)


def _brief(value: Any) -> Any:
    encoded = encode(value)
    return encoded if len(json.dumps(encoded)) <= _LONGEST_PARAMETER else reprlib.repr(value)
