"""The figures whose coalitions are all known."""

import numpy as np

from shapmill.core.arrays import Floats, Ints, pieces
from shapmill.estimators.estimate import Estimate
from shapmill.games.game import Block
from shapmill.games.weights import Weights

MOST_UNTRIED = 2**15  # beyond this, few figures could be exact, and listing costs more than reading
MOST_PRUNED = 2**20  # the same, where failures may have cut nearly all of them off
LEAST_PIECE = 256  # columns; numpy is slow along shorter rows


def exact(block: Block, weights: Weights) -> Estimate:
    if (places := _listed_places(block, weights)) is None:
        return Estimate.blank(len(block.levels), len(weights.rows), len(block.columns))
    runs = pieces(len(block.columns), len(places) * len(block.levels), LEAST_PIECE)
    parts = [weights.of(block.at(places, run)) for run in runs]
    values: Floats = np.concatenate(parts, axis=2).swapaxes(0, 1)
    return Estimate(values, block.game.mean(values) * 0)


def has_no_order(values: Weights) -> bool:
    """Whether every order is known to meet something that is ruled out."""
    is_listed = values.orders.is_ruled_out and values.n_coalitions <= MOST_PRUNED
    return bool(is_listed and not len(values.coalitions))


def _listed_places(block: Block, weights: Weights) -> Ints | None:
    """Where the block has each coalition that has weight; None if no figure is likely exact."""
    untried = weights.n_coalitions - len(block.game.coalitions)
    most = MOST_PRUNED if weights.orders.is_ruled_out else MOST_UNTRIED
    if untried > (most if weights.subsets is None else 0) or not len(weights.coalitions):
        return None
    return block.places(weights.coalitions)
