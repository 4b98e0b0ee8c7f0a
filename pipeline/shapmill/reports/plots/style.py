"""The look that all plots share."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from shapmill.core.arrays import Floats
from shapmill.reports.layout import one_line

# Okabe and Ito's palette, which colour-blind readers can tell apart, ordered so that neighbours
# differ in lightness too. Colour is never the only cue: there are hatches, dashes or labels.
BLUE, ORANGE, SKY, YELLOW, VERMILION = "#0072B2", "#E69F00", "#56B4E9", "#F0E442", "#D55E00"
PALETTE = (BLUE, ORANGE, YELLOW, "#009E73", SKY, VERMILION, "#CC79A7")
INK, GREY, PALE = "#1A1A1A", "#767676", "#D9D9D9"
SMALL = 8
LONGEST_NAME = 40

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-3, 6),
    "axes.formatter.useoffset": False,
    "grid.color": "#EBEBEB",
    "hatch.linewidth": 0.5,
    "legend.fontsize": SMALL,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "svg.hashsalt": "shapmill",  # or ids are random, and no two files are the same
    "text.parse_math": True,  # or the backslashes that `literal` adds would show
    "text.usetex": False,
}


def literal(text: str) -> str:
    """Users' text, in which dollar signs do not start mathtext."""
    return text.replace("$", r"\$")


def short_name(name: str) -> str:
    """A name that leaves room for the plot. It keeps its end, where similar names differ."""
    name, half = one_line(name), LONGEST_NAME // 2
    return literal(name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}")


def wrapped(text: str, width: int) -> str:
    return literal(textwrap.fill(one_line(text), width))


def largest(sizes: Floats, most: int) -> list[int]:
    """Positions of the `most` largest sizes, in their own order."""
    return sorted(np.argsort(-np.nan_to_num(sizes), kind="stable")[:most].tolist())


def leading_groups(rows: list[int], values: Floats, most: int) -> tuple[list[int], list[int]]:
    """The rows with the largest `values`, and the rest."""
    sizes = np.nansum(np.abs(values[rows]).reshape(len(rows), -1), axis=1)
    kept = [rows[at] for at in largest(sizes, most)]
    return kept, [row for row in rows if row not in kept]


def side_legend(axes: Axes, handles: Sequence[Artist], names: Sequence[str]) -> None:
    legend = axes.legend(handles, [" "] * len(names), loc="upper left", bbox_to_anchor=(1.01, 1))
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(short_name(name))  # set late, as matplotlib may drop names that start with _
