"""Families of kernels, each a standard normal vector mapped to the settings of two terms."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from shapmill.core.arrays import Floats
from shapmill.methods.surrogate.kernel import Kernel, Term


@dataclass(frozen=True)
class Family:
    """How far a kernel's settings may stray from what the additive fit suggests."""

    odd: bool
    index: float
    tilt: float
    roughness: float = 1.0
    anchor: int = 0
    sharp: float = 0


@dataclass(frozen=True)
class Prior:
    """settings = centre + spread @ z, for a standard normal z.

    The settings are log b, w and v of a smooth term, for each group; then the logs of its
    variance, of a rough term's variance, of that term's b / sqrt(smooth b) and w / smooth w,
    and of the additive and white variances.
    """

    odd: bool
    relevance: Floats
    centre: Floats
    spread: Floats

    def kernel(self, z: Floats) -> Kernel:
        settings = self.centre + self.spread @ z
        log_roughness, index, tilt = settings[:-6].reshape(3, -1)
        smooth, rough, *logs = settings[-6:]
        coarsening, sharpening, additive, white = np.exp(logs)
        terms = (
            Term(smooth, np.exp(log_roughness), index, tilt),
            Term(rough, coarsening * np.exp(log_roughness / 2), sharpening * index, tilt),
        )
        return Kernel(terms, additive * self.relevance**2, white, self.odd)


def prior_for(family: Family, signs: Floats, slopes: Floats) -> Prior:
    n_groups = len(slopes)
    relevance = np.sqrt(slopes**2 + 0.1 * np.mean(slopes**2) + 1e-12)
    relevance /= np.linalg.norm(relevance)
    direction = slopes / (np.sqrt(np.mean((signs @ slopes) ** 2)) + 1e-6)
    everyone = np.ones(n_groups)
    size = everyone / n_groups
    share = relevance**1.0
    scalars = np.array(
        [[0, 3], [-5, 4], [np.log(1.2 / np.sqrt(n_groups)), 1.0], [0.7, 0.5], [-2, 3], [-9, 6]]
    )
    blocks = [
        _columns(1.5 * everyone, np.diag(1.0 * family.roughness * everyone)),
        _columns(0.5 * direction, np.diag(0.4 * family.index * relevance)) * (family.index > 0),
        _columns(0.5 * direction, 0.5 * size, np.diag(0.3 * family.tilt * relevance))
        * (family.tilt > 0),
        np.diag(scalars[:, 1]),
    ]
    spread = block_diag(*blocks)
    centre = np.concatenate(
        [
            np.log(0.2 * share / share.sum()),
            0.25 * direction * (family.index > 0),
            0 * size,
            scalars[:, 0],
        ]
    )
    spread = spread[:, np.abs(spread).max(axis=0) > 1e-5]
    if family.anchor:
        z = (
            np.random.default_rng(abs(family.anchor)).normal(size=spread.shape[1])
            * np.sign(family.anchor)
            * 0.7
        )
        z[-6:] = 0
        centre = centre + spread @ z
    return Prior(family.odd, relevance, centre, spread)


def _columns(*parts: Floats) -> Floats:
    return np.column_stack(parts)
