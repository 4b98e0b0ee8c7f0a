"""95% intervals for values and shares, from their spread over draws.

`values` is shaped (draws, groups, columns) and `totals` (draws, columns). `half_width`, shaped
(groups, columns), is an estimator's own 95% error when not every coalition was simulated; it is
taken to be independent of the draws.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shapmill.core.arrays import Floats

TAIL = 0.025
LEAST_PARAMETER_DRAWS = 39  # the range of fewer holds less than 95%


class Intervals(NamedTuple):
    """Lower and upper ends, shaped (groups, 2, columns). NaN means that there is none."""

    value: Floats
    share: Floats


def student_quantile(degrees_of_freedom: ArrayLike) -> Floats:
    """How many standard errors a 95% interval reaches on each side."""
    from scipy.special import stdtrit  # slow to import, and most studies need no interval

    return np.asarray(stdtrit(degrees_of_freedom, 1 - TAIL))


def replicate_intervals(
    values: Floats, totals: Floats, half_width: Floats | None = None
) -> Intervals:
    """Student's interval for the mean value, and Fieller's for mean value / mean total.

    Fieller's holds every share s for which the mean of value - s total is within its own
    interval of zero. There is none when the total's interval holds zero. A single draw shows no
    noise, so its intervals are those of `half_width` alone.
    """
    n_draws = len(values)
    if half_width is None:
        half_width = np.full(values.shape[1:], 0.0 if n_draws > 1 else np.nan)
    reach = student_quantile(n_draws - 1) / np.sqrt(n_draws * (n_draws - 1)) if n_draws > 1 else 0
    value, total = values.mean(axis=0), totals.mean(axis=0)
    # The squares of these add up to the square of a half-width.
    value_noise, total_noise = reach * (values - value), reach * (totals - total)[:, None]
    value_reach = np.hypot(np.linalg.norm(value_noise, axis=0), half_width)
    return Intervals(
        _around(value, value_reach),
        _fieller(*(_over(part, total) for part in (value, value_noise, total_noise, half_width))),
    )


def percentile_intervals(
    values: Floats, totals: Floats, half_width: Floats | None = None
) -> Intervals:
    """The middle 95% of bootstrap or posterior draws.

    These describe the draws, not their mean, so more draws do not narrow them. Too few draws give
    their whole range.
    """
    if len(values) == 1:
        return replicate_intervals(values, totals, half_width)
    if half_width is None:
        half_width = np.zeros(values.shape[1:])
    share_half_width = _over(half_width, np.abs(totals.mean(axis=0)))
    return Intervals(
        _middle(values, half_width),
        _middle(_over(values, totals[:, None]), np.where(half_width == 0, 0, share_half_width)),
    )


def _fieller(share: Floats, value_noise: Floats, total_noise: Floats, own: Floats) -> Floats:
    """The roots d of a d^2 + 2 b d - c = 0, added to the share. The mean total is the unit."""
    residual_noise = value_noise - share * total_noise
    a = 1 - (total_noise**2).sum(axis=0)
    a[a <= 0] = np.nan
    b = (residual_noise * total_noise).sum(axis=0)
    c = (residual_noise**2).sum(axis=0) + own**2
    return _around(share - b / a, np.sqrt(b**2 + a * c) / a)


def _middle(draws: Floats, half_width: Floats) -> Floats:
    # With Weibull's positions k / (draws + 1), one more draw falls inside 95% of the time.
    low, median, high = np.quantile(draws, [TAIL, 0.5, 1 - TAIL], axis=0, method="weibull")
    below, above = np.hypot(median - low, half_width), np.hypot(high - median, half_width)
    return np.stack([median - below, median + above], axis=1)


def _around(centre: Floats, reach: Floats) -> Floats:
    return np.stack([centre - reach, centre + reach], axis=1)


def _over(numerator: Floats, denominator: Floats) -> Floats:
    return np.asarray(numerator / np.where(denominator == 0, np.nan, denominator))
