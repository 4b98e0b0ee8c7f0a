"""Holding every simulation to the outputs of the first."""

from collections.abc import Collection

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.errors import listing
from shapmill.core.outputs import Layout, Output


class MismatchError(Exception):
    """The text completes a sentence that starts with the coalition's name."""


def conform(values: Floats, layout: Layout, expected: Layout) -> Floats:
    """Values in the expected order of outputs and labels. A lone NaN stands for any shape."""
    if layout == expected:
        return values
    if (
        layout.width == 1
        and layout.outputs[0].name not in expected.columns
        and np.isnan(values).all()
    ):
        return np.full((len(values), expected.width), np.nan)
    missing = [repr(name) for name in expected.columns if name not in layout.columns]
    extra = [repr(name) for name in layout.columns if name not in expected.columns]
    if missing or extra:
        parts = [f"no output {listing(missing)}"] * bool(missing)
        parts += [f"an extra output {listing(extra)}"] * bool(extra)
        raise MismatchError(f"returned {' and '.join(parts)}, unlike earlier simulations")
    given = {output.name: output for output in layout.outputs}
    return np.hstack(
        [_aligned(values[:, layout.columns[o.name]], given[o.name], o) for o in expected.outputs]
    )


def widened(layout: Layout, undefined: Collection[str], given: Layout) -> Layout:
    """The layout, had its outputs that were only ever a lone NaN come in their `given` shapes."""
    if layout.width == 1 and set(layout.columns) <= set(undefined) - set(given.columns):
        return given
    shaped = {output.name: output for output in given.outputs if output.name in undefined}
    return Layout(tuple(shaped.get(output.name, output) for output in layout.outputs))


def narrowed(values: Floats, layout: Layout, original: Layout) -> Floats:
    """Values back in the layout from before `widened`."""
    blank = np.full((len(values), 1), np.nan)
    kept = set(layout.outputs)
    return np.hstack(
        [values[:, layout.columns[o.name]] if o in kept else blank for o in original.outputs]
    )


def _aligned(values: Floats, output: Output, expected: Output) -> Floats:
    if not output.axes and np.isnan(values).all():
        return np.full((len(values), expected.size), np.nan)
    if output.shape != expected.shape:
        raise MismatchError(
            f"returned {output.name!r} with shape {output.shape}, where earlier simulations had "
            f"shape {expected.shape}"
        )
    values = values.reshape(len(values), *output.shape)
    names = [axis.name for axis in output.axes]
    if sorted(names) == sorted(axis.name for axis in expected.axes) and len(set(names)) == len(
        names
    ):
        order = [names.index(axis.name) for axis in expected.axes]
    else:
        order = list(range(len(names)))
    values = values.transpose(0, *(position + 1 for position in order))
    for dimension, (position, wanted) in enumerate(zip(order, expected.axes, strict=True), start=1):
        labels = output.axes[position].labels
        if labels == wanted.labels:
            continue
        places = {label: place for place, label in enumerate(labels)}
        if len(places) < len(labels) or places.keys() != set(wanted.labels):
            raise MismatchError(
                f"returned {output.name!r} with the labels {listing(map(str, labels), 6)}, where "
                f"earlier simulations had {listing(map(str, wanted.labels), 6)}"
            )
        values = values.take([places[label] for label in wanted.labels], axis=dimension)
    return values.reshape(len(values), -1)
