"""What a full table says beside the Shapley values: single steps, their range, interactions."""

from dataclasses import dataclass

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.decomposition import pieces
from shapmill.games.shapley import size_weights, steps

MOST_FIGURES = 2**26  # for one output: 0.5 GB
LONG_ROW = 2**10  # numpy reduces across rows quickly only when they are about this long


@dataclass(frozen=True)
class Measures:
    """Arrays shaped (groups, columns). A figure that depends on a NaN level is NaN."""

    ceteris_paribus: Floats  # g(i): the step of going first
    leave_one_out: Floats  # g(N) - g(N - i): the step of going last
    ordering_min: Floats  # the least step in any ordering
    ordering_max: Floats
    interactions: Floats  # (groups, groups, columns), NaN on the diagonal

    @property
    def by_group(self) -> dict[str, Floats]:
        return {name: array for name, array in vars(self).items() if name != "interactions"}


def are_too_many(n_groups: int, cells: int) -> bool:
    return (n_groups**2 + 4 * n_groups) * cells > MOST_FIGURES


def measures(levels: Floats) -> Measures:
    """The measures of a table shaped (2**n, columns), whose row is the mask."""
    n_groups, n_columns = len(levels).bit_length() - 1, levels.shape[1]
    least, most = np.empty((2, n_groups, n_columns))
    interactions = np.empty((n_groups, n_groups, n_columns))
    weights = _interaction_weights(n_groups)
    for columns in pieces(n_columns, len(levels)):
        block = np.ascontiguousarray(levels[:, columns])
        for group in range(n_groups):
            least[group, columns], most[group, columns] = _extremes(steps(block, group))
        interactions[..., columns] = _interactions(block - block[0], weights)

    additive = least == most  # such a group interacts with none, whatever rounding says
    interactions[additive[:, None] | additive] = 0
    interactions[np.diag_indices(n_groups)] = np.nan
    bits = 1 << np.arange(n_groups)
    return Measures(
        levels[bits] - levels[0], levels[-1] - levels[-1 - bits], least, most, interactions
    )


def _extremes(values: Floats) -> tuple[Floats, Floats]:
    """The least and greatest in each column. The number of rows is a power of two."""
    n_rows, n_columns = values.shape
    folded = values.reshape(n_rows // min(n_rows, 1 << (LONG_ROW // n_columns).bit_length()), -1)
    return (
        folded.min(axis=0).reshape(-1, n_columns).min(axis=0),
        folded.max(axis=0).reshape(-1, n_columns).max(axis=0),
    )


def _interaction_weights(n_groups: int) -> Floats:
    """Rows a, b, c such that g(S) enters I_ij with weight a + b (x_i + x_j) + c x_i x_j.

    x_i says whether i is in S. The weight is u(s) with neither group, -u(s - 1) with one and
    u(s - 2) with both, where s = |S| and u is the Shapley weight among n - 1 groups.
    """
    u = np.pad(size_weights(n_groups - 1), 2)
    neither, one, both = u[2:], -u[1:-1], u[:-2]
    by_size = np.stack([neither, one - neither, both - 2 * one + neither])
    return by_size.take(np.bitwise_count(np.arange(1 << n_groups)), axis=1)


def _interactions(changes: Floats, weights: Floats) -> Floats:
    """I_ij = sum over S without i, j of u(|S|) (g(S+i+j) - g(S+i) - g(S+j) + g(S))."""
    a, b, c = weights
    singles = np.einsum("iic->ic", _pair_sums(b[:, None] * changes))
    pairs = _pair_sums(c[:, None] * changes)
    return np.asarray(a @ changes + (singles[:, None] + singles) + pairs)


def _pair_sums(table: Floats) -> Floats:
    """For each i and j, the sum of the rows whose mask holds both.

    Splitting masks into a high and a low half makes this three small matrix products, rather
    than a pass over the table for each pair.
    """
    n_groups = len(table).bit_length() - 1
    n_low = n_groups // 2
    low, high = _bit_matrix(n_low), _bit_matrix(n_groups - n_low)
    grid = table.reshape(high.shape[1], low.shape[1], -1)
    across = low @ np.tensordot(high, grid, 1)
    sums = np.empty((n_groups, n_groups, table.shape[1]))
    sums[n_low:, :n_low], sums[:n_low, n_low:] = across, across.swapaxes(0, 1)
    sums[:n_low, :n_low] = (low[:, None] * low) @ grid.sum(axis=0)
    sums[n_low:, n_low:] = (high[:, None] * high) @ (np.ones(low.shape[1]) @ grid)
    return sums


def _bit_matrix(n_bits: int) -> Floats:
    """Entry (i, mask) is bit i of the mask."""
    return (np.arange(1 << n_bits) >> np.arange(n_bits)[:, None] & 1).astype(float)
