"""Which mixes of a draw's two points are simulated, and what one draw says about the effects.

Everything is estimated through c(R) = E (f(X) - f(X with R redrawn))^2 / 2. It is the dual of
v(S) = Var E[f | X_S], so it has the same Shapley and Owen values, and no mean enters it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints, Words
from shapmill.games.values import coalitions_along, values_over
from shapmill.games.weights import Weights
from shapmill.problems.effects.inputs import Inputs
from shapmill.problems.hierarchy import Hierarchy
from shapmill.problems.orders import Orders

EFFECT, FIRST_ORDER, TOTAL_ORDER = range(3)


class Statistics(NamedTuple):
    """Unbiased for each group's effect, first-order and total variance, in the draws marked."""

    values: Floats  # (draws, 3, groups, columns)
    is_informed: Bools  # (draws, 3, groups)


class Design(Protocol):
    """A function of the draw alone, so that a larger budget only adds draws."""

    @property
    def width(self) -> int:
        """Simulations in a draw."""

    @property
    def contrasts(self) -> Floats:
        """Shaped (width, pairs): the differences between mixes that differ in one group."""

    def masks(self, draws: Ints) -> Words:
        """Shaped (draws, width, words)."""

    def positions(self, masks: Words) -> Ints:
        """Where each mask comes in its draw."""

    def statistics(self, draws: Ints, levels: Floats) -> Statistics:
        """From levels shaped (draws, width, columns)."""


@dataclass(frozen=True)
class AllMixes:
    """All 2^n mixes of independent groups. Each serves as a base point for all the others."""

    hierarchy: Hierarchy

    @property
    def width(self) -> int:
        return 1 << self.hierarchy.n_bits

    @cached_property
    def contrasts(self) -> Floats:
        unit, bits = np.eye(self.width), [1 << bit for bit in range(self.hierarchy.n_bits)]
        pairs = [(mask, mask | bit) for bit in bits for mask in range(self.width) if not mask & bit]
        return np.column_stack([unit[high] - unit[low] for low, high in pairs])

    def masks(self, draws: Ints) -> Words:
        return np.tile(np.arange(self.width, dtype=np.uint64)[:, None], (len(draws), 1, 1))

    def positions(self, masks: Words) -> Ints:
        return masks[:, 0].astype(np.int64)

    def statistics(self, draws: Ints, levels: Floats) -> Statistics:
        mixes, by_mix = np.arange(self.width), np.ascontiguousarray(levels.swapaxes(0, 1))
        game = np.stack([((by_mix - by_mix[mixes ^ each]) ** 2).mean(axis=0) / 2 for each in mixes])
        own = self.hierarchy.members @ (1 << np.arange(self.hierarchy.n_bits))
        effects = self._values.of(game[self._values.coalitions[:, 0]])
        values = np.stack([effects, game[-1] - game[mixes[-1] ^ own], game[own]])
        values = np.moveaxis(values, 2, 0)
        return Statistics(values, np.ones(values.shape[:3], dtype=np.bool_))

    @cached_property
    def _values(self) -> Weights:
        return values_over(Orders.of(self.hierarchy.grouping))


@dataclass(frozen=True)
class Chains:
    """From A to B one group at a time, in a random order that keeps every nest together."""

    hierarchy: Hierarchy
    inputs: Inputs
    seed: int

    @property
    def width(self) -> int:
        return self.hierarchy.n_bits + 1

    @cached_property
    def contrasts(self) -> Floats:
        return np.diff(np.eye(self.width), axis=1)

    def masks(self, draws: Ints) -> Words:
        return coalitions_along(self._starts(draws)[:, self.hierarchy.leaf_rows])

    def positions(self, masks: Words) -> Ints:
        return np.asarray(np.bitwise_count(masks).sum(axis=1, dtype=np.int64))

    def statistics(self, draws: Ints, levels: Floats) -> Statistics:
        """A group's step from level p to q adds (f(A) - (p + q) / 2) (p - q) to c.

        Independent groups can also walk the chain back from B. The mean of both ways is
        (f(A) - f(B)) (p - q) / 2, and (p - q)^2 / 2 gives the total index wherever the step is.
        """
        starts = self._starts(draws)
        stops = starts + self.hierarchy.sizes
        before, after = (levels[np.arange(len(draws))[:, None], at] for at in (starts, stops))
        step, middle = before - after, (before + after) / 2
        forward, backward = (levels[:, :1] - middle) * step, (middle - levels[:, -1:]) * step
        is_first, is_last = starts == 0, stops == self.hierarchy.n_bits
        always = np.ones_like(is_first)
        if self.inputs.are_groups_independent:
            values = (
                (forward + backward) / 2,
                np.where(is_last[..., None], forward, backward),
                step**2 / 2,
            )
            is_informed = always, is_first | is_last, always
        else:
            values, is_informed = (forward, forward, forward), (always, is_last, is_first)
        return Statistics(np.stack(values, axis=1), np.stack(is_informed, axis=1))

    def _starts(self, draws: Ints) -> Ints:
        return self.hierarchy.starts(self.inputs.priorities(self.seed, draws))
