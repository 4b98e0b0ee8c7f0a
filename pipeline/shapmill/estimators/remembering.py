"""Fits are kept, so that an unchanged table is not fitted again.

They are keyed by all that they depend on, this code included, and live in the user's cache rather
than in the store, which reading never changes.
"""

import hashlib
import os
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from shapmill.core.arrays import Floats

MOST_FILES = 1024
MOST_BYTES = 2**21  # in one file


def key_of(*parts: ArrayLike) -> str:
    digest = hashlib.blake2b(digest_size=20)
    for array in map(np.ascontiguousarray, parts):
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()


def remembered(key: str, fit: Callable[[], Floats], shape: tuple[int, ...]) -> Floats:
    """A cache that cannot be read or written costs only time."""
    with suppress(OSError, RuntimeError, ValueError):
        kept = _file(key).read_bytes()
        if kept[-4:] == _checksum(kept[:-4]):
            return np.frombuffer(kept[:-4]).reshape(shape)
    if (found := fit()).nbytes <= MOST_BYTES:
        with suppress(OSError, RuntimeError):
            _keep(_file(key), found.tobytes())
    return found


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


def _file(key: str) -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return root / "shapmill" / f"{_code_key()}-{key}.fit"


@cache
def _code_key() -> str:
    package = Path(__file__).parents[1]
    files = [*package.glob("estimators/**/*.py"), *package.glob("games/*.py")]
    return key_of(np.__version__, *(np.fromfile(file, np.uint8) for file in sorted(files)))[:12]


def _keep(file: Path, data: bytes) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=file.parent, suffix=".fit", delete=False) as draft:
        draft.write(data + _checksum(data))
    Path(draft.name).replace(file)
    if len(kept := list(file.parent.glob("*.fit"))) > MOST_FILES:
        for old in sorted(kept, key=lambda path: path.stat().st_mtime)[: MOST_FILES // 4]:
            old.unlink()
