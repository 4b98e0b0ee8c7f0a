"""Which results to run again, when there is time for only a few.

Each way in which a simulator can go wrong spoils some results and not others. The results are
chosen one by one, each to be spoilt by the most ways that those before it would have missed.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice
from typing import NamedTuple

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.core.masks import members_from_words
from shapmill.execution.verification.sample import Known
from shapmill.simulators.isolation.measures import CHANGED, DREW, FORKED, USED

_MOST_GROUPS, _MOST_KEYS = 16, 64
# The weight of each kind of fault, which its ways share.
_WHEN_ON, _WHEN_OFF, _STICKY, _ANY_CACHE, _SEEN_CACHE = 2.0, 1.0, 1.0, 0.5, 8.0
_DRAW = 8.0
_IDLE = 20  # times as likely for a group that has made no difference within a process


class Suspect(NamedTuple):
    row: Known
    is_implicated: bool  # only it can clear a cache that fits what was observed


def suspects(
    rows: Sequence[Known], shares_files: bool, has_baseline: bool, may_collide: bool
) -> Iterator[Suspect]:
    """All rows, the most telling first. `has_baseline` says that a used process will rerun that."""
    members = _members(rows)
    names = ["" if shares_files else id(r) if r.trace & FORKED else r.process for r in rows]
    process = np.unique(list(map(str, names)), return_inverse=True)[1]
    has_changed = np.array([bool(row.trace & CHANGED) for row in rows])
    result = np.unique([hash(row.values.tobytes()) for row in rows], return_inverse=True)[1]
    idle = _idle(members, process, result)
    if shares_files and not idle.any():  # two calls may have filled one file, each in its own way
        idle = _idle(members[~has_changed], process[~has_changed], result[~has_changed])
    odds = 1.0 + _IDLE * idle
    is_used = np.array([bool(row.trace & USED) for row in rows])
    first = _collided(members[:, ~idle], process, result) if may_collide else []
    if not first and idle.any() and (is_used.any() or shares_files):
        is_sound = np.arange(len(rows)) == 0 if shares_files else ~is_used
        first = _twins(members, idle, result, is_sound, may_take_two=not has_baseline)
    seen, any_cache = _caches(members, process, has_changed, odds)
    kinds = [(_SEEN_CACHE, *seen), (_ANY_CACHE, *any_cache), (_WHEN_ON, members.T, odds**0)]
    if (has_drawn := np.array([[bool(row.trace & DREW) for row in rows]])).any():
        kinds.append((_DRAW, has_drawn, np.ones(1)))
    if not has_baseline:
        kinds += [(_WHEN_OFF, ~members.T, odds**0), (_STICKY, _sticky(members, process), odds)]
    spoilt = np.vstack([ways for _, ways, _ in kinds])
    weights = np.concatenate([total * each / max(len(each), 1) for total, _, each in kinds])
    left = np.arange(len(rows))
    while len(left):
        gains = weights @ spoilt[:, left]
        best = first.pop(0) if first else left[len(left) - 1 - gains[::-1].argmax()]
        yield Suspect(rows[best], bool((weights * spoilt[:, best])[: len(seen[1])].any()))
        weights, left = weights * ~spoilt[:, best], left[left != best]


def _members(rows: Sequence[Known]) -> Bools:
    """A draw counts as one more group, since a cache can forget the seed too."""
    masks = np.concatenate([row.task.masks for row in rows])
    draws = np.concatenate([row.task.draws for row in rows])
    members = np.column_stack([draws != draws[0], members_from_words(masks, 64 * masks.shape[1])])
    varying = np.flatnonzero(members.any(axis=0) & ~members.all(axis=0))
    return np.asarray(members[:, varying[:_MOST_GROUPS]])


def _first_alike(members: Bools, process: Ints) -> Ints:
    """For each row, the first of its process with the same members."""
    codes = process << _MOST_GROUPS | members @ (1 << np.arange(members.shape[1]))
    _, first, which = np.unique(codes, return_index=True, return_inverse=True)
    return np.asarray(first[which])


def _idle(members: Bools, process: Ints, result: Ints) -> Bools:
    idle = np.zeros(members.shape[1], dtype=np.bool_)
    for group in range(len(idle)):
        twins = _first_alike(np.delete(members, group, axis=1), process)
        pairs = np.flatnonzero(members[twins, group] != members[:, group])
        idle[group] = len(pairs) and (result[pairs] == result[twins[pairs]]).all()
    return idle


def _twins(
    members: Bools, idle: Bools, result: Ints, is_sound: Bools, may_take_two: bool
) -> list[int]:
    """Of two equal results that differ only in idle groups, one is wrong if any of those acts."""
    alike = _first_alike(members[:, ~idle], result)
    distance = (members[:, None, idle] != members[:, idle]).sum(axis=2) * (alike[:, None] == alike)
    distance[:, is_sound] = 0
    if distance[is_sound].any():
        return [int(distance[is_sound].max(axis=0).argmax())]
    pair = np.unravel_index(distance.argmax(), distance.shape)
    return list(map(int, pair)) * bool(may_take_two and distance.any())


def _collided(members: Bools, process: Ints, result: Ints) -> list[int]:
    """Two calls that shared a file may both have returned what the later one wrote."""
    for gap in range(1, len(result)):
        is_copy = (result[gap:] == result[:-gap]) & (process[gap:] != process[:-gap])
        for row in np.flatnonzero(is_copy & (members[gap:] != members[:-gap]).any(axis=1))[:1]:
            return [int(row), int(row) + gap]
    return []


def _sticky(members: Bools, process: Ints) -> Bools:
    """A group that, once switched, stays so."""
    was_on = np.zeros_like(members)
    for rows in (process == each for each in np.unique(process)):
        was_on[rows] = np.logical_or.accumulate(members[rows])
    return np.asarray((was_on & ~members).T)


def _caches(
    members: Bools, process: Ints, has_changed: Bools, odds: Floats
) -> list[tuple[Bools, Floats]]:
    """A cache is keyed by some groups and forgets one more, whose first value it then keeps.

    First come the keys that would have missed in just those calls that changed the state.
    """
    groups, count = range(members.shape[1]), len(members)
    sizes = dict.fromkeys([0, 1, max(len(groups) - 1, 0), *groups])
    keys = chain.from_iterable(combinations(groups, size) for size in sizes)
    is_shared = np.bincount(process)[process] > 1
    found = [([np.empty((0, count), dtype=np.bool_)], [np.empty(0)]) for _ in range(2)]
    for key in islice(keys, _MOST_KEYS):
        filler = _first_alike(members[:, list(key)], process)
        fits = ((filler == np.arange(count)) == has_changed)[is_shared].all()
        spoilt, weights = found[not fits]
        spoilt.append(np.delete(members != members[filler], key, axis=1).T)
        weights.append(np.delete(odds, key))
    return [(np.vstack(spoilt), np.concatenate(weights)) for spoilt, weights in found]
