"""LaTeX tables that need only booktabs, and that fit the page of a plain article."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from shapmill.core.errors import InputError
from shapmill.reports.digits import MISSING, OPEN
from shapmill.reports.latex_names import escape
from shapmill.reports.latex_widths import POINTS, QUAD, TEXT_WIDTH, heading_lines, text_width
from shapmill.reports.layout import Block, Row, Table, shared_legend

WIDTH = 78  # characters across the text of an article, in \small
WIDEST_HEADING = 16 * QUAD  # longer names are broken over lines
LINES_A_PAGE = 44
SPARE_LINES = 4  # for notes under a full page
LINES_AROUND_PANEL = 4
FLOATS_AT_ONCE = 12  # LaTeX gives up when too many wait for a page

Piece = tuple[Table, range]  # one tabular: a panel, and some of its rows


def as_latex(
    tables: Sequence[Table],
    closing: Sequence[str],
    *,
    bare: bool = False,
    caption: str = "",
    label: str = "",
    orders: str = "",
) -> str:
    """A float for each table, with the study's notes under the last; or, if bare, only tabulars."""
    if bare and (caption or label):
        raise InputError("Bare tabulars have no caption or label. Put those in your own float.")
    if not re.fullmatch(r"[A-Za-z0-9:./_-]*", label):
        raise InputError(f"The label {label!r} may hold only letters, digits and : . / _ -")
    if not tables:
        return "\n\n".join(map(escape, closing)) + "\n"
    if bare:
        # With no caption, a comment is all that can tell the tables apart.
        remark = f"% {escape(orders)}\n" * bool(orders)
        parts = [f"% {escape(t.title)}\n{remark}{_tabulars(list(_pieces(t)))}" for t in tables]
    else:
        last = replace(tables[-1], notes=[*tables[-1].notes, *closing])
        others = (replace(t, notes=[*t.notes, *filter(None, [orders])]) for t in tables[:-1])
        parts = []
        for number, table in enumerate((*others, last), start=1):
            key = f"{label}-{number}" if label and number > 1 else label
            parts += _floats(table, _caption(table, caption, len(tables) > 1), key)
        for at in range(FLOATS_AT_ONCE, len(parts), FLOATS_AT_ONCE):
            parts[at] = "\\clearpage\n" + parts[at]
    return "% Needs \\usepackage{booktabs}.\n" + "\n\n".join(parts) + "\n"


def _pieces(table: Table) -> Iterator[Piece]:
    headings = max(min(text_width(r.label), WIDEST_HEADING) + QUAD * r.depth for r in table.rows)
    room = TEXT_WIDTH - max(headings, text_width(table.row_heading))
    for panel in table.panels(room, POINTS):
        start, lines = 0, 0
        for at, row in enumerate(panel.rows):
            if lines >= LINES_A_PAGE - _frame(panel) and not row.summary:
                yield panel, range(start, at)
                start, lines = at, 0
            lines += _height(row.label)
        yield panel, range(start, len(panel.rows))


def _height(label: str) -> int:
    return 1 + int(text_width(label) // WIDEST_HEADING)


def _frame(panel: Table) -> int:
    """The lines that a panel takes besides its rows."""
    labels = (_height(block.label) for block in panel.blocks if block.label)
    stack = max(len(heading_lines(column.heading)) for column in panel.columns)
    return LINES_AROUND_PANEL + max(labels, default=0) + stack - 1


def _pages(table: Table, notes: Sequence[str]) -> list[list[Piece]]:
    """A float cannot break across pages, so a long table goes on in another, as may its notes."""
    pages: list[list[Piece]] = [[]]
    used = 0
    for panel, rows in _pieces(table):
        lines = _frame(panel) + sum(_height(panel.rows[at].label) for at in rows)
        if used and used + lines > LINES_A_PAGE:
            pages.append([])
            used = 0
        pages[-1].append((panel, rows))
        used += lines
    if used + sum(1 + len(note) // WIDTH for note in notes) > LINES_A_PAGE + SPARE_LINES:
        pages.append([])
    return pages


def _caption(table: Table, chosen: str, is_one_of_several: bool) -> str:
    """Whatever the user chooses, it still says so if the numbers are not exact."""
    subject = table.title.removesuffix(f" ({table.standing})")
    if chosen:
        subject = f"{chosen}: {subject}" if is_one_of_several else chosen
    return subject if table.standing in ("", "exact") else f"{subject} ({table.standing})"


def _floats(table: Table, caption: str, label: str) -> Iterator[str]:
    notes = [*shared_legend([table]), *table.notes]
    pages = _pages(table, notes)
    for page in pages:
        heading = escape(caption) + ("" if page is pages[0] else ", continued")
        lines = [r"\begin{table}[htbp]", r"\centering\small"]
        lines += [r"\addtocounter{table}{-1}" * (page is not pages[0]), rf"\caption{{{heading}}}"]
        if label and page is pages[0]:
            lines.append(rf"\label{{{label}}}")
        lines += [r"\smallskip", _tabulars(page)]
        if page is pages[-1] and notes:
            lines.append(r"\par\smallskip{\footnotesize")
            lines += [*(escape(note) + r"\par" for note in notes), "}"]
        yield "\n".join([*filter(None, lines), r"\end{table}"])


def _tabulars(pieces: Sequence[Piece]) -> str:
    return "\n\\par\\medskip\n".join("\n".join(_tabular(*piece)) for piece in pieces)


def _tabular(table: Table, rows: range) -> Iterator[str]:
    columns = table.columns
    yield rf"\begin{{tabular}}{{@{{}}l{'r' * len(columns)}@{{}}}}"
    yield r"\toprule"
    if table.has_labels:
        yield from _block_labels(table.blocks)
    yield _line([escape(table.row_heading), *(_stacked(column.heading) for column in columns)])
    for at in rows:
        if at in (rows.start, table.first_summary):
            yield r"\midrule"
        yield _line([_heading(table.rows[at]), *(_number(each.cells[at]) for each in columns)])
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _block_labels(blocks: Sequence[Block]) -> Iterator[str]:
    labels, rules, first = [""], [], 2
    for block in blocks:
        count = len(block.columns)
        fits = text_width(block.label) <= POINTS.block(replace(block, label=""))
        label = escape(block.label) if fits else _wrapped(block.label, r"\centering")
        labels.append(rf"\multicolumn{{{count}}}{{c}}{{{label}}}")
        if label:
            rules.append(rf"\cmidrule(l){{{first}-{first + count - 1}}}")
        first += count
    yield _line(labels)
    yield " ".join(rules)


def _heading(row: Row) -> str:
    return r"\quad " * row.depth + _wrapped(row.label, r"\raggedright")


def _stacked(heading: str) -> str:
    lines = list(map(escape, heading_lines(heading)))
    stack = r"\tabularnewline{}".join(lines)
    return rf"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{stack}\end{{tabular}}" if lines[1:] else stack


def _wrapped(label: str, alignment: str) -> str:
    if text_width(label) < WIDEST_HEADING:
        return escape(label)
    return rf"\parbox[t]{{{WIDEST_HEADING / QUAD:g}em}}{{{alignment} {escape(label)}\strut}}"


def _number(cell: str) -> str:
    """In maths, for true minus signs and powers of ten."""
    if cell in ("", MISSING, OPEN):
        return cell
    maths = re.sub(r"(?<=\d)e(-?\d+)", r"{\\times}10^{\1}", cell).replace("%", r"\%")
    return "$" + re.sub(f"{MISSING}|{OPEN}", r"\\mbox{\g<0>}", maths) + "$"


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
