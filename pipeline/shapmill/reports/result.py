"""The object that users get back. Each format's libraries load when it is first asked for."""

from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

from shapmill.core.decomposition import Decomposition, with_store
from shapmill.core.errors import InputError, suggest
from shapmill.reports.latex import as_latex
from shapmill.reports.markdown import as_markdown
from shapmill.reports.records import as_dict, as_json
from shapmill.reports.selection import Names, narrowed
from shapmill.reports.tables import tables_of
from shapmill.reports.text import as_plain_text
from shapmill.reports.tidy import as_csv, as_frame
from shapmill.reports.wording import closing

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

FORMATS = ("text", "json", "csv", "markdown", "latex", "html")


class Result:
    """A decomposition, ready to print, export or plot.

    Wherever a method takes `output`, that is an output's name, one cell of an array output such
    as `"gdp[north, 2020]"`, or a list of these. `detail` adds the tables of other measures
    (ceteris paribus, leave one out, the range over orderings) and of interactions.
    """

    def __init__(self, decomposition: Decomposition, output: Names = None) -> None:
        self._whole, self._output = decomposition, output
        self.summary = narrowed(decomposition, output)  # all that needs no further work

    @cached_property
    def decomposition(self) -> Decomposition:
        """With its detail."""
        return narrowed(self._whole.in_detail(), self._output)

    def __reduce__(self) -> tuple[type["Result"], tuple[Decomposition]]:
        return Result, (self.decomposition,)

    @property
    def simulations(self) -> int:
        """How many stored simulations returned."""
        return self.summary.simulations

    @property
    def failed(self) -> int:
        """How many stored simulations did not return."""
        return self.summary.failed

    def __repr__(self) -> str:
        return self.render().removesuffix("\n")

    def _repr_html_(self) -> str:
        from shapmill.reports.webpage import as_fragment

        return as_fragment(self.summary)

    def render(
        self,
        format: str = "text",
        *,
        detail: bool = False,
        output: Names = None,
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        """What `shapmill report --format` prints. JSON, CSV and HTML are always in detail."""
        if format not in FORMATS:
            raise InputError(f"There is no report format {format!r}. {suggest(format, FORMATS)}")
        if format != "latex" and (caption or label):
            raise InputError(f"A caption or label is for the latex format, not for {format}.")
        if format == "html":
            return self.to_html(output=output)
        if format == "latex":
            return self.to_latex(detail=detail, output=output, caption=caption, label=label)
        chosen = self._chosen(output, detail or format in ("json", "csv"))
        if format in ("json", "csv"):
            return as_json(chosen) if format == "json" else as_csv(chosen)
        parts = tables_of(chosen, detail=detail), closing(chosen)
        if format == "markdown":
            return as_markdown(chosen.lead, *parts)
        return as_plain_text(with_store(chosen.lead, chosen.store), *parts)

    def to_dict(self) -> dict[str, Any]:
        """The JSON report as dicts and lists, with None for what is unknown or unbounded."""
        return as_dict(self.decomposition)

    def to_frame(self) -> "pd.DataFrame":
        """The CSV report: one row for each output, cell and group."""
        return as_frame(self.decomposition)

    def to_xarray(self) -> "xr.Dataset":
        """A variable for each output, with dimensions `statistic`, `group` and its own axes."""
        from shapmill.reports.dataset import as_dataset

        return as_dataset(self.decomposition)

    def to_markdown(self, *, detail: bool = False, output: Names = None) -> str:
        """Pipe tables, with their notes."""
        return self.render("markdown", detail=detail, output=output)

    def to_latex(
        self,
        *,
        detail: bool = False,
        output: Names = None,
        bare: bool = False,
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        """Booktabs tables. `bare` gives only the tabulars, for a float of your own.

        `caption` is text. `label` is the first table's, and later ones add -2, -3 and so on.
        """
        chosen = self._chosen(output, detail)
        return as_latex(
            tables_of(chosen, detail=detail),
            closing(chosen),
            bare=bare,
            caption=caption or "",
            label=label or "",
            orders=chosen.orders,
        )

    def to_html(self, *, output: Names = None) -> str:
        """One self-contained page: tables, plots, assumptions, failures and provenance."""
        from shapmill.reports.webpage import as_page

        return as_page(narrowed(self.decomposition, output))

    def plot(
        self,
        path: str | PathLike[str] | None = None,
        *,
        kind: str | None = None,
        output: Names = None,
    ) -> "Figure":
        """A figure with a panel for each output, also saved if `path` is a PNG, PDF or SVG file.

        `kind` is waterfall, bars, bounds, paths, interactions or convergence. By default each
        output gets the kind that suits what is known of it.
        """
        from shapmill.reports.plots.figure import plot

        return plot(self._chosen(output, kind in ("interactions", "convergence")), kind, path)

    def _chosen(self, output: Names, detail: bool) -> Decomposition:
        return narrowed(self.decomposition if detail else self.summary, output)
