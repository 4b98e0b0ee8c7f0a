"""Which panels a figure has: a kind of plot, and the part of an output that it shows."""

from dataclasses import dataclass, replace

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.decomposition import Attribution, Decomposition, Group
from shapmill.core.errors import InputError, listing, suggest
from shapmill.core.outputs import Output
from shapmill.reports import wording
from shapmill.reports.selection import (
    COMPARISON_AXIS,
    Index,
    has_numbers,
    is_estimate,
    labels_at,
    magnitudes,
    part,
    spread,
)

# Each kind of plot, and what it cannot do without.
NEEDS = {
    "waterfall": "a value for every group",
    "bars": "values or estimates",
    "bounds": "bounds, which come from a partial table with assumptions",
    "paths": "values of an array output",
    "interactions": "interactions, which take two or more groups that may come in any order",
    "convergence": "the estimates of a budgeted run",
}
MOST_SEPARATE_CELLS = 3  # an axis this short reads better as panels than as a path


@dataclass(frozen=True)
class Panel:
    """`shown` is a single number's decomposition, or for paths has one axis."""

    kind: str
    shown: Attribution
    groups: tuple[Group, ...]
    terms: wording.Terms


def panels_of(
    decomposition: Decomposition, kind: str | None, most: int
) -> tuple[list[Panel], list[str]]:
    """Up to `most` panels, shared among the outputs, and sentences on what is left out."""
    if kind is not None and kind not in NEEDS:
        raise InputError(f"There is no plot of kind {kind!r}. {suggest(kind, NEEDS)}")
    chosen, unable = [], []
    for attribution in decomposition.attributions:
        own_kind = kind or default_kind(decomposition, attribution)
        if own_kind in kinds_of(attribution):
            chosen.append((attribution, own_kind))
        else:
            is_too_large = own_kind == "interactions" and attribution.is_too_large_for_detail
            why = "too large: derive a part or a summary" if is_too_large else attribution.status
            unable.append(f"{attribution.output.name} ({why})")
    if not chosen:
        raise InputError(_why_not(decomposition, kind))

    terms = wording.TERMS[decomposition.kind]
    sizes = [_panel_sizes(*each) for each in chosen]
    counts = [each.size for each in sizes]
    panels, possible = [], sum(counts)
    for (attribution, own_kind), own, quota in zip(
        chosen, sizes, _quotas(counts, most), strict=True
    ):
        along = _along(attribution.output, own_kind)
        for cell in spread(own, quota):
            index = tuple(slice(None) if at == along else entry for at, entry in enumerate(cell))
            panels.append(
                Panel(own_kind, _titled_part(attribution, index), decomposition.groups, terms)
            )
    del panels[most:]
    cut = f"Showing {len(panels)} of {possible:,} panels: name an output or a cell for others."
    left_out = f"Nothing to draw for {listing(unable, most=4)}."
    return panels, [cut] * (possible > len(panels)) + [left_out] * bool(unable)


def kinds_of(attribution: Attribution) -> list[str]:
    """The kinds of plot that this output has the numbers for."""
    valued, path = has_numbers(attribution.value), attribution.convergence
    possible = {
        "waterfall": bool(np.isfinite(attribution.value).all(axis=0).any()),
        "bars": valued,
        "bounds": has_numbers(attribution.bounds),
        "paths": valued and bool(attribution.output.axes),
        "interactions": has_numbers(attribution.interactions),
        "convergence": path is not None and has_numbers(path.value),
    }
    return [kind for kind in NEEDS if possible[kind]]


def default_kind(decomposition: Decomposition, attribution: Attribution) -> str:
    """The plot that shows most of what is known, and hides none of the doubt."""
    output, kinds = attribution.output, kinds_of(attribution)
    if "bars" not in kinds:
        return "bounds"
    if output.axes:
        axis = output.axes[_path_axis(output)]
        if axis.name != COMPARISON_AXIS and len(axis.labels) > MOST_SEPARATE_CELLS:
            return "paths"
    if attribution.status == "partial" and "bounds" in kinds:
        return "bounds"
    if is_estimate(attribution) or decomposition.kind == "variance" or "waterfall" not in kinds:
        return "bars"
    return "waterfall"


def _path_axis(output: Output) -> int:
    """The axis most like time: not the comparisons, then long, then labelled by numbers."""

    def likeness(at: int) -> tuple[bool, bool, bool, int]:
        axis = output.axes[at]
        long = len(axis.labels) > MOST_SEPARATE_CELLS
        numeric = not any(isinstance(label, str) for label in axis.labels)
        return axis.name != COMPARISON_AXIS, long, numeric, len(axis.labels)

    return max(range(len(output.axes)), key=likeness)


def _titled_part(attribution: Attribution, index: Index) -> Attribution:
    """Named as the tables name it."""
    shown, output = part(attribution, index), attribution.output
    where = labels_at(output, index, name_numbers=True)
    name = f"{output.name}: {where}" if where else output.name
    return replace(shown, output=replace(shown.output, name=name))


def _along(output: Output, kind: str) -> int | None:
    """The axis that runs within a panel."""
    return _path_axis(output) if kind == "paths" else None


def _panel_sizes(attribution: Attribution, kind: str) -> Floats:
    """How much happens in each panel that an output could have."""
    along = _along(attribution.output, kind)
    sizes = magnitudes(attribution)
    return sizes if along is None else sizes.sum(axis=along, keepdims=True)


def _quotas(counts: list[int], most: int) -> list[int]:
    """Equal shares of `most` panels, with what the small outputs leave going to the large."""
    quotas = [0] * len(counts)
    for served, at in enumerate(np.argsort(counts, kind="stable")):
        quotas[at] = min(counts[at], max(1, (most - sum(quotas)) // (len(counts) - served)))
    return quotas


def _why_not(decomposition: Decomposition, kind: str | None) -> str:
    if not decomposition.attributions:
        return "There is nothing to plot yet: no simulation has returned."
    names = listing(repr(each.output.name) for each in decomposition.attributions)
    held = {kind for each in decomposition.attributions for kind in kinds_of(each)}
    if kind is None or not held:
        return (
            f"There is nothing to plot for {names}: no values and no finite bounds."
            " The text report says why."
        )
    if kind == "interactions" and any(
        a.is_too_large_for_detail for a in decomposition.attributions
    ):
        return f"There are no interactions to plot for {names}. {wording.TOO_LARGE_FOR_DETAIL}"
    others = ", ".join(other for other in NEEDS if other in held)
    return (
        f"A plot of kind {kind!r} needs {NEEDS[kind]}. This result has none for {names}."
        f" It can be plotted as {others}."
    )
