"""A kind of value is a linear map from the levels of a game to some figures."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shapmill.core.arrays import Floats, Ints, Words
from shapmill.problems.orders import Orders


class Weights(ABC):
    """Each figure's weights add up to 0. Levels are those of `coalitions`, along the first axis."""

    is_odd = False  # each coalition has the opposite weight of its complement
    subsets: Ints | None = None  # set if each figure is the Shapley interaction of these groups

    def __init__(self, orders: Orders) -> None:
        self.orders = orders

    @property
    def rows(self) -> Ints:
        """The group that each figure is for; or, for pairs, a row of groups."""
        return np.arange(len(self.orders.hierarchy.members))

    @property
    def n_coalitions(self) -> int:
        """At least the number of `coalitions`, which may be too many to list."""
        return len(self.coalitions)

    @property
    @abstractmethod
    def coalitions(self) -> Words:
        """Those that have weight."""

    @abstractmethod
    def of(self, levels: Floats) -> Floats:
        """The figures. A missing level makes NaN of only those that depend on it."""

    @abstractmethod
    def coefficients(self, places: Ints) -> Floats:
        """The weights of some of the coalitions, shaped (places, figures)."""

    def sampled(self, n_orders: int, seed: int) -> "Weights | None":
        """A stand-in on few coalitions, whose mean over seeds is this map."""
        return None


class Steps(NamedTuple):
    """Switches of one group, each from one of a list of coalitions to another."""

    before: Ints
    after: Ints
    weights: Floats

    def only(self, which: Ints) -> "Steps":
        return Steps(self.before[which], self.after[which], self.weights[which])


class StepWeights(Weights):
    """Each figure is a weighted mean of its group's steps.

    Differencing comes first, so a large level costs no digits and a null group gets exactly 0.
    """

    @abstractmethod
    def listed(self) -> tuple[Words, Sequence[Steps]]:
        """The coalitions, and each figure's steps among them."""

    @property
    def coalitions(self) -> Words:
        return self._listed[0]

    def steps(self, figure: int, after: Floats, before: Floats) -> Floats:
        """Each step's end in one array of levels, less its start in another."""
        own = self._listed[1][figure]
        return np.asarray(after[own.after] - before[own.before])

    def mean(self, figure: int, steps: Floats) -> Floats:
        # einsum, unlike a threaded BLAS, gives the same bits whatever the number of cores.
        return np.asarray(np.einsum("s,s...->...", self._step_weights(figure), steps))

    def of(self, levels: Floats) -> Floats:
        figures = range(len(self.rows))
        return np.stack([self.mean(each, self.steps(each, levels, levels)) for each in figures])

    def coefficients(self, places: Ints) -> Floats:
        count = len(self.coalitions)
        columns = [
            (np.bincount(after, weights, count) - np.bincount(before, weights, count))[places]
            for before, after, weights in self._listed[1]
        ]
        return np.column_stack(columns)

    def masses(self) -> Floats:
        """The weight of all the steps that start or end at each coalition."""
        masses = np.zeros(len(self.coalitions))
        for before, after, weights in self._listed[1]:
            masses += np.bincount(before, weights, len(masses))
            masses += np.bincount(after, weights, len(masses))
        return masses

    def _step_weights(self, figure: int) -> Floats:
        return self._listed[1][figure].weights

    @cached_property
    def _listed(self) -> tuple[Words, Sequence[Steps]]:
        return self.listed()
