"""Chooses coalitions by how much their result is expected to tighten the envelopes of others.

In an increasing game, learning f(S) = v raises L to v on the supersets of S and lowers U to v on
its subsets. Level by level t, the expected gain is

    integral of  P(v > t) sum over T >= S of c(T) [L(T) < t]
               + P(v < t) sum over T <= S of c(T) [U(T) > t]  dt,

and each sum takes one pass over the axes for all S at once. This is what finds the jump in a game
that is flat near both endpoints. Decreasing groups are mirrored; the others pass nothing on.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.estimators.bounds.assumptions import Assumptions
from shapmill.estimators.bounds.envelopes import Envelopes, faces
from shapmill.estimators.bounds.known import Column

_LEVELS = (np.arange(12)[:, None] + 0.5) / 12  # the values of t, as fractions of the whole span


class Outlook:
    """One column's envelopes, as they are expected to be once the chosen coalitions are in."""

    def __init__(self, column: Column, assumptions: Assumptions, fit: Envelopes) -> None:
        least, most = np.transpose(assumptions.steps)
        self._monotone = np.flatnonzero((least >= 0) | (most <= 0)).tolist()
        self._falling = sum(1 << group for group in self._monotone if least[group] < 0)
        self._mirrored = np.arange(len(fit.least)) ^ self._falling
        floor, span = fit.least.min(), fit.greatest.max() - fit.least.min()
        self._least, self._greatest, levels = (
            (each - floor) / span for each in (fit.least, fit.greatest, column.dense(np.nan))
        )
        # Known coalitions of the same size say what to expect.
        sizes = np.bitwise_count(self._mirrored)
        self._peers = np.bincount(sizes, ~np.isnan(levels))[sizes]
        self._peers_above = np.array([np.bincount(sizes, levels > t)[sizes] for t in _LEVELS])

    @staticmethod
    def applies(assumptions: Assumptions, fit: Envelopes) -> bool:
        monotone = any(least >= 0 or most <= 0 for least, most in assumptions.steps)
        return monotone and bool(fit.rounding < fit.greatest.max() - fit.least.min() < np.inf)

    def gains(self, weights: Floats) -> Floats:
        raised, lowered = (self._least < _LEVELS) * weights, (self._greatest > _LEVELS) * weights
        for group in self._monotone:
            low, high = (1, 0) if self._falling >> group & 1 else (0, 1)
            halves = faces(raised, group)
            np.add(halves[low], halves[high], out=halves[low])
            halves = faces(lowered, group)
            np.add(halves[low], halves[high], out=halves[high])
        chance = self._chance_above(slice(None))
        # Gaps that lie between two levels still count.
        own = 0.01 * weights * (self._greatest - self._least)
        return np.asarray((chance * raised + (1 - chance) * lowered).mean(axis=0) + own)

    def expect(self, mask: int) -> None:
        level = self._chance_above(slice(mask, mask + 1)).mean()
        level = min(max(level, self._least[mask]), self._greatest[mask])
        start = self._mirrored[mask]
        differs = self._mirrored ^ start
        comparable = differs & ~sum(1 << group for group in self._monotone) == 0
        above, below = comparable & (differs & start == 0), comparable & (differs & ~start == 0)
        np.maximum(self._least, level, out=self._least, where=above)
        np.minimum(self._greatest, level, out=self._greatest, where=below)

    def _chance_above(self, masks: slice) -> Floats:
        """P(v > t): the share among known peers, with a uniform guess as one more of them."""
        least, greatest = self._least[masks], self._greatest[masks]
        uniform = ((greatest - _LEVELS) / np.maximum(greatest - least, 1e-12)).clip(0, 1)
        pooled = (self._peers_above[:, masks] + uniform) / (self._peers[masks] + 1)
        return np.asarray(np.where((uniform > 0) & (uniform < 1), pooled, uniform))


def by_expected_gain(
    outlooks: Sequence[Outlook], weights: Floats, taken: set[int], until: int
) -> Iterator[int]:
    """Greedy choices, while `taken`, to which the caller adds them, is smaller than `until`."""
    while len(taken) < until:
        gains = np.sum([outlook.gains(weights) for outlook in outlooks], axis=0)
        gains[list(taken)] = gains[weights == 0] = -np.inf
        mask = int(gains.astype(np.float32).argmax())
        for outlook in outlooks:
            outlook.expect(mask)
        yield mask
