"""From delivered results to committed rows, on a thread that planning cannot hold up."""

import json
import reprlib
import threading
import time
from dataclasses import replace
from typing import Any, Self

import numpy as np

from shapmill.core.conform import MismatchError, conform, narrowed, widened
from shapmill.core.encoding import encode
from shapmill.core.errors import InputError, RunError, listing
from shapmill.core.masks import ints_from_words
from shapmill.core.mixer import Mixer
from shapmill.core.tasks import Failure, Rows, Status, Tasks
from shapmill.execution.runner import Results, Stretch
from shapmill.store.log import Log

_COMMIT_GAP_SECONDS = 0.15  # a commit costs about the same for one row as for thousands
_HEARTBEAT_SECONDS = 10
_MOST_WAITING_VALUES = 2**23
_LONGEST_PARAMETER = 2000


class Recorder:
    def __init__(self, log: Log, mixer: Mixer) -> None:
        self.manifest = log.manifest
        self.layout = log.manifest.layout  # that of the rows handed back, which never widens
        self._undefined = log.table().undefined_scalars()
        self.mismatch: InputError | None = None  # running simulations are still worth waiting for
        self.error: Exception | None = None  # they are not
        self.uncommitted: list[Rows] = []
        self._log, self._mixer = log, mixer
        self._lock = threading.Lock()
        self._has_news, self._is_closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._commit_regularly, name="shapmill-store")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closing.set()
        self._has_news.set()
        self._thread.join()

    @property
    def is_behind(self) -> bool:
        return sum(rows.values.size for rows in list(self.uncommitted)) > _MOST_WAITING_VALUES

    def record(self, tasks: Tasks, results: Results) -> Rows | None:
        """The rows that will be stored. None if there are none, or they came from other code."""
        with self._lock:
            self._note_simulator(results)
            if not len(tasks) or isinstance(self.error, _ChangedError):
                return None
            for stretch in results.stretches:
                self._note_outputs(stretch)
            parts, start = [], 0
            for stretch in results.stretches:
                parts.append(self._rows(tasks[start : start + len(stretch.seconds)], stretch))
                start += len(stretch.seconds)
            self.uncommitted.append(rows := Rows.join(parts))
            if self.layout is not self.manifest.layout:
                rows = replace(
                    rows, values=narrowed(rows.values, self.manifest.layout, self.layout)
                )
        self._has_news.set()
        return rows

    def _note_simulator(self, results: Results) -> None:
        known = self.manifest.fingerprint
        if changed := [key for key, now in results.files.items() if known.get(key, now) != now]:
            self.error = _ChangedError(
                f"The simulator changed during the run: the {listing(changed)}. Nothing from the "
                "changed code was stored. Undo the edit and run again to resume."
            )
        elif results.files.keys() - known.keys():
            self.manifest = replace(self.manifest, fingerprint=known | results.files)
        if results.takes_seed and not self.manifest.takes_seed:
            self.manifest = replace(self.manifest, takes_seed=True)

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
        is_nan = np.asarray(np.isnan(stretch.values).all(axis=0))
        self._undefined &= self.manifest.layout.columns.keys()
        self._undefined -= {
            o.name for o in given.outputs if o.axes or not is_nan[given.columns[o.name].start]
        }

    def _rows(self, tasks: Tasks, stretch: Stretch) -> Rows:
        if isinstance(stretch.ending, Failure):
            return self._failed(tasks, stretch, stretch.ending)
        try:
            values = conform(stretch.values, stretch.ending, self.manifest.layout)
        except MismatchError as error:
            name = self._mixer.name(ints_from_words(tasks.masks)[0], int(tasks.draws[0]))
            self.mismatch = self.mismatch or InputError(
                f"Coalition {name} {error}. Return the same outputs every time, with NaN for "
                "any that is undefined. The other results are stored."
            )
            returned = dict(
                zip(stretch.ending.column_names()[:200], stretch.values[0].tolist(), strict=False)
            )
            failure = Failure(Status.BAD_OUTPUT, f"It {error}.", output_tail=f"Returned {returned}")
            return self._failed(tasks, stretch, failure)
        return Rows.returned(tasks, values, stretch.seconds)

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
            self._has_news.wait(_HEARTBEAT_SECONDS)
            self._has_news.clear()
            is_last, started = self._is_closing.is_set(), time.monotonic()
            with self._lock:
                manifest, parts = self.manifest, list(self.uncommitted)
            try:
                self._log.commit(manifest, Rows.join(parts) if parts else None)
            except Exception as error:
                self.error = error
                return
            with self._lock:
                del self.uncommitted[: len(parts)]
            if is_last:
                return
            self._is_closing.wait(started + _COMMIT_GAP_SECONDS - time.monotonic())


class _ChangedError(RunError):
    """The simulator's files were edited under a run."""


def _brief(value: Any) -> Any:
    encoded = encode(value)
    return encoded if len(json.dumps(encoded)) <= _LONGEST_PARAMETER else reprlib.repr(value)
