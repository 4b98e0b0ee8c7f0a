"""Shapley values of a full table."""

import math

import numpy as np

from shapmill.core.arrays import Floats


def size_weights(n_groups: int) -> Floats:
    """w(s) = s! (n - s - 1)! / n!, for s = 0 .. n - 1."""
    return np.array([1 / (n_groups * math.comb(n_groups - 1, s)) for s in range(n_groups)])


def step_weights(n_groups: int) -> Floats:
    """w(|S|) for each coalition S of the other n - 1 groups, in the order of `steps`."""
    return size_weights(n_groups)[np.bitwise_count(np.arange(1 << (n_groups - 1)))]


def steps(levels: Floats, group: int) -> Floats:
    """g(S + i) - g(S) for each S without i. The first axis of `levels` is the mask."""
    pairs = levels.reshape(-1, 2, 1 << group, *levels.shape[1:])
    return (pairs[:, 1] - pairs[:, 0]).reshape(-1, *levels.shape[1:])


def shapley_values(levels: Floats) -> Floats:
    """phi_i = sum over S without i of w(|S|) (g(S + i) - g(S)), shaped (groups, ...).

    Differencing comes first, so a large level costs no digits and a null group gets exactly 0.
    """
    n_groups = len(levels).bit_length() - 1
    weights = step_weights(n_groups)
    # einsum, unlike a threaded BLAS, gives the same bits whatever the number of cores.
    return np.stack(
        [np.einsum("s,s...->...", weights, steps(levels, group)) for group in range(n_groups)]
    )
