"""The result as an xarray Dataset: a variable for each output, with its own axes."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from shapmill.core.decomposition import Decomposition
from shapmill.core.outputs import Axis, Label
from shapmill.reports.tidy import statistic_names, statistics, unused


def as_dataset(decomposition: Decomposition) -> xr.Dataset:
    """Each variable has the dimensions (statistic, group, *the output's axes)."""
    outputs = [attribution.output.name for attribution in decomposition.attributions]
    keys, groups = statistic_names(decomposition), decomposition.groups
    labels: dict[str, Sequence[Label]] = {}
    parent = unused("parent", outputs)

    def dimension(axis: Axis, owner: str = "") -> str:
        """Axes share a dimension only if they agree, so that no output is padded with NaN."""
        taken = {*outputs, parent, *(key for key in labels if labels[key] != axis.labels)}
        name = unused(f"{owner}_{axis.name}" if owner and axis.name in taken else axis.name, taken)
        labels[name] = axis.labels
        return name

    statistic = dimension(Axis("statistic", tuple(keys)))
    group = dimension(Axis("group", tuple(each.name for each in groups)))
    variables = {}
    for attribution in decomposition.attributions:
        output = attribution.output
        data = np.full((len(keys), len(groups), *output.shape), np.nan)
        for key, array in statistics(attribution).items():
            data[keys.index(key)] = array
        axes = [dimension(axis, output.name) for axis in output.axes]
        about = {"status": attribution.status, "notes": "\n".join(attribution.notes)}
        variables[output.name] = xr.Variable([statistic, group, *axes], data, about)

    dataset = xr.Dataset(variables, {name: list(entries) for name, entries in labels.items()})
    return dataset.assign_coords({parent: (group, [g.parent or "" for g in groups])}).assign_attrs(
        kind=decomposition.kind,
        orders=decomposition.orders,
        simulations=decomposition.simulations,
        failed=decomposition.failed,
        warned=decomposition.warned,
    )
