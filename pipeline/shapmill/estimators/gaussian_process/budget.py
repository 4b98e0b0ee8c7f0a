"""The smallest study that can be estimated."""

from shapmill.problems.orders import Orders

SPARE_PAIRS = 2  # beyond one for each group's slope, so that the fit can be seen to err


def least_budget(orders: Orders) -> int:
    """The fewest coalitions that give values with intervals, both endpoints included."""
    return min(orders.n_coalitions, 2 * (orders.n_groups + SPARE_PAIRS))
