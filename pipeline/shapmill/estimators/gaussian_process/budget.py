"""The smallest study that can be estimated."""

SPARE_PAIRS = 2  # beyond one for each group's slope, so that the fit can be seen to err


def least_budget(n_groups: int) -> int:
    """The fewest coalitions that give values with intervals, both endpoints included."""
    return min(1 << n_groups, 2 * (n_groups + SPARE_PAIRS))
