"""The orders that meet no failed or undefined coalition, which may differ from column to column."""

from functools import lru_cache

import numpy as np

from shapmill.core.arrays import Bools, Words
from shapmill.core.masks import members_from_words
from shapmill.core.table import places_of
from shapmill.games.game import Game
from shapmill.games.regions import in_any, unseen_regions
from shapmill.problems.orders import Orders


def feasible_orders(game: Game, is_gap: Bools, foresees: bool = False) -> Orders:
    """`foresees` also avoids what has not been tried in regions where every try left a gap."""
    if not is_gap.any():
        return game.comparison.orders
    tried = game.coalitions.tobytes()
    return _avoiding(game.comparison.orders, tried, is_gap.tobytes(), foresees)


@lru_cache(maxsize=8)  # so that columns with the same gaps share one listing
def _avoiding(orders: Orders, coalitions: bytes, gaps: bytes, foresees: bool) -> Orders:
    is_gap = np.frombuffer(gaps, dtype=np.bool_)
    tried = np.frombuffer(coalitions, dtype=np.uint64).reshape(len(is_gap), -1)
    regions = (
        unseen_regions(members_from_words(tried, orders.n_groups), ~is_gap) if foresees else []
    )

    def is_ruled_out(coalitions: Words) -> Bools:
        is_doomed = in_any(regions, members_from_words(coalitions, orders.n_groups))
        return np.asarray(is_doomed | (places_of(coalitions, tried[is_gap]) >= 0))

    return orders.avoiding(is_ruled_out)
