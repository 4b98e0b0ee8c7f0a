"""The effects on each number that the simulator returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from shapmill.core.arrays import Floats, Ints
from shapmill.core.table import Table
from shapmill.estimators.variance.control import ControlVariate
from shapmill.estimators.variance.crossfit import Sample
from shapmill.estimators.variance.designs import EFFECT
from shapmill.estimators.variance.means import LEAST_SCRAMBLES, Indices
from shapmill.estimators.variance.rounds import Rounds
from shapmill.estimators.variance.tally import Tally, batches

LEAST_ROUNDS = LEAST_SCRAMBLES
_FAILED, _UNFINISHED = -1, -2
_MOST_SEARCHES = 32  # for a surrogate's terms; neighbouring cells of a large output share one
_LEAST_CARRIERS = 10  # simulations that, in effect, hold the variance
_ROUNDING_STEPS = 8  # an output that spans no more floats than this does not vary


class Finding(NamedTuple):
    """On one column. A gap is a simulation that failed, or returned NaN or infinity.

    Only two states have an estimate. It is fragile if a few simulations hold most of the variance.
    """

    state: Literal["estimated", "fragile", "unresolved", "too early", "constant", "gaps"]
    estimate: Indices | None = None

    def is_within(self, tolerance: float) -> bool:
        """Whether each effect, as a share and as a variance, is known to a part of the whole."""
        if self.estimate is None or self.state == "fragile":
            return False
        variance, _, interval, _, share_interval = self.estimate
        widths = np.ptp(interval[:, EFFECT], axis=0), np.ptp(share_interval[:, EFFECT], axis=0)
        return bool((np.maximum(widths[0], widths[1] * variance) < 2 * tolerance * variance).all())


@dataclass(frozen=True)
class Columns:
    table: Table
    rounds: Rounds

    @cached_property
    def rows(self) -> Ints:
        """Where each simulation is in the table, for the rounds before the first unfinished one.

        Later ones are left out even if whole: how soon a simulation ends can depend on its inputs.
        """
        table, width = self.table, self.rounds.width
        numbers = self.rounds.numbers(table.tasks)
        rows = np.full(len(numbers) + 1, _UNFINISHED)
        rows[numbers[table.failed & (numbers < len(numbers))]] = _FAILED
        returned = np.flatnonzero(table.done & (numbers < len(numbers)))
        rows[numbers[returned]] = returned
        return rows[: np.argmax(rows == _UNFINISHED) // width * width].reshape(-1, width)

    @property
    def failures(self) -> int:
        return int((self.rows == _FAILED).sum())

    @cached_property
    def unvaried(self) -> list[str]:
        """Inputs that had one value in every mix, so that their rarer ones went untried."""
        marginals = self.rounds.inputs.marginals
        low, high = np.full(len(marginals), np.inf), np.full(len(marginals), -np.inf)
        stuck: list[str] = []
        for part in batches(np.arange(len(self.rows)), self.rounds.width * len(marginals)):
            scores = self.rounds.scores(part)[:, : self.rounds.design.width]
            low, high = (
                np.fmin(low, scores.min(axis=(0, 1))),
                np.fmax(high, scores.max(axis=(0, 1))),
            )
            ranges = zip(marginals.items(), low, high, strict=True)
            stuck = [name for (name, each), *ends in ranges if each.is_stuck_between(*ends)]
            if not stuck:
                break
        return stuck

    def levels(self, columns: slice) -> Floats:
        """Shaped (rounds, width, columns), with NaN for each gap."""
        levels = self.table.read_columns(columns)[self.rows.clip(0)]
        return np.where((self.rows >= 0)[..., None] & np.isfinite(levels), levels, np.nan)

    def findings(self) -> Iterator[Finding]:
        """One for each column of the layout, in order."""
        for piece in self._pieces():
            if len(self.rows) < LEAST_ROUNDS:
                yield from [Finding("too early")] * (piece.stop - piece.start)
            else:
                yield from self._find(self.levels(piece))

    def shares_without_gaps(self, levels: Floats) -> Floats | None:
        """Of one column, from the draws that are whole. Leaving the others out may bias them."""
        mixes = levels[:, : self.rounds.design.width]
        whole = np.flatnonzero(~np.isnan(mixes).any(axis=(1, 2)))
        if len(whole) < LEAST_ROUNDS or not (spread := np.ptp(mixes[whole])):
            return None
        mean = Tally.of(self.rounds.design, whole, mixes[whole] / spread).mean()
        return np.asarray(mean.estimate(self.rounds.hierarchy, np.ones(1)).share[EFFECT, :, 0])

    @cached_property
    def _control(self) -> ControlVariate:
        return ControlVariate(Sample(self.rounds, len(self.rows)))

    def _pieces(self) -> Iterator[slice]:
        layout = self.table.layout
        for columns in layout.columns.values():
            size = columns.stop - columns.start
            count = max(_MOST_SEARCHES * size // layout.width, -(-size // self.table.block_width))
            cuts = np.linspace(columns.start, columns.stop, min(count, size) + 1).round()
            yield from (slice(int(start), int(stop)) for start, stop in pairwise(cuts))

    def _find(self, levels: Floats) -> Iterator[Finding]:
        spread = np.ptp(levels, axis=(0, 1))
        varies = spread > _ROUNDING_STEPS * np.spacing(np.abs(levels[0, 0]))
        of_varying = self._estimate(levels[..., varies], spread[varies])
        for does_vary, has_gaps in zip(varies, np.isnan(spread), strict=True):
            yield next(of_varying) if does_vary else Finding("gaps" if has_gaps else "constant")

    def _estimate(self, levels: Floats, spread: Floats) -> Iterator[Finding]:
        levels = (levels - levels[0, 0]) / spread
        estimates = self._control.estimate(levels, spread**2)
        squares = (levels - levels.mean(axis=(0, 1))) ** 2
        carriers = squares.sum(axis=(0, 1)) ** 2 / (squares**2).sum(axis=(0, 1))
        for column, count in enumerate(carriers):
            estimate = Indices(*(part[..., column] for part in estimates))
            if np.isnan(estimate.share[EFFECT]).all():
                yield Finding("unresolved")
            else:
                yield Finding("fragile" if count < _LEAST_CARRIERS else "estimated", estimate)
