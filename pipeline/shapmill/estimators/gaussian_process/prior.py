"""Families of kernels, each a map from a standard normal vector to a kernel's settings.

The constants were tuned on the benchmark's tables and on synthetic games. They are in units of
the output's standard deviation, so none depends on its scale.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from shapmill.core.arrays import Floats
from shapmill.estimators.gaussian_process.kernel import Kernel, Term

SHARPENING = 2.4  # the rough term's index over the smooth term's
STEP_REACH = 5.0  # the sum of |w| in a family that expects a step
ANCHOR_SPREAD = 0.55
# Means and standard deviations of the log variances: smooth, rough, additive and white.
LOG_VARIANCES = np.array([1.0, -3.5, -2.0, -11.0]), np.array([3.0, 3.0, 3.0, 5.0])


@dataclass(frozen=True)
class Family:
    """Which parts a kernel has.

    With `step`, the index is sharp and keeps the direction that it is given. An `anchor` shifts
    the prior by a random draw, so that fits spread over the settings that the data allow; its
    negative shifts the other way.
    """

    odd: bool = False
    index: bool = False
    tilt: bool = False
    step: bool = False
    anchor: int = 0


@dataclass(frozen=True)
class Prior:
    """settings = centre + spread @ z, for a standard normal z.

    The settings are log b, then w, then v, each for a smooth term and then for a rough one,
    and last the four log variances.
    """

    odd: bool
    relevance: Floats  # each group's share of the additive variance
    centre: Floats
    spread: sparse.csr_array

    @property
    def origin(self) -> Floats:
        return np.zeros(self.spread.shape[1])

    def kernel(self, z: Floats) -> Kernel:
        settings = self.centre + self.spread @ z
        log_roughness, index, tilt = settings[:-4].reshape(3, 2, -1)
        terms = tuple(map(Term, settings[-4:-2], np.exp(log_roughness), index, tilt))
        additive, white = np.exp(settings[-2:])
        return Kernel(terms, additive * self.relevance, white, self.odd)


def prior_for(family: Family, signs: Floats, slopes: Floats) -> Prior:
    """Groups with steep slopes are expected to interact most, and to lead the index."""
    relevance = slopes**2 + 0.12 * np.mean(slopes**2) + 1e-12
    relevance /= relevance.sum()
    direction = slopes / (np.sqrt(np.mean((signs @ slopes) ** 2)) + 1e-6)
    centres, spreads = zip(
        _roughness(family, relevance),
        _index(family, relevance, direction),
        _tilt(family, relevance, direction),
        strict=True,
    )
    centre, spread = np.concatenate(centres), sparse.block_diag(spreads)
    shift = np.random.default_rng(abs(family.anchor)).normal(size=spread.shape[1])
    centre += spread @ shift * np.sign(family.anchor) * ANCHOR_SPREAD
    means, deviations = LOG_VARIANCES
    spread = sparse.csr_array(sparse.block_diag([spread, sparse.diags_array(deviations)]))
    return Prior(family.odd, relevance, np.append(centre, means), spread)


def _roughness(family: Family, relevance: Floats) -> tuple[Floats, sparse.coo_array]:
    smooth, rough = relevance**0.5, relevance**0.375
    together, apart = np.ones((len(relevance), 1)), np.eye(len(relevance))
    both = [together] if family.step else [together, 1.7 * apart]
    centre = np.log([0.3 * smooth / smooth.sum(), 1.4 * rough / rough.sum()])
    return centre.ravel(), _moves(both, 0.75, [1.6 * together, 1.8 * apart])


def _index(family: Family, relevance: Floats, direction: Floats) -> tuple[Floats, sparse.coo_array]:
    if not family.index:
        return _absent(len(direction))
    along, apart = direction[:, None], np.diag(np.sqrt(relevance))
    length = STEP_REACH / (np.abs(direction).sum() + 1e-6) if family.step else 0.3
    both = [0.55 * along] if family.step else [0.55 * along, 0.55 * apart]
    centre = length * np.append(direction, SHARPENING * direction)
    return centre, _moves(both, SHARPENING, [0.7 * along])


def _tilt(family: Family, relevance: Floats, direction: Floats) -> tuple[Floats, sparse.coo_array]:
    if not family.tilt:
        return _absent(len(direction))
    along, apart = direction[:, None], np.diag(np.sqrt(relevance))
    by_size = np.full_like(along, 1 / len(direction))
    both = [0.5 * along, 0.45 * by_size, 0.33 * apart]
    return np.zeros(2 * len(direction)), _moves(both, 1.0, [0.2 * apart])


def _moves(both: list[Floats], ratio: float, rough_only: list[Floats]) -> sparse.coo_array:
    """Columns that move both terms, the rough one `ratio` times as far; then those of its own."""
    shared, own = np.hstack(both), np.hstack(rough_only)
    return sparse.coo_array(np.block([[shared, 0 * own], [ratio * shared, own]]))


def _absent(n_groups: int) -> tuple[Floats, sparse.coo_array]:
    return np.zeros(2 * n_groups), sparse.coo_array((2 * n_groups, 0))
