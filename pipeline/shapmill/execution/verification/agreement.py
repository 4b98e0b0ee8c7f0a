"""Whether two results of one simulation are the same, for the purpose of a decomposition.

Solvers and threads differ in the last digits. So a gap is judged against the spread of the
results, which is what the values are made of.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from shapmill.core.arrays import Bools, Floats

_ROUNDING = 1e-11  # of the level
_HARMLESS = 2e-4  # of the spread
# A gap within a solver's tolerance of the level may be this much more of the spread.
_SOLVER_TOLERANCE, _TOLERABLE = 2e-5, 1e-2
_RESIDUAL = 1e-4  # of its level or the other outputs': what a solver left over
_CONSTANT = 4e-6  # of the level
_UNSEEN = 1e-5  # of the spread: below the digits that a table shows


class Agreement(NamedTuple):
    """By column."""

    gaps: Floats
    differs: Bools
    is_felt: Bools  # it agrees, but the gap could show in a table
    resolves: Bools  # it agrees, and varies by far more than the gap
    is_residual: Bools  # its gap is tiny, but so is its spread
    is_near_miss: Bools  # it agrees only for its spread, as two random draws may by chance


def are_same(one: Floats, other: Floats) -> Bools:
    return np.asarray((one == other) | (np.isnan(one) & np.isnan(other)))


def agreement(one: Floats, other: Floats, results: Iterable[Floats]) -> Agreement:
    """`results` has a row for each of some simulations."""
    with np.errstate(all="ignore"):
        level, spread = _level_and_spread(results, len(one))
        gaps = np.abs(one - other)
    gaps[np.isnan(gaps)] = np.inf
    gaps[are_same(one, other)] = 0
    is_solvers = gaps <= _SOLVER_TOLERANCE * np.maximum(level, 1)  # theirs are absolute too
    is_small = (gaps <= _HARMLESS * spread) | (is_solvers & (gaps <= _TOLERABLE * spread))
    resolves = is_small & (spread > _ROUNDING * level)
    is_rounding = gaps <= _ROUNDING * np.maximum(level, np.minimum(level.max(), 1))
    # An output that no group moves has only its last digits to show, and need not stop the rest.
    scale = np.maximum(level * resolves.any(), min(level[resolves].max(initial=0), 1))
    is_minor = gaps <= _RESIDUAL * scale
    is_constant = resolves.any() & (gaps <= _CONSTANT * level)
    agrees = is_small | is_rounding | is_constant
    is_felt = agrees & ~is_rounding & (gaps > _UNSEEN * spread)
    is_near_miss = resolves & (gaps > _CONSTANT * np.maximum(level, 1))
    return Agreement(
        gaps, ~(agrees | is_minor), is_felt, resolves, ~agrees & is_minor, is_near_miss
    )


def _level_and_spread(results: Iterable[Floats], width: int) -> tuple[Floats, Floats]:
    """Of the finite values. Row by row, since wide ones would be too large to stack."""
    low, high = np.full(width, np.nan), np.full(width, np.nan)
    for values in results:
        is_finite = np.isfinite(values)
        np.fmin(low, values, out=low, where=is_finite)
        np.fmax(high, values, out=high, where=is_finite)
    spread = np.nan_to_num(high - low, copy=False)
    level = np.fmax(np.abs(low, out=low), np.abs(high, out=high), out=high)
    return np.nan_to_num(level, copy=False), spread
