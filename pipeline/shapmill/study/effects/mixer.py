"""From a mask and a draw to the inputs of a simulation."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapmill.core.masks import coalition_name, members_from_words
from shapmill.core.mixer import Parameters
from shapmill.core.tasks import Tasks
from shapmill.study.effects.inputs import Inputs


@dataclass(frozen=True)
class InputsMixer:
    inputs: Inputs
    seed: int

    def parameters(self, tasks: Tasks) -> Iterator[Parameters]:
        columns = self._columns(tasks)
        for row in zip(*(column.tolist() for column in columns.values()), strict=True):
            yield dict(zip(columns, row, strict=True)) | self._fixed()

    def block(self, tasks: Tasks) -> Parameters:
        return self._columns(tasks) | self._fixed()

    def name(self, mask: int, draw: int) -> str:
        redrawn = coalition_name(mask, list(self.inputs.grouping.leaves))
        return f"{redrawn} (draw {draw})" if draw else redrawn

    def _fixed(self) -> Parameters:
        return deepcopy(self.inputs.fixed) if self.inputs.fixed else {}

    def _columns(self, tasks: Tasks) -> dict[str, NDArray[Any]]:
        inputs = self.inputs
        draws, which = np.unique(tasks.draws, return_inverse=True)
        first, second = inputs.ends(self.seed, draws)
        redrawn = members_from_words(tasks.masks, len(inputs.grouping.leaves))[:, inputs.bits]
        if not inputs.are_groups_independent:
            scores = inputs.copula.mix(first[which], second[which], redrawn)
            marginals = enumerate(inputs.marginals.items())
            return {name: marginal.at(scores[:, j]) for j, (name, marginal) in marginals}
        # Quantiles can be slow, and here a draw has only two of each input.
        return {
            name: np.where(redrawn[:, j], each.at(second[:, j])[which], each.at(first[:, j])[which])
            for j, (name, each) in enumerate(inputs.marginals.items())
        }
