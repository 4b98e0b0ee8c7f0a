"""The array types used throughout, and ways through arrays that are too large to copy."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Words = NDArray[np.uint64]

VALUES_IN_CACHE = 2**16  # a piece this large is passed over again and again at little cost


def pieces(width: int, height: int, least: int = 1) -> list[slice]:
    """The columns of an array, in runs of at least `least` that otherwise fit in the cache."""
    step = max(least, VALUES_IN_CACHE // height)
    return [slice(start, start + step) for start in range(0, width, step)]


def anywhere(test: Callable[[Floats], Bools], array: Floats) -> bool:
    """`test(array).any()`, without a temporary as large as the array."""
    if array.size <= VALUES_IN_CACHE:
        return bool(test(array).any())
    runs = np.nditer(array, ["external_loop", "buffered"], buffersize=VALUES_IN_CACHE)
    return any(test(np.asarray(run)).any() for run in runs)


def is_blank(array: Floats) -> bool:
    return not anywhere(lambda run: ~np.isnan(run), array)


def blank(*shape: int) -> Floats:
    """NaN throughout. It is read-only, and takes no room."""
    return np.broadcast_to(np.nan, shape)
