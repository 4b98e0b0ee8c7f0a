"""Panels laid out in a figure and saved, with none of pyplot's global state."""

import io
import math
import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import IO

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shapmill.core.decomposition import Decomposition
from shapmill.core.errors import InputError
from shapmill.reports.plots import diagnostics, paths, rows
from shapmill.reports.plots.panels import Panel, panels_of
from shapmill.reports.plots.style import GREY, LONGEST_NAME, SMALL, STYLE, wrapped
from shapmill.reports.selection import has_numbers, is_comparison, is_estimate, top_rows

DRAW = {
    "waterfall": rows.waterfall,
    "bars": rows.bars,
    "bounds": rows.bounds,
    "paths": paths.paths,
    "interactions": diagnostics.interactions,
    "convergence": diagnostics.convergence,
}
ROW_KINDS = ("waterfall", "bars", "bounds")
# Without dates, the same result gives the same file.
METADATA = {"png": None, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
MOST_PANELS = 12
WIDTH = 6.5  # inches: the text of a page, so that type prints at its own size
TALLEST = 14.0  # inches, past which a figure grows sideways
MARGIN = 0.75  # inches for a panel's title and axis
DOTS_PER_INCH = 200
TITLE_WIDTHS = {1: 48, 2: 22}  # characters, by the number of panels abreast
CAPTION_WIDTH = 105


class Chart(Figure):
    """A Figure that a notebook shows although pyplot has never been imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def plot(
    decomposition: Decomposition, kind: str | None, path: str | PathLike[str] | None
) -> Figure:
    if path is None:
        return draw(decomposition, kind)
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in METADATA:
        raise InputError(f"Cannot save a plot as '{path}': end its name in .png, .pdf or .svg.")
    figure = draw(decomposition, kind)
    try:
        _save(figure, Path(path), suffix)
    except OSError as error:
        raise InputError(
            f"Cannot save the plot as '{path}': {error.strerror or error}."
            " Give a file in a folder that exists and that you can write to."
        ) from error
    return figure


def as_svg(figure: Figure) -> bytes:
    """The figure for a web page. Its text is left to the browser, which has every script."""
    image = io.BytesIO()
    with warnings.catch_warnings(), rc_context({"svg.fonttype": "none"}):
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        _save(figure, image, "svg")
    return image.getvalue()


def draw(decomposition: Decomposition, kind: str | None, most: int = MOST_PANELS) -> Figure:
    panels, left_out = panels_of(decomposition, kind, most)
    abreast = _columns(panels)
    pages = _pages_across(panels, abreast)
    across = abreast * pages
    heights = [max(map(_height, panels[at : at + across])) for at in range(0, len(panels), across)]
    with rc_context(STYLE):
        figure = Chart(
            (WIDTH * pages, sum(heights) + MARGIN * len(heights) + 0.45), layout="constrained"
        )
        grid = figure.add_gridspec(len(heights), across, height_ratios=heights)
        captions = [
            _draw_panel(figure.add_subplot(grid[divmod(at, across)]), panel, TITLE_WIDTHS[abreast])
            for at, panel in enumerate(panels)
        ]
        _share_scale(figure, decomposition, panels)
        sentences = dict.fromkeys(
            sentence
            for caption in [*captions, left_out, [decomposition.orders, _failures(decomposition)]]
            for sentence in caption
        )
        if text := " ".join(filter(None, sentences)):
            figure.supxlabel(
                wrapped(text, CAPTION_WIDTH * pages), x=0.01, ha="left", size=SMALL, color=GREY
            )
    return figure


def _failures(decomposition: Decomposition) -> str:
    where = decomposition.lead.partition(" gave a result. ")[0]
    return f"{where} gave a result, so estimates extrapolate there." * bool(where)


def _draw_panel(axes: Axes, panel: Panel, title_width: int) -> list[str]:
    shown = panel.shown
    caveat = " (infeasible)" if shown.status == "infeasible" else ""
    if not caveat and is_estimate(shown) and has_numbers(shown.value):
        caveat = " (estimated)"
    axes.set_title(wrapped(shown.output.name + caveat, title_width))
    needed = {"bounds": shown.bounds, "interactions": shown.interactions}.get(
        panel.kind, shown.value
    )
    if has_numbers(needed):
        return DRAW[panel.kind](axes, panel)
    axes.text(0.5, 0.5, "Nothing is known here", ha="center", color=GREY, transform=axes.transAxes)
    axes.set_axis_off()
    return []


def _share_scale(figure: Figure, decomposition: Decomposition, panels: Sequence[Panel]) -> None:
    """Comparisons of one number are there to be compared, so their bars have one scale."""
    first, *others = (attribution.output for attribution in decomposition.attributions)
    compared = not others and is_comparison(first) and len(first.axes) == 1
    if compared and panels[0].kind in ("waterfall", "bars"):
        limits = [limit for axes in figure.axes if axes.axison for limit in axes.get_xlim()]
        for axes in figure.axes:
            axes.set_xlim(min(limits), max(limits))


def _columns(panels: Sequence[Panel]) -> int:
    """Two abreast where there are many, and their names leave room."""
    longest = max(len(group.name) for group in panels[0].groups)
    narrow = all(panel.kind in ROW_KINDS for panel in panels) and longest <= LONGEST_NAME // 2
    return 2 if narrow and len(panels) > 3 else 1


def _pages_across(panels: Sequence[Panel], abreast: int) -> int:
    """How many page widths keep a figure about square, if one would make it a strip."""
    height = sum(_height(panel) + MARGIN for panel in panels) / abreast
    return (
        1
        if height <= TALLEST
        else min(math.ceil(math.sqrt(height / WIDTH)), len(panels) // abreast)
    )


def _height(panel: Panel) -> float:
    """Inches for the axes alone."""
    if panel.kind in ROW_KINDS:
        count = min(len(panel.groups), rows.MOST_ROWS) + (panel.kind == "waterfall")
        return 0.165 * count + 0.5
    if panel.kind == "interactions":
        count = min(len(top_rows(panel.groups)), diagnostics.MOST_INTERACTING)
        return 0.3 + 0.75 * math.sqrt(count)
    return 2.5


def _save(figure: Figure, target: Path | IO[bytes], suffix: str) -> None:
    with rc_context(STYLE):
        figure.savefig(target, format=suffix, dpi=DOTS_PER_INCH, metadata=METADATA[suffix])
