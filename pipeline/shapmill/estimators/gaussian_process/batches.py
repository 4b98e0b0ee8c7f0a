"""Chooses one batch of pairs, each named by the mask of its half without the last group."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.core.masks import members_from_ints
from shapmill.estimators.gaussian_process.budget import SPARE_PAIRS
from shapmill.estimators.gaussian_process.candidates import random_pairs
from shapmill.estimators.gaussian_process.directions import has_plateau, near_a_change
from shapmill.estimators.gaussian_process.families import MOST_OBSERVATIONS
from shapmill.estimators.gaussian_process.greedy import most_informative
from shapmill.estimators.gaussian_process.kernel import Kernel, mixture, signs_of
from shapmill.estimators.gaussian_process.learning import learn
from shapmill.estimators.gaussian_process.pairs import pair_starts, spread_order
from shapmill.estimators.gaussian_process.prior import Family, prior_for
from shapmill.estimators.gaussian_process.representatives import representatives

FAMILY = Family(odd=True)
PLATEAU_VISITS = 0.03  # the share of candidates that is kept where every output looks flat


def batch_around(n_pairs: int, n_groups: int) -> range:
    """The numbers of the pairs in the batch that takes the next one. Batches grow by half."""
    start, stop = 1, n_groups + SPARE_PAIRS
    while stop <= n_pairs:
        start, stop = stop, stop + stop // 2
        if start < MOST_OBSERVATIONS:
            stop = min(stop, MOST_OBSERVATIONS)
    return range(start, stop)


def rest_of_batch(
    batch: range, taken: Sequence[int], members: Bools, levels: Floats, seed: int
) -> list[int]:
    """The pairs that complete a batch, given those taken and the results from before it."""
    n_groups, rng = members.shape[1], np.random.default_rng([seed, batch.start])
    earlier, begun = set(taken[: batch.start]), set(taken[batch.start :])
    if batch.start >= MOST_OBSERVATIONS:  # choosing is cubic, and gains little this late
        drawn = random_pairs(n_groups, len(batch), earlier, rng)
        return [pair for pair in drawn if pair not in begun][: batch.stop - len(taken)]
    order = spread_order(members)
    outputs = [
        (members[order][known], column[known])
        for column in levels[order][:, representatives(levels)].T
        if len(pair_starts(members[order][known := np.isfinite(column)])) > n_groups
    ]
    drawn = _candidates(n_groups, len(batch), earlier, outputs, rng)
    free = [pair for pair in drawn if pair not in begun]
    taken_signs, free_signs = (signs_of(members_from_ints(one, n_groups)) for one in (taken, free))
    kernel = _planning_kernel(n_groups, outputs)
    chosen = most_informative(kernel, taken_signs, free_signs, batch.stop - len(taken))
    return [free[row] for row in chosen]


def _candidates(
    n_groups: int,
    batch_size: int,
    used: Collection[int],
    outputs: list[tuple[Bools, Floats]],
    rng: np.random.Generator,
) -> list[int]:
    """Random pairs; mostly from near the steps, if every output is flat elsewhere."""
    wanted = max(400, 3 * batch_size)
    if not outputs or not all(has_plateau(levels) for _, levels in outputs):
        return random_pairs(n_groups, wanted, used, rng)
    drawn = random_pairs(n_groups, 4 * wanted, used, rng)
    signs = signs_of(members_from_ints(drawn, n_groups))
    kept = rng.random(len(drawn)) < PLATEAU_VISITS
    for members, levels in outputs:
        kept |= near_a_change(signs_of(members), levels, signs)
    rows = np.argsort(~kept, kind="stable")[: np.clip(kept.sum(), batch_size, wanted)]
    return [drawn[row] for row in rows]


def _planning_kernel(n_groups: int, outputs: list[tuple[Bools, Floats]]) -> Kernel:
    """The sum of the outputs' kernels, each weighted by its relative error.

    It is then roughened, for a design that trusts its model stops looking for what it lacks.
    """
    if outputs:
        learned = [learn(FAMILY, members, levels, quick=True) for members, levels in outputs]
        scales = np.array([one.scale for one in learned])
        kernel = mixture([one.kernel for one in learned], scales / scales.sum())
    else:
        prior = prior_for(FAMILY, np.eye(n_groups), np.ones(n_groups))
        kernel = prior.kernel(prior.origin)
    terms = (
        replace(term, roughness=1.5 * term.roughness + 0.4 / n_groups) for term in kernel.terms
    )
    return replace(kernel, terms=tuple(terms))
