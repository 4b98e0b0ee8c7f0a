"""Simulations to run, and simulations that have run, held as columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Bools, Floats, Ints, Words
from shapmill.core.conform import conform
from shapmill.core.masks import words_from_ints
from shapmill.core.outputs import Layout


class Status(IntEnum):
    """How a simulation ended. The numbers are part of the store format."""

    LOST = 0  # also Zarr's fill value, so that a hole never reads as a result
    DONE = 1
    EXCEPTION = 2
    CRASH = 3
    EXIT = 4
    OUT_OF_MEMORY = 5
    TIMEOUT = 6
    BAD_OUTPUT = 7
    WITHDRAWN = 8  # verification cast doubt on it, so it counts as not run

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Failure:
    """What is known of a simulation that did not return."""

    status: Status
    message: str
    traceback: str = ""
    warnings: Sequence[str] = ()
    output_tail: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Diagnostics:
    """What a simulation that returned had to say besides its outputs."""

    warnings: tuple[str, ...] = ()
    texts: tuple[tuple[str, str], ...] = ()  # the name and text of each entry that is no number


@dataclass(frozen=True)
class Tasks:
    """Task i is the coalition `masks[i]` under the random draw numbered `draws[i]`."""

    masks: Words  # (tasks, words)
    draws: Ints

    def __len__(self) -> int:
        return len(self.draws)

    def __getitem__(self, which: slice | Ints | Bools) -> Self:
        return type(self)(self.masks[which], self.draws[which])

    @property
    def keys(self) -> Words:
        """One row of words that tells each task from any other."""
        return np.column_stack([self.masks, self.draws.astype(np.uint64)])

    @classmethod
    def crossing(cls, masks: Sequence[int], draws: Sequence[int], n_bits: int) -> Self:
        """Every draw of the first mask, then of the second, and so on."""
        words = words_from_ints(masks, n_bits).repeat(len(draws), axis=0)
        return cls(words, np.tile(np.array(draws, dtype=np.int64), len(masks)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.masks for part in parts]),
            np.concatenate([part.draws for part in parts]),
        )


@dataclass(frozen=True)
class Rows:
    """Tasks that have ended. A failed one has NaN in every column."""

    tasks: Tasks
    status: NDArray[np.uint8]
    seconds: Floats
    values: Floats  # (tasks, columns of the outputs' Layout)
    failures: dict[int, Failure] = field(default_factory=dict)  # by position
    diagnostics: dict[int, Diagnostics] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.tasks)

    @property
    def done(self) -> Bools:
        return np.asarray(self.status == Status.DONE)

    def conformed(self, layout: Layout, expected: Layout) -> Self:
        if not self.values.shape[1]:  # failures from before there was a layout
            return self
        return replace(self, values=conform(self.values, layout, expected))

    @classmethod
    def returned(cls, tasks: Tasks, values: Floats, seconds: Floats | None = None) -> Self:
        status = np.full(len(tasks), Status.DONE, dtype=np.uint8)
        return cls(
            tasks, status, np.full(len(tasks), np.nan) if seconds is None else seconds, values
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        width = max(part.values.shape[1] for part in parts)
        values = np.empty((sum(map(len, parts)), width))
        failures, diagnostics, start = {}, {}, 0
        for part in parts:
            # Failures that came before any result have no columns.
            values[start : start + len(part)] = part.values if part.values.shape[1] else np.nan
            failures.update({start + row: failure for row, failure in part.failures.items()})
            diagnostics.update({start + row: each for row, each in part.diagnostics.items()})
            start += len(part)
        return cls(
            Tasks.join([part.tasks for part in parts]),
            np.concatenate([part.status for part in parts]),
            np.concatenate([part.seconds for part in parts]),
            values,
            failures,
            diagnostics,
        )
