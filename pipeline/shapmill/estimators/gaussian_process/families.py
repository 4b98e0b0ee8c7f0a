"""Which kernels are tried on a table, given its size and how its output behaves."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.estimators.gaussian_process.budget import MOST_OBSERVATIONS
from shapmill.estimators.gaussian_process.directions import has_plateau
from shapmill.estimators.gaussian_process.learning import Learned, learn
from shapmill.estimators.gaussian_process.pairs import Sample
from shapmill.estimators.gaussian_process.prior import Family
from shapmill.estimators.gaussian_process.representatives import representatives

# Most useful first.
SMOOTH = (
    Family(index=True, tilt=True),
    Family(odd=True, index=True),
    Family(odd=True),
    Family(index=True, tilt=True, anchor=1),
    Family(index=True),
    Family(index=True, tilt=True, anchor=-1),
    Family(tilt=True),
    Family(index=True, tilt=True, anchor=2),
    Family(index=True, tilt=True, anchor=-2),
)
# A tilt would explain a plateau by shrinking the variance there to nothing.
STEPPED = (
    Family(odd=True, index=True),
    Family(index=True, step=True),
    Family(odd=True),
    Family(odd=True, index=True, step=True),
    Family(index=True),
    Family(),
    Family(index=True, anchor=1),
    Family(index=True, anchor=-1),
)


@dataclass(frozen=True)
class Effort:
    """How many leading rows the kernels hold, and which of them run."""

    rows: int
    parities: frozenset[bool]  # the allowed values of `Family.odd`
    families: int
    quick: bool

    @classmethod
    def of(cls, members: Bools, quick: bool, is_odd: bool) -> Self:
        """`is_odd` says that the figures depend on the odd part of the game alone."""
        n_rows, n_groups = members.shape
        paired = is_odd and Sample.leading(members, 2 * MOST_OBSERVATIONS).is_mostly_paired
        # Each further row meets each one that is held, so a huge table holds fewer.
        affordable = max(2**26 // n_rows, 6 * n_groups)
        observations = min(affordable, max(512, 2 * n_groups) if quick else MOST_OBSERVATIONS)
        parities = {False, paired} if n_rows <= observations else {paired}
        # Averaging matters most for small samples, where it is also cheap.
        families = 2 if quick else max(3, 2400 // n_rows)
        return cls(min(n_rows, observations * (1 + paired)), frozenset(parities), families, quick)


def learn_kernels(members: Bools, levels: Floats, effort: Effort) -> list[Learned]:
    """Kernels for a few columns that represent the rest. Rows are in `spread_order`."""
    kernels = []
    for column in representatives(levels):
        rows = np.flatnonzero(np.isfinite(levels[:, column]))[: effort.rows]
        own = levels[rows, column]
        families = STEPPED if has_plateau(own) else SMOOTH
        allowed = [family for family in families if family.odd in effort.parities]
        for family in allowed[: effort.families]:
            kernels.append(learn(family, members[rows], own, quick=effort.quick))
    return kernels
