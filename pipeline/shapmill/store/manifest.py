"""What a store records about its study."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shapmill.core.outputs import Axis, Layout, Output
from shapmill.store.files import FORMAT, STUDY, read_group, write_group


@dataclass(frozen=True)
class Manifest:
    """Plain JSON data, apart from the layout."""

    kind: str  # which plan made the rows, and so which reducer reads them
    bits: list[str]  # a name for each bit of a mask
    definition: dict[str, Any]  # what turns a mask and a draw into parameters
    simulator: dict[str, Any] = field(default_factory=dict)  # where it is, for `replay`
    fingerprint: dict[str, str] = field(default_factory=dict)
    seed: int = 0
    takes_seed: bool = False
    settings: dict[str, Any] = field(default_factory=dict)  # may change from run to run
    history: list[dict[str, Any]] = field(default_factory=list)  # one entry a run
    layout: Layout = field(default=Layout(()))


def write_manifest(store: Path, manifest: Manifest) -> None:
    """All but the layout, which must change in the same commit as the values."""
    write_group(
        store, STUDY, {key: value for key, value in vars(manifest).items() if key != "layout"}
    )


def root_attributes(manifest: Manifest) -> dict[str, Any]:
    outputs = [
        {"name": output.name, "axes": [vars(axis) for axis in output.axes]}
        for output in manifest.layout.outputs
    ]
    return {"shapmill_format": FORMAT, "groups": manifest.bits, "outputs": outputs}


def read_manifest(store: Path, root: dict[str, Any]) -> Manifest:
    outputs = tuple(
        Output(output["name"], tuple(Axis(a["name"], tuple(a["labels"])) for a in output["axes"]))
        for output in root["outputs"]
    )
    return Manifest(**read_group(store, STUDY)[0], layout=Layout(outputs))
