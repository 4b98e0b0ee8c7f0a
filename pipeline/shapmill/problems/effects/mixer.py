"""From a mask and a draw to the inputs of a simulation."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from shapmill.core.masks import coalition_name
from shapmill.core.mixer import Parameters
from shapmill.core.tasks import Tasks
from shapmill.problems.effects.inputs import Inputs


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
        scores, marginals = self.inputs.scores(self.seed, tasks), self.inputs.marginals.items()
        return {name: marginal.at(scores[:, i]) for i, (name, marginal) in enumerate(marginals)}
