"""Stores in zip files, as replication packages hold them."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from shapmill.core.errors import InputError, listing
from shapmill.store.files import METADATA, STUDY


def is_archive(path: Path) -> bool:
    """Whether the path names a zip file, or a place inside one."""
    file = _existing_part(path)
    return file.is_file() and (file.suffix.lower() == ".zip" or zipfile.is_zipfile(file))


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A temporary copy, since reports read parts of files and compressed ones allow no seeking."""
    file = _existing_part(path)
    with tempfile.TemporaryDirectory(prefix="shapmill-") as folder:
        try:
            with zipfile.ZipFile(file) as archive:
                for member in archive.infolist():  # Windows PowerShell writes backslashes
                    member.filename = member.filename.replace("\\", "/")
                names = {member: PurePosixPath(member.filename) for member in archive.infolist()}
                inner = _store_among(list(names.values()), file, path.relative_to(file))
                wanted = (member for member, place in names.items() if place.is_relative_to(inner))
                archive.extractall(folder, wanted)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(
                f"{file} cannot be unpacked: {error}. Get it again, or unpack it with another tool."
            ) from error
        yield Path(folder, inner)


def _existing_part(path: Path) -> Path:
    return next((part for part in (path, *path.parents) if part.exists()), path)


def _store_among(names: list[PurePosixPath], file: Path, within: Path) -> PurePosixPath:
    marks = (name for name in names if name.parts[-2:] == (STUDY, METADATA))
    found = {mark.parents[1] for mark in marks if ".." not in mark.parts and not mark.anchor}
    found = {store for store in found if store.is_relative_to(within)}
    # What a displaced run has left inside a store is a store too.
    stores = sorted(store for store in found if found.isdisjoint(store.parents))
    if not stores:
        raise InputError(f"There is no shapmill store in {file / within}.")
    if len(stores) > 1:
        raise InputError(
            f"{file} holds several stores: {listing(map(str, stores))}. "
            f"Name one, as in {file / stores[0]}."
        )
    return stores[0]
