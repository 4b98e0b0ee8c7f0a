"""Fits are kept, so that an unchanged table is not fitted again.

They are keyed by all that they depend on, this code included, and live in the user's cache rather
than in the store, which reading never changes.
"""

import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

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


def remembered(key: str, fit: Callable[[], Sequence[Floats]]) -> Sequence[Floats]:
    """A cache that cannot be read or written costs only time."""
    with (
        suppress(OSError, RuntimeError, ValueError, EOFError, BadZipFile),
        np.load(_file(key)) as kept,
    ):
        return list(kept.values())
    arrays = fit()
    if sum(array.nbytes for array in arrays) <= MOST_BYTES:
        with suppress(OSError, RuntimeError):
            _keep(_file(key), arrays)
    return arrays


def _file(key: str) -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return root / "shapmill" / f"{_code_key()}-{key}.npz"


@cache
def _code_key() -> str:
    package = Path(__file__).parents[1]
    files = [*package.glob("estimators/**/*.py"), *package.glob("games/*.py")]
    return key_of(np.__version__, *(np.fromfile(file, np.uint8) for file in sorted(files)))[:12]


def _keep(file: Path, arrays: Sequence[Floats]) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=file.parent, suffix=".npz", delete=False) as draft:
        np.savez(draft, *arrays)
    Path(draft.name).replace(file)
    if len(kept := list(file.parent.glob("*.npz"))) > MOST_FILES:
        for old in sorted(kept, key=lambda path: path.stat().st_mtime)[: MOST_FILES // 4]:
            old.unlink()
