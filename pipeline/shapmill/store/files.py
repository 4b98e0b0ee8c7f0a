"""Writes that survive a crash, and JSON documents that show damage."""

import json
import os
import zlib
from pathlib import Path
from typing import Any

from shapmill.core.errors import InputError

FORMAT = 1
METADATA = "zarr.json"
STUDY = "study"  # a subgroup, so that files which are not Zarr's stay out of the root's listing


def replace_file(path: Path, content: bytes, sync: bool = True) -> None:
    """After a crash at any moment the file is either as it was or complete."""
    make_directory(path.parent)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if sync:
        sync_directory(path.parent)


def make_directory(path: Path) -> None:
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(exist_ok=True)
        sync_directory(path.parent)


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_group(
    store: Path, name: str, attributes: dict[str, Any], arrays: dict[str, Any] | None = None
) -> None:
    """A Zarr group's metadata, with its arrays' metadata consolidated in it, and a spare copy."""
    document: dict[str, Any] = {"zarr_format": 3, "node_type": "group"}
    document["attributes"] = attributes | {"checksum": _checksum(attributes, arrays)}
    if arrays is not None:
        consolidated = {"kind": "inline", "must_understand": False, "metadata": arrays}
        document["consolidated_metadata"] = consolidated
    content = json.dumps(document, allow_nan=False).encode()
    original, spare = _copies(store, name)
    replace_file(original, content)
    replace_file(spare, content, sync=False)


def read_group(store: Path, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """What `write_group` wrote."""
    for file in _copies(store, name):
        try:
            document = json.loads(file.read_bytes())
            attributes = document["attributes"]
            arrays = (document.get("consolidated_metadata") or {}).get("metadata")
            is_newer = attributes.get("shapmill_format", FORMAT) > FORMAT
            is_intact = attributes.pop("checksum") == _checksum(attributes, arrays)
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            continue
        if is_newer:
            raise InputError(f"{store} was written by a newer shapmill. Upgrade to open it.")
        if is_intact:
            return attributes, arrays or {}
    raise InputError(
        f"{store / name / METADATA} and its spare are missing or damaged, so the store cannot be "
        "read. Restore that file from a backup; nothing has been changed."
    )


def _copies(store: Path, name: str) -> tuple[Path, Path]:
    return store / name / METADATA, store / STUDY / f"spare-{name or 'root'}.json"


def _checksum(attributes: dict[str, Any], arrays: dict[str, Any] | None) -> int:
    return zlib.crc32(json.dumps([attributes, arrays]).encode())


def is_unused(path: Path) -> bool:
    """Whether this is an empty folder, or one in which a store was begun and never finished."""
    if not path.is_dir() or any(file.exists() for file in _copies(path, "")):
        return False
    names = {entry.name for entry in path.iterdir() if not entry.name.startswith(".")}
    return not names or (
        names == {STUDY} and (not any((path / STUDY).iterdir()) or (path / STUDY / "lock").exists())
    )


def holds_store(folder: str | Path) -> bool:
    """A quick look, for walks that pass stores by."""
    return os.path.lexists(Path(folder, STUDY, METADATA))


def is_store(path: Path) -> bool:
    root, spare = _copies(path, "")
    return spare.is_file() or (root.is_file() and b"shapmill_format" in root.read_bytes())


def require_store(path: Path) -> None:
    if is_store(path):
        return
    if not path.exists() or is_unused(path):
        raise InputError(f"There is no store at {path}. `shapmill run STUDY` makes one.")
    raise InputError(
        f"{path} is not a shapmill store, and has been left as it is. "
        "Give the path of a store or, to start one, of a new or empty folder."
    )
