"""HTML: tables for a notebook, and a whole report in one file with no scripts and no links."""

import base64
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from shapmill.core.decomposition import Attribution, Decomposition
from shapmill.reports import wording
from shapmill.reports.plots.panels import default_kind, kinds_of
from shapmill.reports.tables import tables_of

ROOM = 96  # characters across a table
MOST_PLOTS = 16  # each takes a fraction of a second
MOST_PANELS = 4


@dataclass(frozen=True)
class Picture:
    description: str
    svg_base64: str


def as_fragment(decomposition: Decomposition) -> str:
    tables = tables_of(decomposition)
    closing = wording.closing(decomposition)
    return _render("fragment.html", lead=decomposition.lead, tables=tables, closing=closing)


def as_page(decomposition: Decomposition) -> str:
    attributions = decomposition.attributions
    # Every output's main plot comes before any output's second.
    kinds = [_plot_kinds(decomposition, attribution) for attribution in attributions]
    wanted = sorted((rank, at) for at, own in enumerate(kinds) for rank in range(len(own)))
    sections = []
    for at, attribution in enumerate(attributions):
        alone = replace(decomposition, attributions=(attribution,))
        drawn = [kinds[at][rank] for rank, owner in wanted[:MOST_PLOTS] if owner == at]
        pictures = [_picture(alone, kind) for kind in drawn]
        sections.append((attribution.output.name, tables_of(alone, detail=True), pictures))
    return _render(
        "report.html",
        decomposition=decomposition,
        sections=sections,
        plots_left_out=len(wanted[MOST_PLOTS:]),
        tally=wording.tally(decomposition),
        no_outputs=wording.NO_OUTPUTS,
    )


def _plot_kinds(decomposition: Decomposition, attribution: Attribution) -> list[str]:
    kinds = [default_kind(decomposition, attribution)]
    if attribution.output.size <= MOST_PANELS:
        kinds += ["interactions", "convergence"]
    possible = kinds_of(attribution)
    return [kind for kind in kinds if kind in possible]


def _picture(alone: Decomposition, kind: str) -> Picture:
    from shapmill.reports.plots.figure import as_svg, draw

    svg = as_svg(draw(alone, kind, MOST_PANELS))
    name = alone.attributions[0].output.name
    return Picture(f"{kind.capitalize()} plot of {name}", base64.b64encode(svg).decode())


def _render(template: str, **context: Any) -> str:
    return _templates().get_template(template).render(room=ROOM, **context)


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("shapmill.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
