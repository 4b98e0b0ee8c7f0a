"""Finding, among another study's simulations, those with the parameters of one of ours."""

import os
import pathlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shapmill.core.arrays import Bools, Ints, Words
from shapmill.core.encoding import same
from shapmill.core.masks import (
    ints_from_members,
    members_from_words,
    words_from_ints,
    words_from_members,
)
from shapmill.core.table import distinct_rows
from shapmill.core.tasks import Tasks
from shapmill.problems.comparisons import positions_of, used_bits
from shapmill.problems.mixes import Mixes
from shapmill.problems.parameters import Path, value_at
from shapmill.problems.spec import Spec


def translate(tasks: Tasks, theirs: Spec, ours: Spec) -> tuple[Ints, Tasks]:
    """Which of their tasks are also ours, and the task of ours that each of those is."""
    usable, variants = used_bits(ours), np.minimum(tasks.draws, 0)
    members = np.zeros((len(tasks), ours.n_bits), dtype=np.bool_)
    is_ours = np.isin(tasks.draws, ours.draws)
    for draw in np.unique(variants[is_ours]).tolist():
        rows = np.flatnonzero(is_ours & (variants == draw))
        source = _Side(Mixes(theirs, draw), members_from_words(tasks.masks[rows], theirs.n_bits))
        target = _Side(Mixes(ours, draw), members[rows])
        _set_bits(source, target, usable, n_groups=len(ours.paths))
        members[rows] = target.members
        for name in source.mixes.baseline | target.mixes.baseline:
            is_ours[rows] &= _holds((name,), same, source, target)
    return np.flatnonzero(is_ours), Tasks(words_from_members(members), tasks.draws)[is_ours]


def moved_bits(old: Spec, new: Spec) -> list[int]:
    """For each bit of a study, the mask that makes the same change once it has more scenarios."""
    positions, groups = positions_of(new), new.groups_kept(old)
    return [positions[name][group] for name in new.scenarios_kept(old) for group in groups]


def with_bits_moved(masks: Words, targets: list[int], n_bits: int) -> Words:
    words = words_from_ints(targets, n_bits)
    moved = np.zeros((len(masks), words.shape[1]), dtype=np.uint64)
    for bit, target in enumerate(words):
        moved |= (masks[:, [bit // 64]] >> bit % 64 & 1) * target
    return moved


def coalitions_naming(file: str, spec: Spec, folder: pathlib.Path) -> tuple[int, int] | None:
    """If one group decides whether a parameter names this file: the bits always set, and ever."""

    def names_it(value: Any) -> bool:
        if isinstance(value, dict | list | tuple):
            return any(map(names_it, value.values() if isinstance(value, dict) else value))
        is_name = isinstance(value, str | pathlib.PurePath)
        return is_name and os.path.normpath(folder / value) == os.path.normpath(folder / file)

    mixes = Mixes(spec)
    at_start = names_it(mixes.baseline)
    bits = [b for b in range(spec.n_bits) if names_it(mixes.parameters(1 << b)) != at_start]
    if len(bits) != 1:
        return None
    return (0, ~(1 << bits[0])) if at_start else (1 << bits[0], -1)


class _Side:
    def __init__(self, mixes: Mixes, members: Bools) -> None:
        self.mixes, self.members = mixes, members

    def bits_setting(self, path: Path) -> Bools:
        return np.array([any(p[0] == path[0] for p, _ in switch) for switch in self.mixes.switches])

    def value(self, row: int, path: Path) -> Any:
        mask = ints_from_members(self.members[[row]] & self.bits_setting(path))[0]
        return value_at(self.mixes.parameters(mask), path)


def _set_bits(source: _Side, target: _Side, usable: int, n_groups: int) -> None:
    """Put each of our groups in the first scenario whose values it has, if there is one."""
    for bit, switch in enumerate(target.mixes.switches):
        if usable >> bit & 1:
            is_on = ~target.members[:, bit % n_groups :: n_groups].any(axis=1)
            for path, value in switch:
                is_on &= _holds(path, partial(same, value), source)
            target.members[:, bit] = is_on


def _holds(path: Path, test: Callable[..., bool], *sides: _Side) -> Bools:
    """A test of one parameter on every row, made once for each distinct case."""
    deciding = np.hstack([side.members[:, side.bits_setting(path)] for side in sides])
    examples, which = distinct_rows(words_from_members(deciding))
    cases = ([side.value(row, path) for side in sides] for row in examples.tolist())
    verdicts = [test(*values) for values in cases]
    return np.array(verdicts, dtype=np.bool_)[which]
