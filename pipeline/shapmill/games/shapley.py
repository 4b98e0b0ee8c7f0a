"""Shapley's weights, on a full table whose row is the mask."""

import math

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints, Words


def every_coalition(n_groups: int) -> Words:
    return np.arange(1 << n_groups, dtype=np.uint64)[:, None]


def size_weights(n_groups: int) -> Floats:
    """w(s) = s! (n - s - 1)! / n!, for s = 0 .. n - 1."""
    return np.array([1 / (n_groups * math.comb(n_groups - 1, s)) for s in range(n_groups)])


def step_weights(n_groups: int) -> Floats:
    """w(|S|) for each coalition S of the other n - 1 groups, in the order of `steps`."""
    return size_weights(n_groups)[np.bitwise_count(np.arange(1 << (n_groups - 1)))]


def steps(levels: Floats, group: int, before: Floats | None = None) -> Floats:
    """g(S + i) - g(S) for each S without i, with g(S) taken from `before` if that is given."""
    shape = (-1, 2, 1 << group, *levels.shape[1:])
    starts = (levels if before is None else before).reshape(shape)[:, 0]
    return (levels.reshape(shape)[:, 1] - starts).reshape(-1, *levels.shape[1:])


def subset_coefficients(members: Bools, subsets: Ints) -> Floats:
    """The weight of each coalition in the Shapley interaction of each subset of k groups.

    It is (-1)^(k - t) w(|S| - t), where S holds t of them, and w is for n - k + 1 groups.
    The interaction of one group is its value.
    """
    order = subsets.shape[1]
    weights = size_weights(members.shape[1] - order + 1)
    held = members[:, subsets].sum(axis=2)
    signs = 1 - 2 * ((order - held) % 2)
    return np.asarray(signs * weights[members.sum(axis=1, keepdims=True) - held])
