"""The default estimator: any weights, with 95% intervals, from any partial table."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.core.decomposition import Convergence
from shapmill.estimators.estimate import Estimate, among_draws
from shapmill.estimators.gaussian_process.budget import least_budget
from shapmill.estimators.gaussian_process.gaps import allowance
from shapmill.estimators.gaussian_process.wanted import Wanted
from shapmill.estimators.remembering import key_of, remembered
from shapmill.games.game import Block
from shapmill.games.weights import Weights

MOST_OWN_FITS = 8  # more columns than this share the kernels of a few representatives
WORTH_WIDENING = 1.25  # times as many coalitions make up for fitting more groups
EARLIER_STEPS = 4  # of a convergence trace


@dataclass(frozen=True)
class GaussianProcess:
    is_remembered: bool = False
    is_shown: Bools | None = None  # by column of the table; a fit that serves none is left out

    def __call__(self, block: Block, weights: Weights) -> Estimate:
        block, wanted = _posed(block, weights)
        if not wanted.is_within_reach:
            return Estimate.blank(len(block.levels), wanted.n_figures, len(block.columns))
        members, levels = block.game.members, block.levels[block.usable_draws]
        is_shown = None if self.is_shown is None else self.is_shown[block.columns]
        found = estimate(members, levels, wanted, False, self.is_remembered, is_shown)
        return replace(
            found,
            draw_values=among_draws(found.draw_values, block.usable_draws),
            allowance=found.allowance + allowance(members, block.game.mean(block.levels), wanted),
        )

    def convergence(self, block: Block, weights: Weights) -> Convergence | None:
        """Quick estimates from the first half of the rows, a quarter and so on; then the last."""
        block, wanted = _posed(block, weights)
        members, levels = block.game.members, block.levels[block.usable_draws]
        # With every coalition tried, a trace would show only the order in which they arrived.
        if len(members) >= block.game.comparison.orders.n_coalitions or not wanted.is_within_reach:
            return None
        halves = (2 * (len(members) >> (step + 1)) for step in range(EARLIER_STEPS, 0, -1))
        counts = [count for count in halves if count >= least_budget(block.game.comparison.orders)]
        steps = [
            estimate(members[:m], levels[:, :m], wanted, m < len(members), self.is_remembered)
            for m in [*counts, len(members)]
        ]
        return Convergence(
            np.array([*counts, len(members)]) * len(levels),
            np.array([step.value for step in steps]),
            np.array([step.reach for step in steps]),
        )


def _posed(block: Block, weights: Weights) -> tuple[Block, Wanted]:
    """The block of the finest groups, unless the game's own have a closed form and enough rows."""
    game, finest = block.game, block.game.finest
    own, known = Wanted(weights, n_known=len(game.coalitions)), len(game.coalitions)
    # Finer groups give up the closed form, which costs most where orders would be sampled.
    enough = least_budget(weights.orders) * (1 if own.is_listed else 2)
    is_close = not own.is_listed or len(finest.coalitions) <= WORTH_WIDENING * known
    is_sufficient = known >= enough and is_close and not np.isnan(block.totals[0]).all()
    if len(finest.coalitions) <= known or (weights.subsets is not None and is_sufficient):
        return block, own
    lift = game.comparison.within(finest.comparison)
    return block.of(finest), replace(own, lift=None if lift.is_identity else lift)


def estimate(
    members: Bools,
    levels: Floats,
    wanted: Wanted,
    quick: bool = False,
    is_remembered: bool = False,
    is_shown: Bools | None = None,
) -> Estimate:
    """Fit to the mean of `levels`, shaped (draws, rows, columns), where NaN is unknown.

    The rows of `members` are distinct coalitions, in any order. `quick` gives up some accuracy
    for a fraction of the time. A column that has not changed yet has figures of 0 and no
    half-width, for want of any scale.
    """
    draws, _, n_columns = levels.shape
    found = np.full((draws + 2, wanted.n_figures, n_columns), np.nan)
    for columns in np.arange(n_columns).reshape(-1, 1 if n_columns <= MOST_OWN_FITS else n_columns):
        if is_shown is None or is_shown[columns].any():
            fit = partial(_fit, members, own := levels[:, :, columns], wanted, quick)
            if is_remembered:
                key = key_of(members, own, wanted.key, quick)
                fit = partial(remembered, key, fit, (*found.shape[:2], len(columns)))
            found[..., columns] = fit()
    return Estimate(found[:draws], *found[draws:])


def _fit(members: Bools, levels: Floats, wanted: Wanted, quick: bool) -> Floats:
    from shapmill.estimators.gaussian_process.fitting import fit  # SciPy is slow to import

    return np.concatenate(fit(members, levels, wanted, quick))
