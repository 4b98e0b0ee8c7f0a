"""Zarr's sharded arrays, with a stamp in each file that says whose rows it holds.

A file is an index, the stamp, and then the chunks of some rows side by side. Zarr's specification
lets a shard hold bytes that its index does not point to, so other readers pass the stamp by.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import google_crc32c
import numcodecs
import numpy as np
from numpy.typing import NDArray

from shapmill.store.files import patiently
from shapmill.store.lineage import Lineage

STRING = "string"
_FILLS = {"float64": np.nan, STRING: ""}
_CRC_BYTES = 4
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
_BLOSC = numcodecs.Blosc("lz4", clevel=5, shuffle=numcodecs.Blosc.SHUFFLE)
numcodecs.blosc.use_threads = False  # as Zarr sets it; chunks are too small to gain


class DamageError(Exception):
    """Bytes are missing, or are not those that were written."""


@dataclass(frozen=True)
class Grid:
    """How an array is cut into files of rows, and each file into chunks of columns."""

    dtype: str
    dimensions: Sequence[str]
    file_rows: int
    width: int = 1
    chunk_width: int = 1
    prefix: str = "c."  # or none: Zarr has two ways to name files
    meaning: str = ""  # a digest of what the columns stand for

    @property
    def n_chunks(self) -> int:
        return -(-self.width // self.chunk_width)

    @cached_property
    def numpy_dtype(self) -> np.dtype[Any]:
        return np.dtype(object if self.dtype == STRING else self.dtype).newbyteorder("<")

    def file_name(self, file: int, column: int = 0) -> str:
        return self.prefix + ".".join(map(str, self._axes(file, column)))

    def blank(self, *shape: int) -> NDArray[Any]:
        return np.full(shape, _FILLS.get(self.dtype, 0), dtype=self.numpy_dtype)

    def metadata(self, length: int) -> dict[str, Any]:
        """The array's `zarr.json`."""
        is_text = self.dtype == STRING
        blosc = {"cname": _BLOSC.cname, "clevel": _BLOSC.clevel, "shuffle": "shuffle"}
        blosc |= {"typesize": 1 if is_text else self.numpy_dtype.itemsize, "blocksize": 0}
        sharding = {
            "chunk_shape": self._axes(self.file_rows, self.chunk_width),
            "codecs": [
                {"name": "vlen-utf8", "configuration": {}} if is_text else _LITTLE_ENDIAN,
                {"name": "blosc", "configuration": blosc},
                {"name": "crc32c"},
            ],
            "index_codecs": [_LITTLE_ENDIAN, {"name": "crc32c"}],
            "index_location": "start",
        }
        shard = self._axes(self.file_rows, self.n_chunks * self.chunk_width)
        naming = "default" if self.prefix else "v2"
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self._axes(length, self.width),
            "data_type": self.dtype,
            "dimension_names": list(self.dimensions),
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard}},
            "chunk_key_encoding": {"name": naming, "configuration": {"separator": "."}},
            "fill_value": "NaN" if self.dtype == "float64" else _FILLS.get(self.dtype, 0),
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "attributes": {},
        }

    def _axes(self, rows: int, columns: int) -> list[int]:
        return [rows, columns][: len(self.dimensions)]

    def compressed(self, data: NDArray[Any]) -> bytes:
        """One chunk, from up to a file's rows and a chunk's columns."""
        if data.shape != (self.file_rows, self.chunk_width):
            data, given = self.blank(self.file_rows, self.chunk_width), data
            data[: len(given), : given.shape[1]] = given
        if self.dtype == STRING:
            return bytes(_BLOSC.encode(numcodecs.VLenUTF8().encode(data)))
        return bytes(_BLOSC.encode(np.ascontiguousarray(data, self.numpy_dtype)))

    def decoded(self, content: bytes) -> NDArray[Any]:
        """One chunk, from its bytes once they have been decompressed."""
        if self.dtype == STRING:
            data = numcodecs.VLenUTF8().decode(content)
        else:
            data = np.frombuffer(content, self.numpy_dtype)
        return np.reshape(data, (self.file_rows, self.chunk_width))


@dataclass(frozen=True)
class Shard:
    """A file as it was when it was written or inspected. Whatever is read later must match."""

    path: Path
    lineage: Lineage
    offsets: NDArray[np.uint64]  # of each chunk, and of the end
    checksums: NDArray[np.uint32]

    def read(self, chunks: range) -> list[bytes]:
        """Decompressed."""
        offsets = self.offsets[chunks.start : chunks.stop + 1].tolist()
        content = _read(self.path, offsets[0], offsets[-1] - offsets[0])
        checksums = self.checksums[chunks.start : chunks.stop].tolist()
        return [
            _BLOSC.decode(checked(content[start - offsets[0] : stop - offsets[0]], checksum))
            for start, stop, checksum in zip(offsets, offsets[1:], checksums, strict=False)
        ]


def pack(
    path: Path, grid: Grid, key: str, data: NDArray[Any], lineage: Lineage
) -> tuple[Shard, list[bytes]]:
    """A file's shard and its bytes. `key` names the array and the file's place in it."""
    starts = range(0, grid.width, grid.chunk_width)
    chunks = [grid.compressed(data[:, start : start + grid.chunk_width]) for start in starts]
    checksums = np.array([google_crc32c.value(chunk) for chunk in chunks], dtype="<u4")
    facts = {"key": key, "meaning": grid.meaning, "rows": lineage.spans}
    stamp = _sealed(json.dumps(facts | {"crc32c": checksums.tolist()}).encode())
    sizes = [len(chunk) + _CRC_BYTES for chunk in chunks]
    offsets = np.array([*accumulate(sizes, initial=_index_bytes(grid) + len(stamp))], dtype="<u8")
    parts = [_sealed(np.column_stack([offsets[:-1], np.diff(offsets)]).tobytes()), stamp]
    for chunk, checksum in zip(chunks, checksums, strict=True):
        parts += chunk, checksum.tobytes()
    return Shard(path, lineage, offsets, checksums), parts


def inspect(path: Path, grid: Grid, key: str) -> Shard:
    """The shard that a file holds, with every byte checked."""
    content = _read(path, 0)
    index = np.frombuffer(checked(content[: _index_bytes(grid)]), dtype="<u8")
    if len(index) != 2 * grid.n_chunks:
        raise DamageError
    offsets = np.append(index[::2], index[-2] + index[-1])
    try:
        stamp = json.loads(checked(content[_index_bytes(grid) : int(offsets[0])]).tobytes())
        if (stamp["key"], stamp["meaning"]) != (key, grid.meaning):
            raise DamageError
        for start, stop, checksum in zip(offsets[:-1], offsets[1:], stamp["crc32c"], strict=True):
            checked(content[start:stop], checksum)
    except ValueError as error:  # as after another program has rewritten the file
        raise DamageError from error
    return Shard(path, Lineage.of(stamp["rows"]), offsets, np.array(stamp["crc32c"], dtype="<u4"))


def checked(content: NDArray[np.uint8], expected: int | None = None) -> NDArray[np.uint8]:
    """Without the CRC-32C that they end in."""
    body, found = content[:-_CRC_BYTES], int.from_bytes(content[-_CRC_BYTES:].tobytes(), "little")
    if not len(body) or google_crc32c.value(body) != found or expected not in (None, found):
        raise DamageError
    return body


def _sealed(content: bytes) -> bytes:
    return content + int(google_crc32c.value(content)).to_bytes(_CRC_BYTES, "little")


def _index_bytes(grid: Grid) -> int:
    return 16 * grid.n_chunks + _CRC_BYTES


def _read(path: Path, start: int, size: int = -1) -> NDArray[np.uint8]:
    def read() -> bytes:
        with path.open("rb") as file:
            file.seek(start)
            return file.read(size)

    try:
        return np.frombuffer(patiently(read), dtype=np.uint8)
    except FileNotFoundError as error:
        raise DamageError from error
