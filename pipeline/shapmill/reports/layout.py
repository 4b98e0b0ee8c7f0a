"""The table model that text, Markdown, LaTeX and HTML are all written from."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

from rich.cells import cell_len

GAP = 2  # characters between columns, and of indent for each nest


@dataclass(frozen=True)
class Row:
    """A row's heading. Summary rows come last, under a rule."""

    label: str
    depth: int = 0
    summary: bool = False


@dataclass(frozen=True)
class Column:
    """Written numbers, one for each row. Only headings ever hold users' text."""

    heading: str
    cells: Sequence[str]
    is_attached: bool = False  # to the column on its left, without which it means nothing

    @property
    def width(self) -> int:
        return int(CHARACTERS.column(self))


@dataclass(frozen=True)
class Block:
    """Columns under one label: a comparison or a cell of an array. A number has no label."""

    label: str
    columns: Sequence[Column]

    @property
    def width(self) -> int:
        return int(CHARACTERS.block(self))


@dataclass(frozen=True)
class Ruler:
    """How wide a format sets labels, headings, numbers and the gap between columns."""

    text: Callable[[str], float]
    heading: Callable[[str], float]
    number: Callable[[str], float]
    gap: float

    def column(self, column: Column) -> float:
        return max(self.heading(column.heading), *map(self.number, column.cells))

    def block(self, block: Block) -> float:
        columns = sum(self.column(column) + self.gap for column in block.columns) - self.gap
        return max(self.text(block.label), columns)


CHARACTERS = Ruler(cell_len, cell_len, len, GAP)


@dataclass(frozen=True)
class Table:
    """`notes` are about this table. `legend` explains its columns, and others may share it."""

    title: str
    row_heading: str
    rows: Sequence[Row]
    blocks: Sequence[Block]
    notes: Sequence[str] = ()
    legend: Sequence[str] = ()
    standing: str = ""  # how far the numbers can be trusted, if the title ends by saying so

    @property
    def heading_width(self) -> int:
        widths = (cell_len(row.label) + GAP * row.depth for row in self.rows)
        return max(cell_len(self.row_heading), *widths)

    @property
    def first_summary(self) -> int | None:
        return next((at for at, row in enumerate(self.rows) if row.summary), None)

    @property
    def columns(self) -> list[Column]:
        return [column for block in self.blocks for column in block.columns]

    @property
    def has_labels(self) -> bool:
        return any(block.label for block in self.blocks)

    def panels(self, room: float, ruler: Ruler = CHARACTERS) -> list[Self]:
        """The table cut into as few as fit the `room` beside the row headings."""
        pieces = [piece for block in self.blocks for piece in _split(block, room, ruler)]
        runs = _runs(list(map(ruler.block, pieces)), room, ruler.gap)
        return [replace(self, blocks=[pieces[at] for at in run])._trimmed() for run in runs]

    def _trimmed(self) -> Self:
        """Without the summary rows, if none of these columns has an entry in them."""
        start = self.first_summary
        if start is None or any(any(column.cells[start:]) for column in self.columns):
            return self
        return replace(self, rows=self.rows[:start])


def shared_legend(tables: Sequence[Table]) -> list[str]:
    """Each sentence once, in one paragraph, for formats that are read from top to bottom."""
    sentences = dict.fromkeys(sentence for table in tables for sentence in table.legend)
    return [" ".join(sentences)] if sentences else []


def aligned(cells: Sequence[str], widths: Sequence[int]) -> list[str]:
    """A row padded for a fixed-width font: its heading to the left, its numbers to the right."""
    pads = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
    return [cells[0] + pads[0], *map(str.__add__, pads[1:], cells[1:])]


def one_line(text: str) -> str:
    """Text without the line breaks and control codes that would tear a table or a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def _split(block: Block, room: float, ruler: Ruler) -> Iterator[Block]:
    units: list[list[Column]] = []
    for column in block.columns:
        units.append([*(units.pop() if column.is_attached and units else ()), column])
    for run in _runs([ruler.block(Block("", unit)) for unit in units], room, ruler.gap):
        yield Block(block.label, [column for at in run for column in units[at]])


def _runs(widths: Sequence[float], room: float, gap: float) -> list[list[int]]:
    """Positions, grouped greedily into runs that fit. One that is too wide stands alone."""
    run_of, run, used = [], 0, 0.0
    for width in widths:
        if used and used + gap + width > room:
            run, used = run + 1, 0.0
        used += gap + width
        run_of.append(run)
    return [list(members) for _, members in groupby(range(len(widths)), run_of.__getitem__)]
