"""Which coalitions read an input: the bits set in all of them, and those set in any.

That describes the smallest subcube that holds them, and so can only err towards too many.
"""

from collections.abc import Sequence

import numpy as np

from shapmill.core.arrays import Bools, Words
from shapmill.core.masks import words_from_ints

Readers = tuple[int, int]
EVERYONE: Readers = (0, -1)


def joined(one: Sequence[int], other: Sequence[int]) -> Readers:
    return one[0] & other[0], one[1] | other[1]


def are_among(masks: Words, readers: Sequence[int]) -> Bools:
    bits = 64 * masks.shape[1]
    always, ever = words_from_ints([each & ((1 << bits) - 1) for each in readers], bits)
    return np.asarray((((masks & always) == always) & ((masks & ~ever) == 0)).all(axis=1))
