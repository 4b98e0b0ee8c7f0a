"""The root's metadata, which holds the manifest and every array's lineage. Writing it commits."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from shapmill.core.errors import InputError
from shapmill.store.arrays import StoredArray
from shapmill.store.files import MARK, METADATA, STUDY, content_of
from shapmill.store.lineage import Lineage
from shapmill.store.manifest import Manifest, attributes_of, manifest_from
from shapmill.store.shards import Grid

FORMAT = 2
_SPARE = f"{STUDY}/{METADATA}"
_GROUP = {"zarr_format": "3", "node_type": '"group"'}


@dataclass(frozen=True)
class Commit:
    number: int
    manifest: Manifest
    arrays: dict[str, StoredArray]
    source: str = METADATA  # the file that it was read from


def read_commits(store: Path) -> Iterator[Commit]:
    """Those of the root and its spare that are intact, of this format and distinct, later first."""
    # The spare is written after the root, so read it first.
    spare, root = (_attributes(store, file) for file in (_SPARE, METADATA))
    copies = {METADATA: root, _SPARE: None if spare == root else spare}
    intact = [(file, found) for file, found in copies.items() if found]
    for file, found in sorted(intact, key=lambda pair: -pair[1]["commit"]):
        arrays = {
            name: StoredArray(store, name, Grid(**each["grid"]), Lineage.of(each["rows"]))
            for name, each in found["arrays"].items()
            if name.isidentifier()
        }
        yield Commit(found["commit"], manifest_from(found, store), arrays, file)


def _attributes(store: Path, file: str) -> dict[str, Any] | None:
    try:
        attributes: dict[str, Any] = json.loads(content_of(store / file))["attributes"]
        is_newer = attributes[MARK] > FORMAT
        is_intact = attributes.pop("checksum") == zlib.crc32(json.dumps(attributes).encode())
    except (ValueError, KeyError, TypeError):
        return None
    if is_newer:
        raise InputError(f"{store} was written by a newer shapmill. Upgrade to open it.")
    return attributes if is_intact and attributes[MARK] == FORMAT else None


def manifest_texts(manifest: Manifest, store: Path) -> dict[str, str]:
    """Each attribute as JSON. A study may hold megabytes, too many to encode for each commit."""
    attributes = attributes_of(manifest, store)
    return {key: json.dumps(value, allow_nan=False) for key, value in attributes.items()}


def documents(commit: Commit, manifest: dict[str, str]) -> dict[str, bytes]:
    """Each file of metadata, the root's first. The arrays' own are for other readers."""
    arrays = {
        name: {"grid": asdict(array.grid), "rows": array.lineage.spans}
        for name, array in commit.arrays.items()
    }
    texts = {MARK: str(FORMAT), "commit": str(commit.number), "arrays": json.dumps(arrays)}
    texts |= manifest
    texts["checksum"] = str(zlib.crc32(_joined(texts).encode()))
    group = _GROUP | {"attributes": _joined(texts)}
    own = {name: json.dumps(a.grid.metadata(len(a))) for name, a in commit.arrays.items()}
    consolidated = {"kind": '"inline"', "must_understand": "false", "metadata": _joined(own)}
    files = {
        METADATA: _joined(group | {"consolidated_metadata": _joined(consolidated)}),
        _SPARE: _joined(group),
        **{f"{name}/{METADATA}": text for name, text in own.items()},
    }
    return {file: text.encode() for file, text in files.items()}


def _joined(texts: dict[str, str]) -> str:
    """As `json.dumps` would write a dict, from the JSON of its values."""
    return "{" + ", ".join(f"{json.dumps(key)}: {text}" for key, text in texts.items()) + "}"
