"""What a store records about its study."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from shapmill.core.outputs import Axis, Layout, Output
from shapmill.store.files import STUDY, read_group, write_group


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
    outputs = [asdict(output) for output in manifest.layout.outputs]
    write_group(store / STUDY, vars(manifest) | {"layout": outputs})


def read_manifest(store: Path) -> Manifest:
    fields, _ = read_group(store / STUDY)
    outputs = tuple(
        Output(output["name"], tuple(Axis(a["name"], tuple(a["labels"])) for a in output["axes"]))
        for output in fields["layout"]
    )
    fields["layout"] = Layout(outputs)
    return Manifest(**fields)
