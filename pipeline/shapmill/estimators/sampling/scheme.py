"""What a sampling scheme must say: how to draw one sample, and how to average many."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from shapmill.core.arrays import Bools, Floats, Ints, Words
from shapmill.problems.orders import Orders


class Fit(NamedTuple):
    """Arrays shaped (figures, columns)."""

    value: Floats
    standard_error: Floats
    half_width: Floats


@dataclass(frozen=True)
class Scheme(ABC):
    """Samples are independent, and each is a set of coalitions.

    An antithetic sample also holds the complement of each coalition. The stream adds those, and
    the estimator then fits the game's odd part, (g(S) - g(N - S) + g(N)) / 2, which has the same
    Shapley values and no pairwise interactions.
    """

    orders: Orders
    antithetic: bool

    @property
    def n_groups(self) -> int:
        return self.orders.n_groups

    @property
    @abstractmethod
    def n_uniforms(self) -> int:
        """How many random numbers make one sample."""

    @property
    @abstractmethod
    def cost(self) -> int:
        """The most simulations that one sample adds, complements aside."""

    @property
    def fixed_cost(self) -> int:
        """The simulations that all samples share."""
        return 2

    @property
    def least_samples(self) -> int:
        return 4  # fewer too often agree by chance

    @property
    def sample_cost(self) -> int:
        return self.cost * (2 if self.antithetic else 1)

    @property
    def least_budget(self) -> int:
        """Enough for an estimate with an interval, or for the whole table if that is less."""
        return min(
            self.fixed_cost + self.least_samples * self.sample_cost, self.orders.n_coalitions
        )

    @abstractmethod
    def coalitions(self, uniforms: Floats) -> Words:
        """Masks shaped (samples, ..., words), from numbers shaped (samples, n_uniforms)."""

    @abstractmethod
    def fit(self, members: Bools, changes: Floats, total: Floats, rows: Ints) -> Fit:
        """`rows` is shaped (samples, ...), and finds each coalition in `members` and `changes`."""
