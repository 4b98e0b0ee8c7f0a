"""The result as plain dicts and lists, which is also its JSON."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import orjson

from shapmill.core.arrays import Floats
from shapmill.core.decomposition import Attribution, Decomposition, FailedSimulation, Group
from shapmill.reports.selection import top_rows

MOST_INDENTED_CELLS = 100  # beyond this, a line for each number would only swell the file


def as_json(decomposition: Decomposition) -> str:
    cells = max((each.output.size for each in decomposition.attributions), default=0)
    layout = orjson.OPT_INDENT_2 if cells <= MOST_INDENTED_CELLS else None
    return orjson.dumps(as_dict(decomposition), option=layout).decode() + "\n"


def as_dict(decomposition: Decomposition) -> dict[str, Any]:
    def outputs(attributions: Sequence[Attribution]) -> dict[str, Any]:
        return {each.output.name: _output(each, decomposition.groups) for each in attributions}

    return {
        "simulations": int(decomposition.simulations),
        "failed": int(decomposition.failed),
        "warned": int(decomposition.warned),
        "outputs": outputs(decomposition.attributions),
        **({"chained": outputs(decomposition.chained)} if decomposition.chained else {}),
        "kind": decomposition.kind,
        "orders": decomposition.orders or None,
        "assumptions": list(decomposition.assumptions),
        "notes": [*filter(None, [decomposition.lead]), *decomposition.notes],
        "failures": list(map(_failure, decomposition.failures)),
        "provenance": dict(decomposition.provenance),
    }


def _output(attribution: Attribution, groups: tuple[Group, ...]) -> dict[str, Any]:
    """Keys that only some results have are left out where they do not apply."""
    record = {
        "status": attribution.status,
        "baseline": _plain(attribution.baseline),
        "counterfactual": _plain(attribution.counterfactual),
        "total": _plain(attribution.total),
        "groups": {group.name: _group(attribution, row, group) for row, group in enumerate(groups)},
        "notes": list(attribution.notes),
    }
    if axes := attribution.output.axes:
        record["axes"] = [{"name": axis.name, "labels": _labels(axis.labels)} for axis in axes]
    if attribution.interactions is not None:
        names = enumerate(groups[row].name for row in top_rows(groups))
        ends = attribution.interaction_intervals
        record["interactions"] = [
            {"groups": [first, second], "value": _plain(attribution.interactions[i, j])}
            | ({} if ends is None else {"interval": _plain(ends[i, j])})
            for (i, first), (j, second) in combinations(names, 2)
        ]
    if path := attribution.convergence:
        record["convergence"] = {
            "simulations": path.simulations.tolist(),
            "value": _plain(path.value),
            "half_width": _plain(path.half_width),
        }
    return record


def _group(attribution: Attribution, row: int, group: Group) -> dict[str, Any]:
    def of(array: Floats | None) -> Any:
        return None if array is None or np.isnan(array[row]).all() else _plain(array[row])

    record = {
        "value": of(attribution.value),
        "share": of(attribution.share),
        "interval": of(attribution.interval),
        "bounds": of(attribution.bounds),
        "min_norm": of(attribution.min_norm),
    }
    added = {
        "parent": group.parent,
        "share_interval": of(attribution.share_interval),
        "measures": {key: of(array) for key, array in attribution.measures.items()},
        "measure_intervals": {key: of(ends) for key, ends in attribution.measure_intervals.items()},
    }
    return record | {key: entry for key, entry in added.items() if entry}


def _failure(failed: FailedSimulation) -> dict[str, Any]:
    return {
        "coalition": failed.coalition,
        "draw": int(failed.draw),
        "status": failed.failure.status.label,
        "message": failed.failure.message,
    }


def _labels(labels: Sequence[object]) -> list[object]:
    """An infinite label, such as a last bin's edge, is text, since JSON has no such number."""
    return [
        str(label) if isinstance(label, float) and not np.isfinite(label) else label
        for label in labels
    ]


def _plain(numbers: Floats) -> Any:
    """A float or nested lists of them, with None for NaN and for an open side."""
    array = np.asarray(numbers, dtype=float)
    finite = np.isfinite(array)
    if finite.all():
        return array.tolist()
    boxed = array.astype(object)
    boxed[~finite] = None
    return boxed.tolist()
