"""Quick fits of the direction in which an output rises, and of where it stays flat."""

import numpy as np
from scipy.special import expit

from shapmill.core.arrays import Bools, Floats

PLATEAU_SHARE = 0.3


def has_plateau(levels: Floats) -> bool:
    """Whether many coalitions share one level, as under a threshold, a cap or a maximum."""
    most = np.unique(levels, return_counts=True)[1].max()
    return bool(most > max(2, PLATEAU_SHARE * len(levels)))


def additive_slopes(signs: Floats, levels: Floats) -> Floats:
    centred = signs - signs.mean(axis=0)
    ridge = 0.1 * np.eye(signs.shape[1])
    return np.linalg.solve(centred.T @ centred + ridge, centred.T @ levels)


def logistic_slopes(signs: Floats, levels: Floats) -> Floats:
    """Slopes of a logistic curve from the least level to the greatest, by Newton's method.

    Near a step they are far better determined than additive ones. After the first rounds they
    are shrunk towards their own mean, as far as they resemble it.
    """
    n_groups = signs.shape[1]
    shares = (levels - levels.min()) / (np.ptp(levels) or 1)
    regressors = np.column_stack([signs, np.ones(len(signs))])
    fitted = np.zeros(n_groups + 1)
    penalty = np.diag(np.append(np.ones(n_groups), 0.01))
    for round_ in range(20):
        if round_ >= 10:
            common = fitted[:-1].mean() ** 2 / (np.mean(fitted[:-1] ** 2) + 1e-12)
            apart = np.eye(n_groups) - common / n_groups
            penalty[:-1, :-1] = apart / (1 - 0.4 * common) + 0.3 / n_groups
        curve = expit(regressors @ fitted)
        curvature = (regressors.T * curve * (1 - curve)) @ regressors + penalty
        fitted -= np.linalg.solve(curvature, regressors.T @ (curve - shares) + penalty @ fitted)
    return fitted[:-1]


def is_one_step(index: Floats, levels: Floats) -> Bools:
    """Whether a threshold on the index explains nine tenths of each column's variance."""
    centred = levels[np.argsort(index)] - levels.mean(axis=0)
    below = np.arange(1, len(index))[:, None]
    explained = np.cumsum(centred, axis=0)[:-1] ** 2 / (below * (1 - below / len(index)))
    return np.asarray(explained.max(axis=0) > 0.9 * (centred**2).sum(axis=0))


def near_a_change(signs: Floats, levels: Floats, candidates: Floats) -> Bools:
    """Whether the level changes among the rows next to a candidate, or to its complement.

    Rows are lined up by their logistic index; a twentieth of them on each side count as next.
    """
    slopes = logistic_slopes(signs, levels)
    order = np.argsort(signs @ slopes)
    changes = np.append(0, np.cumsum(np.diff(levels[order]) != 0))
    places = np.searchsorted(signs[order] @ slopes, np.outer([1, -1], candidates @ slopes))
    reach = max(3, len(levels) // 20)
    before, after = (changes.take(places + side, mode="clip") for side in (-reach, reach))
    return np.asarray((before != after).any(axis=0))
