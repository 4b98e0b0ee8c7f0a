"""What an export says of the study behind it, and whether that is the study it is to join."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapmill.api.kinds import spec_of
from shapmill.api.resuming import bulleted
from shapmill.core.errors import InputError
from shapmill.problems.outline import FOLDERS, differences
from shapmill.problems.spec import Spec
from shapmill.store.manifest import CHANGE_KEYS, Manifest

if TYPE_CHECKING:
    from shapmill.tables.table import Origin


def origin_of(manifest: Manifest) -> "Origin":
    from shapmill.tables.table import Origin

    return Origin(
        spec_of(manifest).outline() if manifest.definition else {},
        manifest.seed if manifest.takes_seed else None,
        list(map(_disclosed, manifest.runs_with_changes)),
    )


def joint_origin(
    path: Path, origins: "tuple[Origin, ...]", spec: Spec, stored: Manifest
) -> "Origin":
    """All that is known once the table has joined the study and the store, which it must match.

    The history is only what the store lacks.
    """
    known = origin_of(stored)
    joint = replace(known, parameters=spec.outline() or known.parameters, history=[])
    for origin in origins:
        found = list(differences(origin.parameters, joint.parameters))
        if None not in (origin.seed, joint.seed) and origin.seed != joint.seed:
            found.append(("the seed", str(origin.seed), str(joint.seed)))
        if found:
            raise InputError(
                f"{path} was exported from another study:"
                + bulleted(
                    [f"{what} is {theirs} there and {ours} here" for what, theirs, ours in found]
                )
                + "\nNothing was imported. Import it into a store of its own, without --study."
            )
        seen = known.history + joint.history
        joint = replace(
            joint,
            parameters=joint.parameters or origin.parameters,
            seed=origin.seed if joint.seed is None else joint.seed,
            history=joint.history + [entry for entry in origin.history if entry not in seen],
        )
    return joint


def with_origin(manifest: Manifest, origin: "Origin") -> Manifest:
    """With the seed, which a later run must share, and the changes accepted on the way."""
    earlier = sorted(manifest.history[:-1] + origin.history, key=lambda entry: entry["started"])
    manifest = replace(manifest, history=earlier + manifest.history[-1:])
    return manifest if origin.seed is None else replace(manifest, seed=origin.seed, takes_seed=True)


def _disclosed(entry: dict[str, Any]) -> dict[str, Any]:
    changes = {key: [FOLDERS.sub("", c) for c in entry[key]] for key in CHANGE_KEYS if key in entry}
    return {"started": entry["started"], "versions": entry["versions"]} | changes
