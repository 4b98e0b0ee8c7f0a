"""Shapley values of a full table whose row is the mask, by the product's own weights."""

from shapmill.games.values import values_over
from shapmill.problems.orders import Orders


def shapley_values(levels):
    return values_over(Orders.among(len(levels).bit_length() - 1)).of(levels)
