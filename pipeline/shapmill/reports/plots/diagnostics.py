"""Plots of pairwise interactions, and of estimates converging."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import NullLocator

from shapmill.core.decomposition import leaf_rows
from shapmill.reports.digits import typeset
from shapmill.reports.plots.panels import Panel
from shapmill.reports.plots.style import (
    BLUE,
    INK,
    PALE,
    PALETTE,
    SMALL,
    VERMILION,
    YELLOW,
    largest,
    leading_groups,
    short_name,
    side_legend,
)
from shapmill.reports.selection import top_rows
from shapmill.reports.tables import digits_of

MOST_INTERACTING = 40
MOST_WRITTEN = 8  # groups, for each pair's number to fit in its square
SIGNED = LinearSegmentedColormap.from_list("signed", [VERMILION, "#F7F7F7", BLUE])
LINE_COLOURS = tuple(colour for colour in PALETTE if colour != YELLOW)  # too pale for a line
MARKERS = "os^Dvx"


def interactions(axes: Axes, panel: Panel) -> list[str]:
    """The lower triangle of the matrix. Signs are written too, for print in grey."""
    every = np.asarray(panel.shown.interactions)
    kept = largest(np.nan_to_num(np.abs(every)).max(axis=1), MOST_INTERACTING)
    rows = top_rows(panel.groups)
    names = [short_name(panel.groups[rows[at]].name) for at in kept]
    pairs = every[np.ix_(kept, kept)][1:, :-1]
    pairs = np.where(np.tri(len(pairs), dtype=bool), pairs, np.nan)
    is_unsure = np.zeros(pairs.shape, dtype=bool)
    if (ends := panel.shown.interaction_intervals) is not None:
        low, high = np.moveaxis(ends[np.ix_(kept, kept)][1:, :-1], 2, 0)
        is_unsure = (low < 0) & (high > 0) & np.isfinite(pairs)
    pairs = np.where(is_unsure, np.nan, pairs)
    # The scale never closes in on rounding noise, which an additive model would show as effects.
    digits = digits_of(panel.shown)
    reach = max(float(np.nan_to_num(np.abs(pairs)).max()), 10.0**digits.place)
    edges = np.arange(len(names)) - 0.5
    mesh = axes.pcolormesh(
        edges, edges, pairs, cmap=SIGNED, vmin=-reach, vmax=reach, ec="white", lw=0.5
    )
    axes.plot(*np.nonzero(is_unsure)[::-1], ".", color=PALE, markersize=3)
    axes.figure.colorbar(mesh, ax=axes, label="Interaction", shrink=0.8, aspect=25)

    if len(names) <= MOST_WRITTEN:
        for row, column in np.argwhere(np.isfinite(pairs)):
            value = pairs[row, column]
            colour = "white" if abs(value) > 0.7 * reach else INK
            axes.text(
                column,
                row,
                typeset(digits.number(value)),
                ha="center",
                va="center",
                c=colour,
                size=SMALL,
            )
        caption = ""
    else:
        down, across = np.nonzero(pairs < -0.02 * reach)
        axes.hlines(down, across - 0.25, across + 0.25, color=INK, linewidth=0.8)
        caption = "Dashes: negative." * bool(len(down))
    size = SMALL if len(names) <= MOST_INTERACTING // 2 else SMALL - 1
    axes.set_yticks(range(len(pairs)), names[1:], size=size)
    slant = 40 if len(names) <= MOST_INTERACTING // 2 else 90
    axes.set_xticks(
        range(len(pairs)),
        names[:-1],
        size=size,
        rotation=slant,
        ha="right",
        va="center",
        rotation_mode="anchor",
    )
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    cut = f"The {len(kept)} of {len(rows)} groups that interact most." * (len(kept) < len(rows))
    return [caption, "Dots: the 95% interval holds 0." * bool(is_unsure.any()), cut]


def convergence(axes: Axes, panel: Panel) -> list[str]:
    """The largest groups' estimates in their 95% bands, and the rest as grey lines."""
    path = panel.shown.convergence
    assert path is not None  # a panel of this kind is made only where there is one
    rows, rest = leading_groups(leaf_rows(panel.groups), path.value[-1], len(LINE_COLOURS))
    keys: list[Artist] = []
    for row, colour, marker in zip(rows, LINE_COLOURS, MARKERS, strict=False):
        value, error = path.value[:, row], path.half_width[:, row]
        axes.fill_between(path.simulations, value - error, value + error, fc=colour, alpha=0.2)
        keys += axes.plot(path.simulations, value, color=colour, marker=marker, markersize=4)
    names = [panel.groups[row].name for row in rows]
    if rest:
        keys += axes.plot(path.simulations, path.value[:, rest], c=PALE, lw=0.8, zorder=0.9)[:1]
        names.append(f"{len(rest)} others" if len(rest) > 1 else panel.groups[rest[0]].name)
    side_legend(axes, keys, names)
    axes.set(xscale="log", xlabel="Simulations", ylabel=panel.terms.axis)
    first, last = path.simulations[[0, -1]].clip(1)
    ticks = np.unique(np.geomspace(first, last, 5).round())
    axes.set_xticks(ticks, [f"{tick:,.0f}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(axis="y")
    return ["Bands: 95% intervals."]
