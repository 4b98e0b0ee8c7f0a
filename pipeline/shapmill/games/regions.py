"""Finds regions in which every simulation failed, so that an estimate extrapolates there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapmill.core.arrays import Bools
from shapmill.core.errors import listing

MOST_REGIONS = 3
MOST_CONDITIONS = 6


@dataclass(frozen=True)
class Region:
    """The coalitions with every group `inside`, none `outside`, and a size within `sizes`."""

    inside: tuple[int, ...]
    outside: tuple[int, ...]
    sizes: range
    failures: int

    def holds(self, members: Bools) -> Bools:
        fitting = members[:, self.inside].all(axis=1) & ~members[:, self.outside].any(axis=1)
        return np.asarray(fitting & np.isin(members.sum(axis=1), self.sizes))

    def describe(self, groups: Sequence[str]) -> str:
        """A phrase to follow "coalitions", such as `with Trade and without Labour`."""
        least, most = self.sizes[0], self.sizes[-1]
        conditions = {
            f"with {listing(groups[group] for group in self.inside)}": self.inside,
            f"without {listing(groups[group] for group in self.outside)}": self.outside,
            f"of {least} to {most} groups": least > 0 or most < len(groups),
        }
        return " and ".join(phrase for phrase, applies in conditions.items() if applies)


def unseen_regions(members: Bools, known: Bools) -> list[Region]:
    """Simple regions that hold no known row, and more failures than chance would put there."""
    if known.all() or not known.any():
        return []
    sizes, limits = members.sum(axis=1, keepdims=True), np.arange(members.shape[1])
    conditions = np.hstack([members, ~members, sizes > limits, sizes <= limits])
    surprise = -math.log(1 - known.mean())
    regions: list[Region] = []
    unexplained = ~known
    while unexplained.any() and len(regions) < MOST_REGIONS:
        chosen = _separating_conditions(conditions[unexplained], conditions[known])
        covered = conditions[:, chosen].all(axis=1)
        searched = len(chosen) * math.log(conditions.shape[1])
        if known[covered].any() or surprise * unexplained[covered].sum() < searched + 3:
            break
        regions.append(_region(chosen, members.shape[1], int(covered.sum())))
        unexplained &= ~covered
    return regions


def simple_regions(members: Bools, known: Bools, is_complete: bool) -> list[Region]:
    """The same for regions with one group, and perhaps without another.

    In a complete table they need not beat chance, but one failure is no pattern if there is room
    for two.
    """
    if known.all() or not known.any():
        return []
    n_groups, unexplained, regions = members.shape[1], ~known, []
    least = (
        1 + (n_groups > 2)
        if is_complete
        else (2 * math.log(n_groups) + 3) / -math.log(1 - known.mean())
    )
    has, lacks = members.T.astype(np.float32), np.column_stack([np.ones_like(known), ~members])
    is_unseen = has[:, known] @ lacks[known] == 0
    while (counts := has[:, unexplained] @ lacks[unexplained] * is_unseen).max() >= least:
        inside, outside = map(int, np.unravel_index(counts.argmax(), counts.shape))
        without = (outside - 1,) * (outside > 0)
        regions.append(Region((inside,), without, range(n_groups + 1), int(counts.max())))
        unexplained &= ~regions[-1].holds(members)
    return regions


def in_any(regions: Sequence[Region], members: Bools) -> Bools:
    nowhere = np.zeros(len(members), dtype=np.bool_)
    return np.asarray(np.any([nowhere, *(region.holds(members) for region in regions)], axis=0))


def _separating_conditions(failed: Bools, known: Bools) -> list[int]:
    """Conditions that keep many failed rows and shed the known ones, by Quinlan's FOIL gain."""
    chosen: list[int] = []
    while len(known) and len(failed) and len(chosen) < MOST_CONDITIONS:
        kept = failed.sum(axis=0) + 1e-9
        purity = kept / (kept + known.sum(axis=0))
        best = int(np.argmax(kept * np.log(purity * (1 + len(known) / len(failed)))))
        failed, known = failed[failed[:, best]], known[known[:, best]]
        chosen.append(best)
    return chosen


def _region(chosen: list[int], n_groups: int, failures: int) -> Region:
    inside, outside, above, at_most = (
        tuple(sorted(one % n_groups for one in chosen if one // n_groups == kind))
        for kind in range(4)
    )
    sizes = range(max(above, default=-1) + 1, min(at_most, default=n_groups) + 1)
    return Region(inside, outside, sizes, failures)
