"""From figures by draw to their means and intervals, with noise and estimation error together."""

from dataclasses import dataclass

import numpy as np

from shapmill.analysis.solution import Solution
from shapmill.core.arrays import Bools, Floats, Ints, is_blank
from shapmill.estimators import noise
from shapmill.estimators.estimate import Estimate
from shapmill.games.game import Block


@dataclass(frozen=True)
class Drawn:
    """Some columns' figures under each draw."""

    columns: Ints
    draws: Ints  # the replicates, then any draws of the parameters
    values: Floats  # (draws, figures, columns)
    totals: Floats  # (draws, columns)
    half_width: Floats
    standard_error: Floats | float = np.nan

    @classmethod
    def of(cls, block: Block, found: Estimate) -> "Drawn":
        parts = found.draw_values, block.totals, found.reach, found.standard_error
        return cls(block.columns, block.game.draws, *parts)

    @property
    def replicates(self) -> int:
        return int((self.draws >= 0).sum())

    @property
    def value(self) -> Floats:
        return np.asarray(self.values[: self.replicates].mean(axis=0))


def put_figures(solution: Solution, name: str, drawn: Drawn, is_exact: Bools) -> None:
    """The figures go under `name`, and their intervals under "`name` interval"."""
    if is_blank(value := drawn.value):
        return
    solution.put(name, drawn.columns, value)
    for which, intervals in _intervals(drawn, is_exact):
        solution.put(f"{name} interval", drawn.columns[which], intervals.value)
        if name == "value":
            solution.put("share interval", drawn.columns[which], intervals.share)
    if name == "value":
        solution.draws_used[drawn.columns] = _usable_draws(drawn).sum(axis=0)
        if np.ndim(drawn.standard_error):
            solution.put("standard_error", drawn.columns, np.asarray(drawn.standard_error))


def _intervals(drawn: Drawn, is_exact: Bools) -> list[tuple[Bools, noise.Intervals]]:
    """Over the draws of the parameters where some are known, and else over the replicates."""
    found, count, is_usable = [], drawn.replicates, _usable_draws(drawn)
    if (which := (is_usable.sum(axis=0) < 2) & ((count > 1) | ~is_exact)).any():
        parts = drawn.values[:count], drawn.totals[:count], drawn.half_width
        found.append((which, noise.replicate_intervals(*(part[..., which] for part in parts))))
    for draws in np.unique(is_usable, axis=1).T if len(is_usable) > 1 else ():
        if draws.sum() > 1:
            which = (draws == is_usable.T).all(axis=1)
            parts = drawn.values[count:][draws], drawn.totals[count:][draws], drawn.half_width
            found.append((which, noise.percentile_intervals(*(p[..., which] for p in parts))))
    return found


def _usable_draws(drawn: Drawn) -> Bools:
    """Shaped (draws of the parameters, columns): those that have every figure that the mean has."""
    is_wanted, own = ~np.isnan(drawn.value), drawn.values[drawn.replicates :]
    return np.asarray(~(np.isnan(own) & is_wanted).any(axis=1) & is_wanted.any(axis=0))
