"""Zarr's sharded arrays, with a stamp in each file that says whose rows it holds.

A file is an index, the stamp, and then the chunks of some rows side by side. Zarr's specification
lets a shard hold bytes that its index does not point to, so other readers pass the stamp by.
"""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, TypeVar

import google_crc32c
import numcodecs
import numpy as np
from numpy.typing import NDArray

from shapmill.store.files import patiently
from shapmill.store.lineage import Lineage

STRING = "string"
_FILLS = {"float64": np.nan, STRING: ""}
_CRC_BYTES = 4
_CHUNKS_AT_A_TIME = 8  # which stay in the cache while they are checked
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
_BLOSC = numcodecs.Blosc("lz4", clevel=1, shuffle=numcodecs.Blosc.SHUFFLE)
numcodecs.blosc.use_threads = False  # as Zarr sets it; chunks are too small to gain

_ReadBytes = Callable[[int, int], NDArray[np.uint8]]  # from a start to a stop
_Result = TypeVar("_Result")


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
        found = _with_file(self.path, partial(self.checked_chunks, chunks))
        return list(map(_BLOSC.decode, found))

    def checked_chunks(self, chunks: range, read: _ReadBytes) -> list[NDArray[np.uint8]]:
        first, *stops = self.offsets[chunks.start : chunks.stop + 1].tolist()
        content, checksums = read(first, stops[-1]), self.checksums[chunks.start : chunks.stop]
        spans = zip(pairwise([first, *stops]), checksums.tolist(), strict=True)
        return [checked(content[start - first : stop - first], crc) for (start, stop), crc in spans]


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

    def inspect_open(read: _ReadBytes) -> Shard:
        index = np.frombuffer(checked(read(0, _index_bytes(grid))), dtype="<u8")
        offsets = np.append(index[::2], index[-2] + index[-1])
        stamp = json.loads(checked(read(_index_bytes(grid), int(offsets[0]))).tobytes())
        if (stamp["key"], stamp["meaning"]) != (key, grid.meaning):
            raise DamageError
        shard = Shard(path, Lineage.of(stamp["rows"]), offsets, np.array(stamp["crc32c"], "<u4"))
        for start in range(0, grid.n_chunks, _CHUNKS_AT_A_TIME):
            shard.checked_chunks(range(start, start + _CHUNKS_AT_A_TIME), read)
        return shard

    return _with_file(path, inspect_open)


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


def _with_file(path: Path, action: Callable[[_ReadBytes], _Result]) -> _Result:
    """All that the action reads is of one file, even if that is being replaced."""

    def attempt() -> _Result:
        with path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size

            def read(start: int, stop: int) -> NDArray[np.uint8]:
                if not start < stop <= size:
                    raise DamageError
                return np.frombuffer(os.pread(file.fileno(), stop - start, start), dtype=np.uint8)

            return action(read)

    try:
        return patiently(attempt)
    except FileNotFoundError as error:
        raise DamageError from error
