"""A simulator's named outputs, and where each lies in a flat row of numbers."""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, islice, product

Label = str | int | float


@dataclass(frozen=True)
class Axis:
    """One dimension of an array output. An unlabelled one is labelled 0, 1, 2 and so on."""

    name: str
    labels: Sequence[Label]

    def __post_init__(self) -> None:
        # A range takes no room in memory, in messages or in a store, however long the axis.
        plain = range(len(self.labels))
        is_plain = self.labels == plain or (
            all(type(label) is int for label in self.labels)
            and all(map(operator.eq, self.labels, plain))
        )
        object.__setattr__(self, "labels", plain if is_plain else tuple(self.labels))


@dataclass(frozen=True)
class Output:
    name: str
    axes: tuple[Axis, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.labels) for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def cell_names(self) -> Iterator[str]:
        """A name for each number, in C order: `gdp`, or `gdp[north, 2020]`."""
        if not self.axes:
            return iter([self.name])
        *outer, last = (axis.labels for axis in self.axes)
        heads = ("".join(f"{label}, " for label in cell) for cell in product(*outer))
        return (f"{self.name}[{head}{label}]" for head in heads for label in last)


@dataclass(frozen=True)
class Layout:
    """Outputs side by side, each flattened in C order."""

    outputs: tuple[Output, ...]

    @cached_property
    def columns(self) -> dict[str, slice]:
        stops = accumulate(output.size for output in self.outputs)
        return {
            output.name: slice(stop - output.size, stop)
            for output, stop in zip(self.outputs, stops, strict=True)
        }

    @cached_property
    def width(self) -> int:
        return sum(output.size for output in self.outputs)

    def column_names(self) -> Iterator[str]:
        return chain.from_iterable(output.cell_names() for output in self.outputs)

    def column_name(self, column: int) -> str:
        return next(islice(self.column_names(), column, None))
