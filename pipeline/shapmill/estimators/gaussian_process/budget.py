"""The fewest and the most coalitions that an estimate can use."""

from shapmill.estimators.gaussian_process.wanted import MOST_SUMMED
from shapmill.problems.orders import Orders

SPARE_PAIRS = 2  # beyond one for each group's slope, so that the fit can be seen to err
MOST_OBSERVATIONS = 2048  # rows, or pairs, that one Gaussian process holds


def most_useful(orders: Orders) -> int:
    """Where orders are sampled, a result that the process does not hold serves few of them."""
    if orders.is_free or orders.n_coalitions <= 2 * MOST_SUMMED:
        return orders.n_coalitions
    return MOST_OBSERVATIONS * (1 + orders.is_reversible)


def least_budget(orders: Orders) -> int:
    """The fewest coalitions that give values with intervals, both endpoints included."""
    return min(orders.n_coalitions, 2 * (orders.n_groups + SPARE_PAIRS))
