"""Pipe tables, as GitHub, Jupyter, Quarto and pandoc read them."""

import re
from collections.abc import Sequence

from rich.cells import cell_len

from shapmill.reports.layout import Table, aligned, one_line, shared_legend

ROOM = 100
_MARKUP = re.compile(
    r"""[\\`*\[\]<>|&~$^@{}]
      | (?<![^\W_])_ | _(?![^\W_])  # an underscore inside a word is no emphasis
      | ^[-+#=]""",
    re.VERBOSE,
)


def as_markdown(lead: str, tables: Sequence[Table], closing: Sequence[str]) -> str:
    sentence, *commands = lead.split("\n")
    parts = [escape(sentence), *(f"    {one_line(each).strip()}" for each in commands)] * bool(lead)
    for table in tables:
        parts.append(f"**{escape(table.title)}**")
        parts += map(_panel, table.panels(ROOM))
        parts += map(escape, table.notes)
    return "\n\n".join([*parts, *map(escape, [*shared_legend(tables), *closing])]) + "\n"


def escape(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", one_line(text).strip())
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", escaped)  # or it would start a list


def _panel(table: Table) -> str:
    # A pipe table has one heading row, so each heading carries its block's label.
    headings = [
        escape(f"{block.label}: {column.heading}" if block.label else column.heading)
        for block in table.blocks
        for column in block.columns
    ]
    columns = table.columns
    grid = [[escape(table.row_heading), *headings]]
    for at, row in enumerate(table.rows):
        label = f"*{row.label}*" if row.summary else "&emsp;" * row.depth + escape(row.label)
        grid.append([label, *(column.cells[at] for column in columns)])
    widths = [max(3, *map(cell_len, cells)) for cells in zip(*grid, strict=True)]
    grid.insert(1, [":".ljust(widths[0], "-"), *(":".rjust(width, "-") for width in widths[1:])])
    return "\n".join(f"| {' | '.join(aligned(cells, widths))} |" for cells in grid)
