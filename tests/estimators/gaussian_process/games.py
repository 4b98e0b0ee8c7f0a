"""Small games with full tables, and a serial run of the design."""

import numpy as np

from shapmill.core.masks import members_from_ints
from shapmill.estimators.gaussian_process import estimate as process
from shapmill.estimators.gaussian_process.design import SurrogateDesign
from shapmill.estimators.gaussian_process.wanted import Wanted
from shapmill.games.values import values_over
from shapmill.problems.orders import Orders


def everyone(n_groups):
    return members_from_ints(range(1 << n_groups), n_groups)


def smooth(n_groups, seed=0):
    """Two saturating indices, one multiplied by a third: interactions of every order."""
    weights = np.random.default_rng(seed).normal(0.3, 1, (n_groups, 3)) / np.sqrt(n_groups)

    def play(members):
        first, second, third = (members @ weights).T
        return np.exp(first / 2) * np.tanh(second + 0.3) + np.sqrt(1 + third**2)

    return play


def run(play, n_groups, budget, seed=0, design=None):
    """The masks in the order asked, one at a time."""
    design, masks = design or SurrogateDesign(Orders.among(n_groups), seed), []
    while len(masks) < budget and (asked := design.ask(1)):
        design.tell(asked, play(members_from_ints(asked, n_groups)).reshape(1, -1))
        masks += asked
    return masks


def designed(play, n_groups, budget, seed=0):
    return members_from_ints(run(play, n_groups, budget, seed), n_groups)


def estimate(members, levels, **options):
    wanted = Wanted(values_over(Orders.among(members.shape[1])))
    return process.estimate(members, levels, wanted, **options)


def estimate_one(members, levels, **options):
    """The values and half-widths of a single output."""
    found = estimate(members, levels[None, :, None], **options)
    return found.value[:, 0], found.half_width[:, 0]


def relative_error(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)
