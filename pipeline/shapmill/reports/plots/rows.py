"""Plots with a row for each group: the waterfall, bars with intervals, and bounds.

Each draws on the axes that it is given, and returns the sentences of a caption.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes

from shapmill.core.arrays import Floats
from shapmill.reports.digits import typeset
from shapmill.reports.plots.panels import Panel
from shapmill.reports.plots.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    SKY,
    SMALL,
    largest,
    leading_groups,
    short_name,
)
from shapmill.reports.selection import depths, has_numbers, is_estimate, top_rows
from shapmill.reports.tables import digits_of

MOST_ROWS = 50
THICKNESS = 0.66
WHISKERS = "Whiskers: 95% intervals."


def waterfall(axes: Axes, panel: Panel) -> list[str]:
    """Bars laid end to end from the baseline. A nest's members run along their parent's bar."""
    cell = panel.shown
    rows, rest = list(range(len(panel.groups))), list[int]()
    if len(rows) > MOST_ROWS:
        rows, rest = leading_groups(top_rows(panel.groups), cell.value, MOST_ROWS)
    starts = _starts(panel, rows)
    ends = starts + cell.value[rows]
    _bars(axes, panel, rows, starts)
    _whiskers(axes, panel, rows, starts)

    top = [at for at, row in enumerate(rows) if panel.groups[row].parent is None]
    steps = [(float(starts[at]), float(ends[at]), at) for at in top]
    extra = [(f"{len(rest)} others", ends[top[-1]], cell.value[rest].sum())] * bool(rest)
    extra.append((panel.terms.total, 0.0, cell.total))
    for at, (_, start, size) in enumerate(extra, len(rows)):
        axes.barh(at, size, THICKNESS, left=start, color=GREY)
        steps.append((start, start + size, at))
    for (_, end, at), (_, _, below) in pairwise(steps):
        axes.plot([end, end], [at, below], color=GREY, linewidth=0.6, zorder=0.9)

    digits = digits_of(cell)
    total_digits = digits.for_total(float(cell.total))
    figures = [*map(digits.number, [*cell.value[rows], *(size for _, _, size in extra[:-1])])]
    _label_rows(axes, panel, rows, [name for name, _, _ in extra])
    axes.set_xlabel(f"{panel.terms.axis}\n{_levels(panel)}".strip())
    _figures(axes, list(map(typeset, [*figures, total_digits.number(float(cell.total))])))
    return [WHISKERS * has_numbers(cell.interval)]


def bars(axes: Axes, panel: Panel) -> list[str]:
    cell = panel.shown
    rows, cut = _rows(panel, np.abs(cell.value))
    _bars(axes, panel, rows, np.zeros(len(rows)))
    _whiskers(axes, panel, rows, np.zeros(len(rows)))
    _label_rows(axes, panel, rows)
    _figures(axes, list(map(digits_of(cell).number, cell.value[rows])))
    return [WHISKERS * has_numbers(cell.interval), cut]


def bounds(axes: Axes, panel: Panel) -> list[str]:
    """Figure 1 of Kwon, Lee and Pouliot (2024), with any estimates beside the bounds."""
    cell = panel.shown
    every = np.asarray(cell.bounds)
    rows, cut = _rows(panel, np.where(np.isfinite(every), np.abs(every), 0).max(axis=1))
    ends, at = every[rows], np.arange(len(rows))
    caption = ["Bands: bounds, not confidence intervals."]
    both = cell.min_norm is not None and has_numbers(cell.min_norm) and has_numbers(cell.value)
    if cell.min_norm is not None and has_numbers(cell.min_norm):
        axes.plot(cell.min_norm[rows], at - 0.16 * both, "s", color=INK, markersize=4.5, zorder=4)
        caption.append("Squares: minimum norm solution.")
    if has_numbers(cell.value):
        _whiskers(axes, panel, rows, np.zeros(len(rows)), shift=0.16 * both)
        style = {"color": INK, "markerfacecolor": "white", "markersize": 4.5, "zorder": 5}
        axes.plot(cell.value[rows], at + 0.16 * both, "o", **style)  # type: ignore[arg-type]
        caption.append("Circles: estimates." if is_estimate(cell) else "Circles: values.")
        caption.append(WHISKERS * has_numbers(cell.interval))
    _label_rows(axes, panel, rows)
    _bands(axes, ends)
    return [*caption, "Arrows: no bound." * bool(np.isinf(ends).any()), cut]


def _bands(axes: Axes, ends: Floats) -> None:
    """An open side runs to an arrow at the edge of the axes."""
    closed = np.append(ends[np.isfinite(ends)], 0.0)
    axes.update_datalim(np.column_stack([closed, np.zeros(len(closed))]))
    axes.margins(x=0.15 if np.isinf(ends).any() else 0.05)
    left, right = axes.set_xlim(axes.get_xlim())
    inset = 0.025 * (right - left)
    drawn, at = np.clip(ends, left + inset, right - inset), np.arange(len(ends))
    axes.barh(at, drawn[:, 1] - drawn[:, 0], THICKNESS, left=drawn[:, 0], color=SKY, alpha=0.55)
    for side, arrow in enumerate("<>"):
        is_open = np.isinf(ends[:, side])
        axes.plot(drawn[is_open, side], at[is_open], arrow, color=BLUE)
        caps = at[~is_open] - THICKNESS / 2, at[~is_open] + THICKNESS / 2
        axes.vlines(drawn[~is_open, side], *caps, color=BLUE, linewidth=1.5, zorder=3)


def _rows(panel: Panel, sizes: Floats) -> tuple[list[int], str]:
    """The rows to draw, and a sentence if they are not all."""
    if len(panel.groups) <= MOST_ROWS:
        return list(range(len(panel.groups))), ""
    top = top_rows(panel.groups)
    rows = [top[at] for at in largest(sizes[top], MOST_ROWS)]
    return rows, f"The {len(rows)} largest of {len(top)} groups." * (len(rows) < len(top))


def _starts(panel: Panel, rows: Sequence[int]) -> Floats:
    reached: dict[str | None, float] = {None: 0.0}
    starts = []
    for row in rows:
        group = panel.groups[row]
        starts.append(reached[group.parent])
        reached[group.name] = starts[-1]
        reached[group.parent] += panel.shown.value[row]
    return np.array(starts)


def _bars(axes: Axes, panel: Panel, rows: list[int], starts: Floats) -> None:
    values = panel.shown.value[rows]
    nested = np.array([panel.groups[row].parent is not None for row in rows])
    # A black whisker shows on the lighter blue.
    rising = SKY if has_numbers(panel.shown.interval) else BLUE
    colours = [ORANGE if value < 0 else rising for value in values]
    thickness = np.where(nested, THICKNESS / 2, THICKNESS)
    hatches = ["////" if value < 0 else "" for value in values]
    axes.barh(np.arange(len(rows)), values, thickness, left=starts, color=colours, hatch=hatches)


def _whiskers(axes: Axes, panel: Panel, rows: list[int], starts: Floats, shift: float = 0) -> None:
    if panel.shown.interval is not None:
        ends = panel.shown.interval[rows] + starts[:, None]
        at = np.arange(len(rows)) + shift
        axes.hlines(at, ends[:, 0], ends[:, 1], color=INK, linewidth=1, zorder=4)
        axes.plot(ends, np.column_stack([at, at]), "|", color=INK, markersize=5, zorder=4)


def _label_rows(axes: Axes, panel: Panel, rows: list[int], extra: Sequence[str] = ()) -> None:
    depth = depths(panel.groups)
    names = ["\N{EM SPACE}" * depth[row] + short_name(panel.groups[row].name) for row in rows]
    names += extra
    axes.set_yticks(range(len(names)), names)
    if any(depth):
        _flush_left(axes)
    axes.use_sticky_edges = False
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_xlabel(panel.terms.axis)
    axes.locator_params(axis="x", nbins=5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def _flush_left(axes: Axes) -> None:
    """Row labels aligned on their left, so that indents show."""
    widest = max(label.get_window_extent().width for label in axes.get_yticklabels())
    axes.tick_params(axis="y", pad=widest * 72 / axes.figure.dpi + 4)
    for label in axes.get_yticklabels():
        label.set_horizontalalignment("left")


def _figures(axes: Axes, figures: Sequence[str]) -> None:
    """The numbers as a column in the right margin, where they can cover nothing."""
    width = max(map(len, figures))
    for at, figure in enumerate(figures):
        axes.annotate(
            figure,
            (1, at),
            (6 + 0.62 * SMALL * width, 0),
            xycoords=("axes fraction", "data"),
            textcoords="offset points",
            fontsize=SMALL,
            ha="right",
            va="center",
        )


def _levels(panel: Panel) -> str:
    cell = panel.shown
    levels = [float(cell.baseline), float(cell.counterfactual)]
    digits = digits_of(cell).for_total(float(cell.total)).for_levels(levels)
    return (
        typeset("from {} to {}".format(*map(digits.number, levels))) if panel.terms.levels else ""
    )
