"""Zarr arrays whose writes are synced and whose damaged chunks are noticed."""

import asyncio
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.abc.buffer import Buffer
from zarr.storage import LocalStore, StorePath

from shapmill.core.errors import InputError, RunError
from shapmill.store.files import replace_file

Metadata = dict[str, Any]
_FILLS = {"float64": "NaN", "string": ""}


def new_metadata(dtype: str, chunks: dict[str, int], trailing: tuple[int, ...] = ()) -> Metadata:
    """An array with no rows yet. `chunks` has the chunk length of each named dimension."""
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [0, *trailing],
        "data_type": dtype,
        "dimension_names": list(chunks),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(chunks.values())}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": _FILLS.get(dtype, 0),
        "codecs": _codecs(dtype),
        "attributes": {},
    }


def _codecs(dtype: str) -> list[dict[str, Any]]:
    serializer: dict[str, Any] = {"name": "bytes", "configuration": {"endian": "little"}}
    if dtype == "string":
        serializer = {"name": "vlen-utf8", "configuration": {}}
    compressor = {"name": "zstd", "configuration": {"level": 1, "checksum": False}}
    return [serializer, compressor, {"name": "crc32c"}]


class _SyncedStore(LocalStore):
    async def set(self, key: str, value: Buffer) -> None:
        await asyncio.to_thread(replace_file, self.root / key, value.to_bytes())


class _StrictStore(LocalStore):
    """Zarr would read a deleted chunk as the fill value."""

    async def get(self, key: str, *args: Any, **kwargs: Any) -> Buffer:
        if (content := await super().get(key, *args, **kwargs)) is None:
            raise ValueError(f"{key} is missing")
        return content


class StoredArray:
    """One array, as long as its metadata says, whatever else has reached the disk."""

    def __init__(self, store: Path, name: str, metadata: Metadata) -> None:
        if metadata["codecs"] != _codecs(metadata["data_type"]):
            raise InputError(f"{store / name} is not encoded as shapmill writes it.")
        self.store, self.name, self.metadata = store, name, metadata
        self.shape: list[int] = metadata["shape"]
        self.chunks: list[int] = metadata["chunk_grid"]["configuration"]["chunk_shape"]

    def extended(self, data: NDArray[Any]) -> "StoredArray":
        shape = [self.shape[0] + len(data), *self.shape[1:]]
        longer = StoredArray(self.store, self.name, self.metadata | {"shape": shape})
        try:
            if self.shape[0] % self.chunks[0]:  # Zarr would fill a lost last chunk in silently
                self._open(_StrictStore(self.store, read_only=True))[-1:]
            longer.write(slice(self.shape[0], shape[0]), data)
        except (ValueError, RuntimeError) as error:
            raise RunError(
                f"{self.store / self.name} was damaged during the run. Run again to repair it."
            ) from error
        return longer

    def apart_from(self, other: "StoredArray | None") -> "StoredArray":
        """With chunk names unlike those of `other`, so as to replace it in a single commit."""
        if other is None or other.metadata["chunk_key_encoding"]["name"] != "default":
            return self
        encoding = {"name": "v2", "configuration": {"separator": "."}}
        return StoredArray(self.store, self.name, self.metadata | {"chunk_key_encoding": encoding})

    def chunk_files(self, row_of_chunks: str = "[0-9]*") -> list[Path]:
        prefix = "c." if self.metadata["chunk_key_encoding"]["name"] == "default" else ""
        pattern = prefix + row_of_chunks + ".*" * (len(self.shape) - 1)
        return list((self.store / self.name).glob(pattern))

    def write(self, rows: slice, data: Any) -> None:
        self._open(_SyncedStore(self.store))[rows] = data

    def read(self, *columns: slice) -> tuple[NDArray[Any], list[slice]]:
        """The data, and the ranges of rows that damage has spoilt. Those hold the fill value."""
        array = self._open(_StrictStore(self.store, read_only=True))
        try:
            return np.asarray(array[(slice(None), *columns)]), []
        except (ValueError, RuntimeError):
            return self._salvage(array, columns)

    def _salvage(
        self, array: "zarr.Array[Any]", columns: tuple[slice, ...]
    ) -> tuple[NDArray[Any], list[slice]]:
        trailing = np.empty((0, *self.shape[1:]))[(slice(None), *columns)].shape[1:]
        data = np.full((self.shape[0], *trailing), array.fill_value, dtype=array.dtype)
        damaged = []
        for start in range(0, self.shape[0], self.chunks[0]):
            rows = slice(start, min(start + self.chunks[0], self.shape[0]))
            try:
                data[rows] = array[(rows, *columns)]
            except (ValueError, RuntimeError):
                damaged.append(rows)
        return data, damaged

    def blank(self, rows: slice) -> None:
        """Replace the chunks of some rows, which may not be readable, by the fill value."""
        for file in self.chunk_files(str(rows.start // self.chunks[0])):
            file.unlink()
        array = self._open(_SyncedStore(self.store))
        array[rows] = array.fill_value

    def _open(self, store: LocalStore) -> "zarr.Array[Any]":
        where = StorePath(store, self.name)
        config: Any = {"write_empty_chunks": True}
        return zarr.Array(zarr.AsyncArray(self.metadata, where, config))  # type: ignore[call-overload]
