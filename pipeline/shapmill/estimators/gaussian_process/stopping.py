"""The rule behind `--tolerance`."""

import numpy as np

from shapmill.estimators.gaussian_process.estimate import Estimate

FIRST_LOOK = 8  # coalitions a group; with fewer, an interaction of high order can pass for slopes


def next_checkpoint(n_groups: int, finished: int) -> int:
    """The number of finished coalitions at which to test next.

    Checkpoints lie a quarter apart, since each look is a chance to stop on a lucky interval.
    """
    checkpoint = FIRST_LOOK * n_groups
    while checkpoint <= finished:
        checkpoint += 2 * (checkpoint // 8)
    return max(min(checkpoint, 1 << n_groups), finished + 1)


def within_tolerance(found: Estimate, tolerance: float) -> bool:
    """Whether every half-width is at most `tolerance` times its column's sum of absolute values.

    Columns with no interval (undefined, or never changing) hold no run back, unless all are so.
    """
    judged = np.isfinite(found.half_width).all(axis=0)
    allowed = tolerance * np.abs(found.value[:, judged]).sum(axis=0)
    return bool(judged.any() and (found.half_width[:, judged] <= allowed).all())
