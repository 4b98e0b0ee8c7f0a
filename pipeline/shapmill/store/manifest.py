"""What a store records about its study."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from shapmill.core.arrays import Bools
from shapmill.core.outputs import Axis, Layout, Output

CHANGE_KEYS = ("accepted", "tested")  # of an entry in the history
_MOST_COUNTED_LABELS = 2**12  # beyond this, labels that only count from 0 are not spelt out


@dataclass(frozen=True)
class Verification:
    """What running stored coalitions again has shown."""

    checked: int = 0  # the rows before this one have passed
    runs: int = 0  # which count against a budget
    withdrawn: list[list[int]] = field(default_factory=list)  # ranges of rows
    # Ranges from other stores that await a test here, whether they had passed, and where.
    borrowed: list[list[Any]] = field(default_factory=list)
    isolation: dict[str, Any] = field(default_factory=dict)  # what the simulator proved to need
    gaps: dict[str, float] = field(default_factory=dict)  # by output: how far reruns were off
    unrepeatable: list[str] = field(default_factory=list)  # outputs, such as a timing
    is_random: bool = False  # all of it, so that reruns can show nothing
    failure: str = ""  # of the reruns, if they all failed
    verdict: str = ""  # why a run was stopped
    circumstances: str = ""  # a digest of all that would have to change for another try

    def are_withdrawn(self, n_rows: int) -> Bools:
        found = np.zeros(n_rows, dtype=np.bool_)
        for start, stop in self.withdrawn:
            found[start:stop] = True
        return found


@dataclass(frozen=True)
class Manifest:
    """Plain JSON data, apart from the layout."""

    kind: str  # which plan made the rows, and so which reducer reads them
    bits: list[str]  # a name for each bit of a mask
    definition: dict[str, Any]  # what turns a mask and a draw into parameters
    simulator: dict[str, Any] = field(default_factory=dict)  # where it is, for `replay`
    fingerprint: dict[str, str] = field(default_factory=dict)
    # For each input that only some coalitions read: the bits set in all of those, and in any.
    readers: dict[str, list[int]] = field(default_factory=dict)
    verification: Verification = Verification()
    is_observed: bool = True  # the first release inferred a fingerprint from source text
    seed: int = 0
    takes_seed: bool = False
    settings: dict[str, Any] = field(default_factory=dict)  # may change from run to run
    history: list[dict[str, Any]] = field(default_factory=list)  # an entry for each run that wrote
    layout: Layout = field(default=Layout(()))

    @property
    def runs_with_changes(self) -> list[dict[str, Any]]:
        return [entry for entry in self.history if entry.keys() & CHANGE_KEYS]


def attributes_of(manifest: Manifest, store: Path) -> dict[str, Any]:
    """As JSON holds it, and with no absolute path."""
    attributes = {key: value for key, value in vars(manifest).items() if key != "layout"}
    return attributes | {
        "verification": asdict(manifest.verification),
        "simulator": _with_places(manifest.simulator, lambda place: _relative(place, store)),
        "groups": manifest.bits,
        "outputs": outputs_of(manifest.layout),
    }


def outputs_of(layout: Layout) -> list[dict[str, Any]]:
    def described(axis: Axis) -> dict[str, Any]:
        is_long_range = isinstance(axis.labels, range) and len(axis.labels) > _MOST_COUNTED_LABELS
        labels = {} if is_long_range else {"labels": list(axis.labels)}
        return {"name": axis.name, "size": len(axis.labels), **labels}

    return [
        {"name": o.name, "start": layout.columns[o.name].start, "axes": [*map(described, o.axes)]}
        for o in layout.outputs
    ]


def manifest_from(attributes: dict[str, Any], store: Path) -> Manifest:
    def axis(record: dict[str, Any]) -> Axis:
        return Axis(record["name"], record.get("labels") or range(record["size"]))

    outputs = (Output(o["name"], tuple(map(axis, o["axes"]))) for o in attributes["outputs"])
    known = {
        each.name: attributes[each.name] for each in fields(Manifest) if each.name in attributes
    }
    return replace(
        Manifest(**known),
        verification=Verification(**attributes.get("verification", {})),
        simulator=_with_places(known["simulator"], lambda place: os.path.normpath(store / place)),
        layout=Layout(tuple(outputs)),
    )


def _with_places(simulator: dict[str, Any], convert: Callable[[str], str]) -> dict[str, Any]:
    """Leaves out any place that converts to nothing."""
    if not simulator:
        return simulator
    places = (convert(place) for place in simulator["search_path"])
    folder = simulator["folder"] and convert(simulator["folder"])
    return simulator | {"folder": folder, "search_path": list(filter(None, places))}


def _relative(place: str, store: Path) -> str:
    """Nothing if the way there is through the root, which would spell out the absolute path."""
    is_far = Path(os.path.commonpath([place, store])) == Path(store.anchor)
    return "" if is_far else os.path.relpath(place, store)
