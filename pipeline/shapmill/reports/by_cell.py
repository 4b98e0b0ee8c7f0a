"""An array output's table turned on its side: a row for each cell, and a column for each group."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from shapmill.core.decomposition import Group
from shapmill.reports.layout import Block, Column, Row, one_line
from shapmill.reports.selection import top_rows


@dataclass(frozen=True)
class Cell:
    """A cell's statistics, each with an entry for every group and then for the total."""

    section: str  # the comparison, if there are several
    label: str
    values: Sequence[str] | None  # these stand beside the label
    others: Sequence[Column]  # and these under it, by name


def by_cell(
    cells: Sequence[Cell], groups: Sequence[Group], total: str, *, with_members: bool
) -> tuple[list[Row], list[Block]]:
    lines = _lines(cells, width=len(groups) + 1)

    def column(heading: str, at: int) -> Column:
        return Column(one_line(heading), [entries[at] for _, entries in lines])

    blocks, tops = [], top_rows(groups)
    for top, stop in zip(tops, [*tops[1:], len(groups)], strict=True):
        members = [column(_name_within(groups, at, top), at) for at in range(top + 1, stop)]
        if members and with_members:
            blocks.append(Block(one_line(groups[top].name), [*members, column("All", top)]))
        else:
            blocks.append(Block("", [column(groups[top].name, top)]))
    return [row for row, _ in lines], [*blocks, Block("", [column(total, len(groups))])]


def _lines(cells: Sequence[Cell], width: int) -> list[tuple[Row, Sequence[str]]]:
    lines: list[tuple[Row, Sequence[str]]] = []
    blank = [""] * width
    for section, members in groupby(cells, key=lambda cell: cell.section):
        depth = int(bool(section))
        lines += [(Row(section), blank)] * depth
        for cell in members:
            lines.append((Row(cell.label, depth), cell.values or blank))
            lines += [(Row(each.heading, depth + 1), each.cells) for each in cell.others]
    return lines


def _name_within(groups: Sequence[Group], at: int, top: int) -> str:
    group = groups[at]
    return group.name if group.parent == groups[top].name else f"{group.parent}: {group.name}"
