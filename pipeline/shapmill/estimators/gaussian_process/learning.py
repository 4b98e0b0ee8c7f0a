"""From one output's levels to kernels that suit it."""

from dataclasses import dataclass

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.estimators.gaussian_process.directions import additive_slopes, logistic_slopes
from shapmill.estimators.gaussian_process.evidence import maximise
from shapmill.estimators.gaussian_process.kernel import Kernel, signs_of
from shapmill.estimators.gaussian_process.pairs import Sample
from shapmill.estimators.gaussian_process.prior import Family, prior_for
from shapmill.estimators.gaussian_process.representatives import standardised
from shapmill.estimators.remembering import key_of

STEPS, QUICK_STEPS, POLISHING_STEPS = 16, 8, 5
MOST_RECENT = 1024


@dataclass(frozen=True)
class Learned:
    family: Family
    kernel: Kernel
    scale: float  # the factor on the kernel, over the sum of the squared slopes
    freedom: float  # the effective number of settings that the data chose


_recent: dict[tuple[Family, str], Learned] = {}


def learn(family: Family, members: Bools, levels: Floats, *, quick: bool) -> Learned:
    """Fit one family to known levels, whose rows are in `spread_order`.

    Recent fits are kept, since a tolerance, the values and each other measure ask for the same.
    """
    key = family, key_of(members, levels, quick)
    if (found := _recent.get(key)) is None:
        if len(_recent) >= MOST_RECENT:
            _recent.clear()
        found = _recent[key] = _learn(family, members, levels, quick)
    return found


def _learn(family: Family, members: Bools, levels: Floats, quick: bool) -> Learned:
    """Each step is cubic in the rows, so most are taken on the first rows and a few on many."""
    n_groups, levels = members.shape[1], standardised(levels)
    signs = signs_of(members)
    slopes = (logistic_slopes if family.step else additive_slopes)(signs, levels)
    prior = prior_for(family, signs, slopes)

    def observations(count: int) -> tuple[Floats, Floats]:
        sample = Sample.leading(members, 2 * count if family.odd else count)
        return sample.signs_seen(family.odd), sample.data(levels[sample.rows, None], family.odd)[
            :, 0
        ]

    few = int(np.clip(4 * n_groups, 256, 1024))
    many = max(few, int(np.clip(32 * n_groups, 512, 2048 if family.odd else 1024)))
    best = maximise(prior, *observations(few), prior.origin, QUICK_STEPS if quick else STEPS)
    if not quick and len((more := observations(many))[0]) > len(best.signs):
        best = maximise(prior, *more, best.z, POLISHING_STEPS)
    freedom = best.freedom + family.step * n_groups
    return Learned(family, best.kernel, best.scale / float(slopes @ slopes + 1e-6), freedom)
