"""The order in which simulations are made. It is part of the store format.

Round k holds the mixes of draw k and, if the inputs are independent, as many lone points: the
first points of negative draws. Each is new in every input, which a surrogate learns most from.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapmill.core.arrays import Floats, Ints
from shapmill.core.tasks import Tasks
from shapmill.estimators.variance.designs import AllMixes, Chains, Design
from shapmill.problems.effects.inputs import Inputs
from shapmill.problems.effects.points import SCRAMBLES
from shapmill.problems.hierarchy import Hierarchy

_MOST_GROUPS_FOR_ALL_MIXES = 3


@dataclass(frozen=True)
class Rounds:
    """Simulations are numbered round by round. Round k belongs to scramble k % 8."""

    inputs: Inputs
    seed: int

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return Hierarchy(self.inputs.grouping)

    @cached_property
    def design(self) -> Design:
        are_few = self.hierarchy.n_bits <= _MOST_GROUPS_FOR_ALL_MIXES
        if are_few and self.inputs.are_groups_independent:
            return AllMixes(self.hierarchy)
        return Chains(self.hierarchy, self.inputs, self.seed)

    @cached_property
    def lone(self) -> int:
        return 0 if self.inputs.copula.blocks else self.design.width

    @property
    def width(self) -> int:
        return self.design.width + self.lone

    def tasks(self, numbers: Ints) -> Tasks:
        rounds, places = np.divmod(numbers, self.width)
        distinct, which = np.unique(rounds, return_inverse=True)
        is_lone = places >= self.design.width
        index = rounds // SCRAMBLES * self.lone + places - self.design.width
        return Tasks(
            self.design.masks(distinct)[which, np.where(is_lone, 0, places)],
            np.where(is_lone, -1 - (index * SCRAMBLES + rounds % SCRAMBLES), rounds),
        )

    def numbers(self, tasks: Tasks) -> Ints:
        index, scramble = np.divmod(-1 - tasks.draws, SCRAMBLES)
        cycle, place = np.divmod(index, max(1, self.lone))
        of_lone = (cycle * SCRAMBLES + scramble) * self.width + self.design.width + place
        of_mixes = tasks.draws * self.width + self.design.positions(tasks.masks)
        return np.where(tasks.draws < 0, of_lone, of_mixes)

    def scores(self, rounds: Ints) -> Floats:
        """The inputs' normal scores, shaped (rounds, width, inputs)."""
        numbers = (rounds[:, None] * self.width + np.arange(self.width)).ravel()
        return self.inputs.scores(self.seed, self.tasks(numbers)).reshape(
            len(rounds), self.width, -1
        )

    @cached_property
    def contrasts(self) -> Floats:
        """Shaped (width, contrasts): what a round shows, in parts whose errors hardly correlate.

        They are the steps between its mixes, its two ends and its lone points.
        """
        steps = np.pad(self.design.contrasts, ((0, self.lone), (0, 0)))
        points = np.eye(self.width)[:, [0, *range(self.design.width - 1, self.width)]]
        return np.hstack([steps, points])
