"""Chooses one batch of coalitions."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.core.masks import members_from_ints
from shapmill.estimators.gaussian_process.budget import MOST_OBSERVATIONS, SPARE_PAIRS
from shapmill.estimators.gaussian_process.candidates import Units
from shapmill.estimators.gaussian_process.directions import has_plateau, near_a_change
from shapmill.estimators.gaussian_process.greedy import most_informative
from shapmill.estimators.gaussian_process.kernel import Kernel, mixture, signs_of
from shapmill.estimators.gaussian_process.learning import learn
from shapmill.estimators.gaussian_process.pairs import pair_starts, spread_order
from shapmill.estimators.gaussian_process.prior import Family, prior_for
from shapmill.estimators.gaussian_process.representatives import representatives
from shapmill.estimators.gaussian_process.targets import sketch_of
from shapmill.estimators.gaussian_process.wanted import Wanted
from shapmill.games.values import values_over

PLATEAU_VISITS = 0.03  # the share of candidates that is kept where every output looks flat


def batch_around(n_taken: int, units: Units) -> range:
    """The numbers of the units in the batch that takes the next one. Batches grow by half."""
    start, stop = 2 // units.size, 2 * (units.orders.n_groups + SPARE_PAIRS) // units.size
    while stop <= n_taken:
        start, stop = stop, stop + stop // 2
        if start < MOST_OBSERVATIONS:
            stop = min(stop, MOST_OBSERVATIONS)
    return range(start, stop)


def rest_of_batch(
    batch: range, units: Units, taken: Sequence[int], members: Bools, levels: Floats, seed: int
) -> list[int]:
    """The units that complete a batch, given those taken and the results from before it."""
    n_groups, rng = members.shape[1], np.random.default_rng([seed, batch.start])
    earlier, begun = set(taken[: batch.start]), set(taken[batch.start :])
    if batch.start >= MOST_OBSERVATIONS:  # choosing is cubic, and gains little this late
        drawn = units.random(len(batch), earlier, rng)
        return [unit for unit in drawn if unit not in begun][: batch.stop - len(taken)]
    family, order = Family(odd=units.size == 2), spread_order(members)
    columns = levels[order][:, representatives(levels)].T
    known = [(members[order][np.isfinite(each)], each[np.isfinite(each)]) for each in columns]
    outputs = [
        (rows, column)
        for rows, column in known
        if (len(pair_starts(rows)) if family.odd else len(rows)) > n_groups
    ]
    drawn = _candidates(units, len(batch), earlier, outputs, rng)
    free = [unit for unit in drawn if unit not in begun]
    taken_signs, free_signs = (signs_of(members_from_ints(one, n_groups)) for one in (taken, free))
    kernel = _planning_kernel(family, n_groups, outputs)
    target = sketch_of(Wanted(values_over(units.orders)), members[:0])
    chosen = most_informative(kernel, target, taken_signs, free_signs, batch.stop - len(taken))
    return [free[row] for row in chosen]


def _candidates(
    units: Units,
    batch_size: int,
    used: Collection[int],
    outputs: list[tuple[Bools, Floats]],
    rng: np.random.Generator,
) -> list[int]:
    """Random units; mostly from near the steps, if every output is flat elsewhere."""
    wanted, n_groups = max(400, 3 * batch_size), units.orders.n_groups
    if not outputs or not all(has_plateau(levels) for _, levels in outputs):
        return units.random(wanted, used, rng)
    drawn = units.random(4 * wanted, used, rng)
    signs = signs_of(members_from_ints(drawn, n_groups))
    kept = rng.random(len(drawn)) < PLATEAU_VISITS
    for members, levels in outputs:
        kept |= near_a_change(signs_of(members), levels, signs)
    rows = np.argsort(~kept, kind="stable")[: np.clip(kept.sum(), batch_size, wanted)]
    return [drawn[row] for row in rows]


def _planning_kernel(family: Family, n_groups: int, outputs: list[tuple[Bools, Floats]]) -> Kernel:
    """The sum of the outputs' kernels, each weighted by its relative error.

    It is then roughened, for a design that trusts its model stops looking for what it lacks.
    """
    if outputs:
        learned = [learn(family, members, levels, quick=True) for members, levels in outputs]
        scales = np.array([one.scale for one in learned])
        kernel = mixture([one.kernel for one in learned], scales / scales.sum())
    else:
        prior = prior_for(family, np.eye(n_groups), np.ones(n_groups))
        kernel = prior.kernel(prior.origin)
    terms = (
        replace(term, roughness=1.5 * term.roughness + 0.4 / n_groups) for term in kernel.terms
    )
    return replace(kernel, terms=tuple(terms))
