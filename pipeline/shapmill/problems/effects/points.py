"""Scrambled Sobol' points, addressed by draw. These formulas are part of the store format.

Draw k is point k // 8 of scramble k % 8, and draws -1, -2 and so on do the same with eight further
scrambles. Only Joe and Kuo's direction numbers come from SciPy; the scrambling is a hash, so no
library's random generator has a say in it.
"""

from functools import lru_cache
from hashlib import shake_128

import numpy as np
from numpy.typing import NDArray

from shapmill.core.arrays import Floats, Ints

SCRAMBLES = 8
_Digits = NDArray[np.uint32]  # binary digits of a number in [0, 1), the first in the lowest bit
_MIRRORED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], dtype=np.uint8)


def uniforms(seed: int, draws: Ints, dimensions: range) -> Floats:
    """Shaped (draws, dimensions). Each point is uniform, and scrambles are independent."""
    index, scramble = np.divmod(np.where(draws < 0, -1 - draws, draws), SCRAMBLES)
    digits = np.zeros((len(draws), len(dimensions)), dtype=np.uint32)
    for bit in range(int(index.max(initial=0)).bit_length()):
        digits[index >> bit & 1 == 1] ^= _direction(bit, dimensions)
    shift, factor = _keys(seed, dimensions)[:, scramble + SCRAMBLES * (draws < 0)]
    return (_mirrored(_scrambled(digits, shift, factor)) + 0.5) / 2**32


def _scrambled(digits: _Digits, shift: _Digits, factor: _Digits) -> _Digits:
    """Nested scrambling by a Laine-Karras hash: each digit's flip depends on those before it."""
    digits = digits ^ digits * np.uint32(0x3D20ADEA)
    digits = (digits + shift) * (factor | np.uint32(1))
    digits ^= digits * np.uint32(0x05526C56)
    return digits ^ digits * np.uint32(0x53A22864)


def _mirrored(words: _Digits) -> _Digits:
    return _MIRRORED_BYTES[words.view(np.uint8)].view(np.uint32).byteswap()


@lru_cache(maxsize=256)
def _direction(bit: int, dimensions: range) -> _Digits:
    from scipy.stats import qmc

    # In Gray-code order, this point is one direction number alone.
    point = qmc.Sobol(dimensions.stop, scramble=False).fast_forward((2 << bit) - 1).random(1)[0]
    return _mirrored((point[dimensions.start :] * 2**32).astype(np.uint32))


@lru_cache(maxsize=16)
def _keys(seed: int, dimensions: range) -> _Digits:
    """Two words for each scramble and dimension, shaped (2, scrambles, dimensions)."""
    hashes = (shake_128(f"{seed}:{d}".encode()).digest(16 * SCRAMBLES) for d in dimensions)
    words = np.frombuffer(b"".join(hashes), dtype="<u4")
    return np.ascontiguousarray(words.reshape(-1, 2 * SCRAMBLES, 2).T)
