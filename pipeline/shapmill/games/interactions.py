"""Shapley interactions of pairs of outermost groups."""

from functools import cached_property

import numpy as np

from shapmill.core.arrays import Floats, Ints, Words
from shapmill.core.masks import members_from_words
from shapmill.games.shapley import size_weights, steps, subset_coefficients
from shapmill.games.weights import Weights
from shapmill.problems.orders import Orders


class Interactions(Weights):
    """I_ij = sum over S without i, j of u(|S|) (g(S+i+j) - g(S+i) - g(S+j) + g(S)).

    u is the Shapley weight among n - 1 groups. That treats all orders of the outermost groups
    alike, so there are no figures if some of those do not count.
    """

    def __init__(self, orders: Orders) -> None:
        super().__init__(orders)
        self._top = top = orders.hierarchy.top_rows
        is_defined = not (orders.is_ruled_out or orders.follows[np.ix_(top, top)].any())
        self._pairs = np.column_stack(np.triu_indices(len(top) * is_defined, 1))
        self.subsets = self._pairs if orders.is_free else None

    @property
    def rows(self) -> Ints:
        """Places among the outermost groups."""
        return self._pairs

    @property
    def n_coalitions(self) -> int:
        return 1 << len(self._top)

    @cached_property
    def coalitions(self) -> Words:
        """Entry k is the union of the groups that the bits of k pick."""
        masks = self.orders.hierarchy.masks[self._top]
        unions = np.zeros_like(masks[:1])
        for mask in masks:
            unions = np.concatenate([unions, unions | mask])
        return unions

    def of(self, levels: Floats) -> Floats:
        changes = (levels - levels[0]).reshape(len(levels), -1)
        a, b, c = self._by_size
        singles = np.einsum("iic->ic", _pair_sums(b[:, None] * changes))
        every = a @ changes + (singles[:, None] + singles) + _pair_sums(c[:, None] * changes)
        for group in range(len(self._top)):
            own = steps(levels, group).reshape(-1, changes.shape[1])
            is_additive = (own == own[0]).all(axis=0)  # so it has none, whatever rounding says
            every[group, :, is_additive] = every[:, group, is_additive] = 0
        return np.asarray(every[tuple(self._pairs.T)].reshape(-1, *levels.shape[1:]))

    def coefficients(self, places: Ints) -> Floats:
        members = members_from_words(places.astype(np.uint64)[:, None], len(self._top))
        return subset_coefficients(members, self._pairs)

    @cached_property
    def _by_size(self) -> Floats:
        """Rows a, b, c such that g(S) enters I_ij with weight a + b (x_i + x_j) + c x_i x_j.

        x_i says whether i is in S. The weight is u(s) with neither group, -u(s - 1) with one and
        u(s - 2) with both, where s = |S|.
        """
        u = np.pad(size_weights(len(self._top) - 1), 2)
        neither, one, both = u[2:], -u[1:-1], u[:-2]
        by_size = np.stack([neither, one - neither, both - 2 * one + neither])
        return by_size.take(np.bitwise_count(np.arange(self.n_coalitions)), axis=1)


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
