"""Parts of a decomposition: some of its outputs, or some cells of an array output."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shapmill.core.arrays import Floats, anywhere, pieces
from shapmill.core.decomposition import (
    MOST_SUGGESTED,
    Attribution,
    Convergence,
    Decomposition,
    Group,
)
from shapmill.core.errors import InputError, listing, suggest
from shapmill.core.outputs import Axis, Label, Output

COMPARISON_AXIS = "comparison"
NEGLIGIBLE = 0.01  # of the largest cell, in choosing which to show

Names = str | Sequence[str] | None
Index = tuple[int | slice, ...]  # one entry for each axis of an output


def narrowed(decomposition: Decomposition, names: Names) -> Decomposition:
    """Only the named outputs, in the order given. `gdp[north, 2020]` names one cell, and
    `gdp[north]` a slice.
    """
    if not names:
        return decomposition
    wanted = [names] if isinstance(names, str) else dict.fromkeys(names)
    found = tuple(_named(decomposition.attributions, name) for name in wanted)
    chained = tuple(each for each in decomposition.chained if each.output.name in wanted)
    return replace(decomposition, attributions=found, chained=chained)


def _named(attributions: Sequence[Attribution], name: str) -> Attribution:
    whole = {attribution.output.name: attribution for attribution in attributions}
    if name in whole:
        return whole[name]
    if not whole:
        raise InputError(f"There is no output {name!r} yet: no simulation has returned.")
    for attribution in attributions:
        output = attribution.output
        if output.axes and name.startswith(f"{output.name}["):
            return part(attribution, _index_named(output, name))
    raise InputError(f"There is no output {name!r}. {suggest(name, whole)}")


def _index_named(output: Output, name: str) -> Index:
    """A cell, or the slice with the labels given for some of the axes, in their order."""
    labels = name[len(output.name) + 1 :].removesuffix("]")
    found = list(_readings(output.axes, labels)) or list(
        _readings(output.axes, labels.replace("->", "\N{RIGHTWARDS ARROW}"))
    )
    if not found:
        raise InputError(f"{output.name!r} has no cell {name!r}. {_hint(output, name)}")
    whole = [index for index in found if slice(None) not in index]
    if len(found) > 1 and not whole:
        axes = listing(axis.name for axis in output.axes)
        raise InputError(
            f"{name!r} fits more than one of the axes {axes}. Put the axis's name before its label."
        )
    return (whole or found)[0]


def _hint(output: Output, name: str) -> str:
    if output.size <= MOST_SUGGESTED:
        return suggest(name, output.cell_names())
    first, last = (labels_at(output, (end,) * len(output.axes)) for end in (0, -1))
    return f"Its cells run from {output.name}[{first}] to {output.name}[{last}]."


def _readings(axes: Sequence[Axis], labels: str) -> Iterator[Index]:
    if not axes or not labels:
        yield from [(slice(None),) * len(axes)] * (not labels)
        return
    first, *rest = axes
    for at, label in enumerate(first.labels):
        for spelt in (f"{label}, ", f"{first.name} {label}, "):
            if f"{labels}, ".startswith(spelt):
                yield from ((at, *index) for index in _readings(rest, labels[len(spelt) :]))
    yield from ((slice(None), *index) for index in _readings(rest, labels))


def part(attribution: Attribution, index: Index) -> Attribution:
    """The attribution at `index`. An axis given an integer moves into the output's name."""

    def take(array: Floats) -> Floats:
        return np.asarray(array[(..., *index)])

    def take_any(array: Floats | None) -> Floats | None:
        return None if array is None else take(array)

    output, path = attribution.output, attribution.convergence
    axes = tuple(axis for axis, at in zip(output.axes, index, strict=True) if at == slice(None))
    name = f"{output.name}[{labels_at(output, index)}]" if axes != output.axes else output.name
    return replace(
        attribution,
        output=Output(name, axes),
        baseline=take(attribution.baseline),
        counterfactual=take(attribution.counterfactual),
        total=take(attribution.total),
        value=take(attribution.value),
        share=take(attribution.share),
        interval=take_any(attribution.interval),
        share_interval=take_any(attribution.share_interval),
        bounds=take_any(attribution.bounds),
        min_norm=take_any(attribution.min_norm),
        measures={key: take(array) for key, array in attribution.measures.items()},
        measure_intervals={key: take(ends) for key, ends in attribution.measure_intervals.items()},
        interactions=take_any(attribution.interactions),
        interaction_intervals=take_any(attribution.interaction_intervals),
        convergence=path and Convergence(path.simulations, take(path.value), take(path.half_width)),
    )


def labels_at(output: Output, index: Index, *, name_numbers: bool = False) -> str:
    """`north, 2020`; or `north, year 2020`, since a bare number says little as a heading."""

    def shown(axis: str, label: Label) -> str:
        return f"{axis} {label}" if name_numbers and not isinstance(label, str) else str(label)

    fixed = zip(output.axes, index, strict=True)
    return ", ".join(shown(axis.name, axis.labels[at]) for axis, at in fixed if isinstance(at, int))


def magnitudes(attribution: Attribution) -> Floats:
    """How much the groups do in each cell: by their values, or else by their finite bounds."""
    numbers = attribution.value
    if not has_numbers(numbers) and attribution.bounds is not None:
        numbers = attribution.bounds
    flat, sizes = numbers.reshape(-1, attribution.output.size), np.empty(attribution.output.size)
    for cells in pieces(len(sizes), len(flat)):
        sizes[cells] = np.where(np.isfinite(flat[:, cells]), np.abs(flat[:, cells]), 0).sum(axis=0)
    return sizes.reshape(attribution.output.shape)


def spread(sizes: Floats, most: int) -> list[tuple[int, ...]]:
    """Up to `most` cells, evenly spaced among those whose size matters."""
    flat = sizes.ravel()
    matters = flat >= NEGLIGIBLE * flat.max()
    for _ in range(min(most, len(flat)) - np.count_nonzero(matters)):
        matters[np.argmax(~matters & (flat == flat.max(where=~matters, initial=0)))] = True
    found = np.flatnonzero(matters)
    places = np.linspace(0, len(found) - 1, min(len(found), most)).round().astype(int)
    return [_index(at, sizes.shape) for at in found[places]]


def _index(flat: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, shape)))


def is_comparison(output: Output) -> bool:
    return bool(output.axes) and output.axes[0].name == COMPARISON_AXIS


def is_estimate(attribution: Attribution) -> bool:
    """Whether the values carry sampling error or noise. Infeasibility alone adds neither."""
    return attribution.status == "partial" or has_numbers(attribution.interval)


def has_numbers(array: Floats | None) -> bool:
    return array is not None and anywhere(np.isfinite, array)


def top_rows(groups: Sequence[Group]) -> list[int]:
    """Positions of the groups that are nested in no other."""
    return [row for row, group in enumerate(groups) if group.parent is None]


def depths(groups: Sequence[Group]) -> list[int]:
    """How many nests each group is inside."""
    by_name: dict[str | None, int] = {None: -1}
    found = []
    for group in groups:
        found.append(by_name[group.parent] + 1)
        by_name[group.name] = found[-1]
    return found
