"""How many reruns a run may spend on verification."""

from typing import NamedTuple

import numpy as np

from shapmill.core.arrays import Floats

SHARE, LEAST = 0.05, 2
MOST = 16  # a fault in half of the results has then had its chance to show
EARLY_FROM = 60  # simulations, from which the share has room for a rerun soon after the start
_CHEAP_SECONDS = 0.1


class Budget(NamedTuple):
    simulations: int
    reruns: int


def are_cheap(seconds: Floats) -> bool:
    """Then a few more reruns take less time than starting Python does."""
    return len(seconds) > 0 and float(np.median(seconds)) < _CHEAP_SECONDS


def allowance(simulations: int) -> int:
    return min(max(LEAST, int(SHARE * simulations)), MOST)


def split_budget(budget: int, spent_on_reruns: int, least: int, most: int, step: int = 1) -> Budget:
    """Reruns come out of a budget, but never at the price of a table.

    Fewer than `least` simulations would give none, and `most` give the exact one. They come in
    rounds of `step`.
    """
    left = budget - spent_on_reruns
    simulations = max(left - LEAST - (budget >= EARLY_FROM), min(budget, least))
    simulations = most if budget >= most else simulations - simulations % step
    return Budget(simulations, max(left - simulations, 0))
