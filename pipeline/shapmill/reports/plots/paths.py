"""Signed stacks along an array output's axis: gains above zero, losses below, the total a line."""

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from shapmill.core.arrays import Floats
from shapmill.core.outputs import Axis
from shapmill.reports.plots.panels import Panel
from shapmill.reports.plots.style import (
    INK,
    PALE,
    PALETTE,
    leading_groups,
    short_name,
    side_legend,
)
from shapmill.reports.selection import is_estimate, top_rows

HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "----", "||||")
MOST_BARS = 60  # a longer path is drawn as areas
MOST_POINTS = 1000  # about the pixels across a panel
MOST_TICKS = 16


def paths(axes: Axes, panel: Panel) -> list[str]:
    path, axis = panel.shown, panel.shown.output.axes[0]
    rows, rest = leading_groups(top_rows(panel.groups), path.value, len(PALETTE))
    names = [panel.groups[row].name for row in rows]
    layers = path.value[rows]
    fills = list(zip(PALETTE, HATCHES, strict=True))[: len(rows)]
    if rest:
        names.append(f"{len(rest)} others" if len(rest) > 1 else panel.groups[rest[0]].name)
        layers = np.vstack([layers, path.value[rest].sum(axis=0)])
        fills.append((PALE, ""))

    run = math.ceil(len(axis.labels) / MOST_POINTS)
    positions = _positions(axes, axis)
    positions, layers, total = (_averaged(each, run) for each in (positions, layers, path.total))
    _stack(axes, positions, layers, fills)
    line = _total(axes, positions, total, joined=not isinstance(axis.labels[0], str))
    axes.axhline(0, color=INK, linewidth=0.8)
    axes.set(xlabel=short_name(axis.name), ylabel=panel.terms.axis)
    axes.grid(axis="y")
    keys: list[Artist] = [Patch(facecolor=colour, hatch=hatch) for colour, hatch in fills]
    side_legend(axes, [*keys, line], [*names, panel.terms.total])
    return [
        "The estimates' error is not drawn." * is_estimate(path),
        f"Each point of a path is the mean of {run} cells." * (run > 1),
    ]


def _total(axes: Axes, positions: Floats, total: Floats, *, joined: bool) -> Artist:
    """Outlined in white, to show on any fill. Bars of categories get dots with no line."""
    has_bars = len(positions) <= MOST_BARS
    marks = "o" * has_bars + "-" * (joined or not has_bars)
    outline = [withStroke(linewidth=2.8, foreground="white")]
    return axes.plot(positions, total, marks, c=INK, markersize=3, path_effects=outline)[0]


def _positions(axes: Axes, axis: Axis) -> Floats:
    """Rising numbers stand at their own values. Other labels stand in order, as ticks."""
    if not any(isinstance(label, str) for label in axis.labels):
        numbers = np.array(axis.labels, dtype=float)
        steps = np.diff(numbers)
        if np.isfinite(numbers).all() and (steps > 0).all() and _suit_their_marks(steps):
            whole = bool((numbers % 1 == 0).all())
            axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=whole))
            return numbers
    ticks = range(0, len(axis.labels), math.ceil(len(axis.labels) / MOST_TICKS))
    names = [short_name(str(axis.labels[at])) for at in ticks]
    axes.set_xticks(ticks, names)
    if len(names) * max(map(len, names)) > 45:
        axes.set_xticks(ticks, names, rotation=40, ha="right", rotation_mode="anchor")
    return np.arange(len(axis.labels), dtype=float)


def _suit_their_marks(steps: Floats) -> bool:
    """Areas suit any spacing, but bars at 1, 10, 100, 1000 would be too thin to see."""
    return len(steps) >= MOST_BARS or (
        len(steps) > 0 and steps.sum() <= 2 * MOST_BARS * steps.min()
    )


def _averaged(values: Floats, run: int) -> Floats:
    """Means of runs along the last axis. Unlike a subsample, they skip no cell."""
    starts = np.arange(0, values.shape[-1], run)
    return np.add.reduceat(values, starts, axis=-1) / np.diff(starts, append=values.shape[-1])


def _stack(axes: Axes, positions: Floats, layers: Floats, fills: list[tuple[str, str]]) -> None:
    """A cell in which any layer is undefined is left empty, not drawn as a shorter stack."""
    layers = np.where(np.isnan(layers).any(axis=0), np.nan, layers)
    axes.use_sticky_edges = False
    gains, losses = np.maximum(layers, 0), np.minimum(layers, 0)
    above, below = gains.cumsum(axis=0), losses.cumsum(axis=0)
    width = 0.8 * (np.diff(positions).min() if len(positions) > 1 else 1)
    for at, (colour, hatch) in enumerate(fills):
        if len(positions) <= MOST_BARS:
            base = np.where(layers[at] < 0, below[at], above[at]) - layers[at]
            axes.bar(positions, layers[at], width, bottom=base, facecolor=colour, hatch=hatch)
            continue
        for edge, size in ((above[at], gains[at]), (below[at], losses[at])):
            axes.fill_between(positions, edge - size, edge, facecolor=colour, hatch=hatch, lw=0)
