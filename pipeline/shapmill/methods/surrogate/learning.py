"""From one output's levels to a kernel that suits it."""

from dataclasses import dataclass

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.methods.surrogate.fit import fit
from shapmill.methods.surrogate.kernel import Kernel, mixture
from shapmill.methods.surrogate.pairs import Sample, spread_order
from shapmill.methods.surrogate.prior import Family, prior_for

MOST_REPRESENTATIVES = 3


@dataclass(frozen=True)
class Learned:
    kernel: Kernel
    scale: float  # the factor on the kernel, in units of the sum of the squared slopes
    freedom: float  # the effective number of settings that the data chose


def most_learning_rows(n_groups: int) -> int:
    return min(max(512, 10 * n_groups), 2048)


def learn(family: Family, sample: Sample, levels: Floats, steps: int) -> Learned:
    levels = standardised(levels)
    slopes = additive_slopes(sample.signs, levels)
    signs, data = sample.observed(levels, family.odd)
    best = fit(prior_for(family, signs, slopes), signs, data, steps)
    return Learned(best.kernel, best.scale / (slopes @ slopes + 1e-6), best.freedom)


def additive_slopes(signs: Floats, levels: Floats) -> Floats:
    centred = signs - signs.mean(axis=0)
    ridge = 0.1 * np.eye(signs.shape[1])
    return np.linalg.solve(centred.T @ centred + ridge, centred.T @ levels)


def standardised(levels: Floats) -> Floats:
    """Columns with mean 0 and variance 1. NaN, and a column that never changes, become 0."""
    known = np.isfinite(levels)
    count = np.maximum(known.sum(axis=0), 1)
    lowest = np.min(levels, axis=0, where=known, initial=np.inf)
    above = np.subtract(levels, lowest, where=known, out=np.zeros_like(levels))
    above /= np.where(above.any(axis=0), above.max(axis=0), 1)
    centred = known * (above - above.sum(axis=0) / count)
    spread = np.sqrt((centred**2).sum(axis=0) / count)
    return np.asarray(centred / np.where(spread > 0, spread, 1))


def representatives(levels: Floats, most: int) -> list[int]:
    """Columns that vary, each the one that best explains what those before it leave."""
    rest = standardised(levels)
    chosen: list[int] = []
    while len(chosen) < most and np.abs(rest).max(initial=0) > 1e-4:
        explained = (rest * np.linalg.multi_dot([rest, rest.T, rest])).sum(axis=0)
        # Near ties go to the first, so that rounding does not choose.
        chosen.append(int(np.argmax(explained >= 0.999 * explained.max())))
        column = rest[:, chosen[-1]]
        rest = rest - np.outer(column, column @ rest / (column @ column))
    return chosen


def planning_kernel(members: Bools, levels: Floats) -> Kernel:
    """An odd kernel that serves every output: the sum of a few outputs' own, by relative error."""
    n_groups = members.shape[1]
    family = Family(odd=True, index=0, tilt=0, roughness=1)
    learned = []
    for column in representatives(levels, MOST_REPRESENTATIVES) if len(members) else []:
        sample = learning_sample(members, levels[:, column])
        if sample.is_mostly_paired:
            learned.append(learn(family, sample, levels[sample.rows, column], 8))
    if not learned:
        prior = prior_for(family, np.eye(n_groups), np.ones(n_groups))
        return prior.kernel(np.zeros(prior.spread.shape[1]))
    scales = np.array([one.scale for one in learned])
    return mixture([one.kernel for one in learned], scales / scales.sum())


def learning_sample(members: Bools, levels: Floats) -> Sample:
    known = np.flatnonzero(np.isfinite(levels))
    rows = known[spread_order(members[known])]
    return Sample.of(members, rows[: most_learning_rows(members.shape[1])])
