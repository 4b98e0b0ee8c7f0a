"""Plain text, in ASCII apart from users' names, for terminals and logs alike."""

import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from shapmill.reports.layout import GAP, Block, Table, aligned, one_line, shared_legend

WIDTH = 100
LEAST_ROOM = 60  # for the numbers, however long the names


def as_plain_text(lead: str, tables: Sequence[Table], closing: Sequence[str]) -> str:
    foot = _wrapped([*shared_legend(tables), *closing])
    sentence, *commands = lead.split("\n")
    head = ["\n".join([*_wrapped([sentence]), *map(one_line, commands)])] * bool(lead)
    return "\n\n".join([*head, *map(_table, tables), "\n".join(foot)]) + "\n"


def _table(table: Table) -> str:
    panels = table.panels(max(LEAST_ROOM, WIDTH - table.heading_width))
    body = "\n\n".join(map(_panel, panels))
    return "\n".join([one_line(table.title), body, *_wrapped(table.notes)])


def _panel(table: Table) -> str:
    widths = [table.heading_width, *(width for block in table.blocks for width in _widths(block))]
    columns = table.columns
    heading = _line([table.row_heading, *(column.heading for column in columns)], widths)
    lines = [
        _line([" " * GAP * row.depth + row.label, *(each.cells[at] for each in columns)], widths)
        for at, row in enumerate(table.rows)
    ]
    rule = "-" * cell_len(heading)
    if table.first_summary is not None:
        lines.insert(table.first_summary, rule)
    lines = [heading, rule, *lines]
    if table.has_labels:
        spans = [table.heading_width, *(block.width for block in table.blocks)]
        lines.insert(0, _line(["", *(block.label for block in table.blocks)], spans))
    return "\n".join(lines)


def _widths(block: Block) -> list[int]:
    """The columns' widths, the first stretched where the block's label is the wider."""
    first, *rest = (column.width for column in block.columns)
    return [max(first, block.width - sum(rest) - GAP * len(rest)), *rest]


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    return (" " * GAP).join(aligned(cells, widths)).rstrip()


def _wrapped(notes: Iterable[str]) -> list[str]:
    wrapper = textwrap.TextWrapper(
        WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return [wrapper.fill(one_line(note)) for note in notes]
