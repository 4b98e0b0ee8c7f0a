"""Puts outputs on one scale, and picks a few to speak for many."""

import numpy as np

from shapmill.core.arrays import Floats

MOST_REPRESENTATIVES = 3
MOST_JUDGES = 64


def standardised(levels: Floats) -> Floats:
    """Columns with mean 0 and variance 1. NaN, and a column that never changes, become 0."""
    known = np.isfinite(levels)
    count = np.maximum(known.sum(axis=0), 1)
    lowest = np.min(levels, axis=0, where=known, initial=np.inf)
    above = np.subtract(levels, lowest, where=known, out=np.zeros(levels.shape))
    above /= np.where(above.any(axis=0), above.max(axis=0, initial=0), 1)
    centred = known * (above - above.sum(axis=0) / count)
    spread = np.sqrt((centred**2).sum(axis=0) / count)
    return np.asarray(centred / np.where(spread > 0, spread, 1))


def representatives(levels: Floats) -> list[int]:
    """Columns that vary, each the one that best explains what those before it leave."""
    rest = standardised(levels)
    chosen: list[int] = []
    while len(chosen) < MOST_REPRESENTATIVES and np.abs(rest).max(initial=0) > 1e-4:
        sizes = np.einsum("rc,rc->c", rest, rest)
        judges = rest[:, :: 1 + rest.shape[1] // MOST_JUDGES]
        explained = ((judges.T @ rest) ** 2).sum(axis=0) + sizes**2
        # Near ties go to the first, so that rounding does not choose.
        best = int(np.argmax(explained >= 0.999 * explained.max()))
        rest -= np.outer(rest[:, best], rest[:, best] @ rest / sizes[best])
        chosen.append(best)
    return chosen
