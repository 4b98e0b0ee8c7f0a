"""Giving up on a solver."""

import time


class Unsolved(Exception):
    """A programme was not solved, which proves nothing. The message says why, as a clause."""


def seconds_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise Unsolved("the solver ran out of time")
    return left
