"""A simulator's named outputs, and where each lies in a flat row of numbers."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product

Label = str | int | float


@dataclass(frozen=True)
class Axis:
    """One dimension of an array output. An unlabelled one is labelled 0, 1, 2 and so on."""

    name: str
    labels: tuple[Label, ...]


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

    def cell_names(self) -> list[str]:
        """A name for each number, in C order: `gdp`, or `gdp[north, 2020]`."""
        if not self.axes:
            return [self.name]
        cells = product(*(axis.labels for axis in self.axes))
        return [f"{self.name}[{', '.join(map(str, cell))}]" for cell in cells]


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

    def column_names(self) -> list[str]:
        return [name for output in self.outputs for name in output.cell_names()]
