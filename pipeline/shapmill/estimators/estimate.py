"""What every estimator gives."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.games.game import Block
from shapmill.games.weights import Weights


@dataclass(frozen=True)
class Estimate:
    """Arrays end in (figures, columns), and NaN means that there is too little to say."""

    draw_values: Floats  # (draws, figures, columns): one linear map, applied to each draw
    half_width: Floats  # 95%, for the coalitions that are not known; 0 for an exact figure
    allowance: Floats | float = 0.0  # what failures or sampled weights add, and no run removes
    standard_error: Floats | float = np.nan  # if the error comes from random sampling alone
    notes: tuple[str, ...] = ()

    @classmethod
    def blank(cls, n_draws: int, n_figures: int, n_columns: int, *notes: str) -> "Estimate":
        nothing = np.full((n_draws + 1, n_figures, n_columns), np.nan)
        return cls(nothing[1:], nothing[0], notes=notes)

    @property
    def value(self) -> Floats:
        return np.asarray(self.draw_values.mean(axis=0))

    @property
    def reach(self) -> Floats:
        return self.half_width + self.allowance

    def overlaid(self, place: tuple[Ints | Bools | slice, ...], other: "Estimate") -> "Estimate":
        """With another in the place of some figures and columns."""
        arrays = []
        for own, theirs in zip(self._arrays, other._arrays, strict=True):
            arrays.append(own.copy())
            arrays[-1][..., *place] = theirs
        values, half_width, allowance, error = arrays
        return Estimate(values, half_width, allowance, error, self.notes + other.notes)

    def at(self, place: Bools) -> "Estimate":
        values, half_width, allowance, error = (array[..., place] for array in self._arrays)
        return Estimate(values, half_width, allowance, error, self.notes)

    @property
    def _arrays(self) -> list[Floats]:
        others = np.broadcast_arrays(self.half_width, self.allowance, self.standard_error)
        return [self.draw_values, *others]


Estimator = Callable[[Block, Weights], Estimate]


def among_draws(values: Floats, is_used: Bools) -> Floats:
    """With NaN for the draws that were left out."""
    every = np.full((len(is_used), *values.shape[1:]), np.nan)
    every[is_used] = values
    return every
