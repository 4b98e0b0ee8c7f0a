"""What a store records about its study."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapmill.core.outputs import Axis, Layout, Output
from shapmill.core.tasks import Status
from shapmill.store.files import FORMAT, STUDY, read_group, write_group

CHANGE_KEYS = ("accepted", "tested")  # of an entry in the history


@dataclass(frozen=True)
class Verification:
    """What running stored coalitions again has shown."""

    checked: int = 0  # the rows before this one have passed
    runs: int = 0  # which count against a budget
    withdrawn: list[list[int]] = field(default_factory=list)  # ranges of rows
    isolation: dict[str, Any] = field(default_factory=dict)  # what the simulator proved to need
    gaps: dict[str, float] = field(default_factory=dict)  # by output: how far reruns were off
    unrepeatable: list[str] = field(default_factory=list)  # outputs, such as a timing
    is_random: bool = False  # all of it, so that reruns can show nothing
    failure: str = ""  # of the reruns, if they all failed
    verdict: str = ""  # why a run was stopped
    circumstances: str = ""  # a digest of all that would have to change for another try

    def mark_withdrawn(self, status: NDArray[np.uint8]) -> None:
        for start, stop in self.withdrawn:
            status[start:stop] = Status.WITHDRAWN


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
    history: list[dict[str, Any]] = field(default_factory=list)  # one entry a run
    layout: Layout = field(default=Layout(()))

    @property
    def runs_with_changes(self) -> list[dict[str, Any]]:
        return [entry for entry in self.history if entry.keys() & CHANGE_KEYS]


def write_manifest(store: Path, manifest: Manifest) -> None:
    """All but the layout, which must change in the same commit as the values."""
    attributes = {key: value for key, value in vars(manifest).items() if key != "layout"}
    write_group(store, STUDY, attributes | {"verification": asdict(manifest.verification)})


def root_attributes(manifest: Manifest) -> dict[str, Any]:
    outputs = [
        {
            "name": output.name,
            "axes": [{"name": axis.name, "labels": list(axis.labels)} for axis in output.axes],
        }
        for output in manifest.layout.outputs
    ]
    return {"shapmill_format": FORMAT, "groups": manifest.bits, "outputs": outputs}


def read_manifest(store: Path, root: dict[str, Any]) -> Manifest:
    outputs = tuple(
        Output(output["name"], tuple(Axis(a["name"], tuple(a["labels"])) for a in output["axes"]))
        for output in root["outputs"]
    )
    attributes = read_group(store, STUDY)[0]
    attributes.setdefault("is_observed", False)
    verification = Verification(**attributes.pop("verification", {}))
    return Manifest(**attributes, verification=verification, layout=Layout(outputs))
