"""One row for each output, cell and group: the CSV report and the pandas frame."""

import csv
import io
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson
from numpy.typing import NDArray

from shapmill.core.arrays import Floats
from shapmill.core.decomposition import Attribution, Decomposition
from shapmill.core.spreadsheet import as_text

if TYPE_CHECKING:
    import pandas as pd

NAME_COLUMNS = ("output", "group", "parent", "status")
ORDERS = "orders"  # a last column, where rules restrict them
STATISTICS = (
    *("baseline", "counterfactual", "total", "value", "share"),
    *("interval_low", "interval_high", "lower_bound", "upper_bound", "min_norm"),
)


def statistics(attribution: Attribution) -> dict[str, Floats]:
    """Each figure that the attribution holds, in an array that broadcasts to (groups, *shape)."""
    found = {
        "baseline": attribution.baseline,
        "counterfactual": attribution.counterfactual,
        "total": attribution.total,
        "value": attribution.value,
        "share": attribution.share,
        **_ends("interval_low", "interval_high", attribution.interval),
        **_ends("lower_bound", "upper_bound", attribution.bounds),
        "min_norm": attribution.min_norm,
        **_ends("share_low", "share_high", attribution.share_interval),
    }
    for key, values in attribution.measures.items():
        ends = attribution.measure_intervals.get(key)
        found |= {key: values, **_ends(f"{key}_low", f"{key}_high", ends)}
    return {key: np.asarray(array) for key, array in found.items() if array is not None}


def statistic_names(decomposition: Decomposition) -> list[str]:
    """The ones that every result has, then those of this one."""
    held = (key for attribution in decomposition.attributions for key in statistics(attribution))
    return list(dict.fromkeys([*STATISTICS, *held]))


def unused(name: str, taken: Collection[str]) -> str:
    """The name, with underscores added until it is free: an axis may well be called `group`."""
    while name in taken:
        name += "_"
    return name


def as_csv(decomposition: Decomposition) -> str:
    header = _header(decomposition)
    lines = [",".join(map(_field, header))]
    for columns in _parts(decomposition, _field, _number_fields):
        blank = [""] * len(columns["output"])
        fields = [columns[name].tolist() if name in columns else blank for name in header]
        lines += map(",".join, zip(*fields, strict=True))
    return "\n".join(lines) + "\n"


def as_frame(decomposition: Decomposition) -> "pd.DataFrame":
    import pandas as pd

    header = _header(decomposition)
    frames = map(pd.DataFrame, _parts(decomposition, _entry, np.asarray))
    if not decomposition.attributions:
        return pd.DataFrame(columns=header)
    return pd.concat(frames, ignore_index=True).reindex(columns=header).infer_objects()


def _ends(low: str, high: str, ends: Floats | None) -> dict[str, Floats]:
    return {} if ends is None else {low: ends[:, 0], high: ends[:, 1]}


def _axis_columns(decomposition: Decomposition) -> dict[str, str]:
    """The column of each axis. Outputs that name an axis alike share it."""
    taken = [*NAME_COLUMNS, *statistic_names(decomposition), *[ORDERS] * decomposition.has_rules]
    columns: dict[str, str] = {}
    for attribution in decomposition.attributions:
        for axis in attribution.output.axes:
            columns.setdefault(axis.name, unused(axis.name, [*taken, *columns.values()]))
    return columns


def _header(decomposition: Decomposition) -> list[str]:
    output, *others = NAME_COLUMNS
    axes = _axis_columns(decomposition).values()
    return [
        output,
        *axes,
        *others,
        *statistic_names(decomposition),
        *[ORDERS] * decomposition.has_rules,
    ]


def _parts(
    decomposition: Decomposition,
    name: Callable[[Any], object],
    numbers: Callable[[Floats], NDArray[Any]],
) -> Iterator[dict[str, NDArray[Any]]]:
    """Each output's columns. Entries are converted before they are repeated, so only once."""
    groups, axis_columns = decomposition.groups, _axis_columns(decomposition)
    for attribution in decomposition.attributions:
        output = attribution.output
        shape = (len(groups), *output.shape)
        names: dict[str, tuple[int, Collection[object]]] = {
            "output": (0, [output.name]),
            "group": (0, [group.name for group in groups]),
            "parent": (0, [group.parent for group in groups]),
            "status": (0, [attribution.status]),
        }
        names |= {ORDERS: (0, [decomposition.orders])} if decomposition.has_rules else {}
        names |= {axis_columns[a.name]: (at, a.labels) for at, a in enumerate(output.axes, 1)}
        arrays = {key: numbers(array) for key, array in statistics(attribution).items()}
        for key, (dimension, entries) in names.items():
            along = [-1 if at == dimension else 1 for at in range(len(shape))]
            arrays[key] = np.array(list(map(name, entries)), dtype=object).reshape(along)
        yield {
            key: np.moveaxis(np.broadcast_to(array, shape), 0, -1).ravel()
            for key, array in arrays.items()
        }


def _entry(entry: object) -> object:
    return np.nan if entry is None else entry


def _field(entry: object) -> str:
    """A name or label as a CSV field."""
    if not isinstance(entry, str):
        return "" if entry is None else str(entry)
    line = io.StringIO()
    csv.writer(line).writerow([as_text(entry)])
    return line.getvalue().removesuffix("\r\n")


def _number_fields(numbers: Floats) -> NDArray[np.object_]:
    """The shortest digits that read back exactly, several times faster than by `repr`."""
    listed = orjson.dumps(numbers.ravel().tolist()).decode()[1:-1].replace("null", "")
    fields = np.array(listed.split(",")[: numbers.size], dtype=object).reshape(numbers.shape)
    fields[numbers == np.inf], fields[numbers == -np.inf] = "inf", "-inf"
    return fields
