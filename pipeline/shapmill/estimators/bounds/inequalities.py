"""The assumptions as one sparse system A f <= b, over the rows that touch a missing coalition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import sparse

from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.core.masks import coalition_name
from shapmill.estimators.bounds.assumptions import Assumptions
from shapmill.estimators.bounds.describing import span_in_words


@dataclass(frozen=True)
class _Family:
    """The inequality sum over k of weights[k] f(S + offsets[k]) <= limit, for each start S."""

    starts: Ints
    offsets: Sequence[int]
    weights: Sequence[float]
    limit: float
    wording: tuple[str, str | None]  # before and after the name of S; None leaves the name out

    @property
    def masks(self) -> Ints:
        return np.add.outer(self.starts, self.offsets)


class Inequalities:
    def __init__(
        self, assumptions: Assumptions, groups: Sequence[str], missing: Ints, exists: Bools
    ) -> None:
        """Nothing is assumed of a mask that does not `exist`."""
        self._groups = groups
        self._families = [
            replace(family, starts=family.starts[exists[family.masks].all(axis=1)])
            for kind in (_range, _steps, _shape, _constraints)
            for family in kind(assumptions, groups, missing)
            if family.limit < np.inf
        ]
        heights = [len(family.starts) for family in self._families]
        self._tops = np.cumsum([0, *heights])
        self.limits: Floats = np.repeat([family.limit for family in self._families], heights)
        # What each row's left side gains when every level rises by 1: 0, except for the range.
        self.drift: Floats = np.repeat(
            [family.weights[0] if len(family.weights) == 1 else 0.0 for family in self._families],
            heights,
        )
        self.matrix = self._stack(1 << len(groups))

    def in_words(self, row: int) -> str:
        index = int(np.searchsorted(self._tops, row, side="right")) - 1
        family = self._families[index]
        before, after = family.wording
        start = int(family.starts[row - self._tops[index]])
        return before if after is None else before + coalition_name(start, self._groups) + after

    def _stack(self, width: int) -> sparse.csr_array:
        families = self._families
        masks = [each.masks.ravel() for each in families]
        weights = [np.tile(each.weights, len(each.starts)) for each in families]
        lengths = np.repeat([len(each.offsets) for each in families], np.diff(self._tops))
        entries = np.concatenate([[], *weights]), np.concatenate([[], *masks]).astype(np.int64)
        row_starts = np.append(0, lengths).astype(np.int64).cumsum()
        return sparse.csr_array((*entries, row_starts), shape=(len(lengths), width))


def _range(assumptions: Assumptions, _: Sequence[str], missing: Ints) -> Iterator[_Family]:
    floor, ceiling = assumptions.level_limits
    wording = "the output at ", f" is {span_in_words(assumptions.range)}"
    yield _Family(missing, [0], [1.0], ceiling, wording)
    yield _Family(missing, [0], [-1.0], -floor, wording)


def _steps(assumptions: Assumptions, groups: Sequence[str], missing: Ints) -> Iterator[_Family]:
    for group, (least, most) in enumerate(assumptions.step_limits.tolist()):
        starts, offsets = np.unique(missing & ~(1 << group)), [0, 1 << group]
        wording = f"{groups[group]} adds {span_in_words(assumptions.steps[group])} to ", ""
        yield _Family(starts, offsets, [-1.0, 1.0], most, wording)
        yield _Family(starts, offsets, [1.0, -1.0], -least, wording)


def _shape(assumptions: Assumptions, groups: Sequence[str], missing: Ints) -> Iterator[_Family]:
    """Supermodular: f(S + i) + f(S + j) <= f(S) + f(S + i + j)."""
    if not assumptions.shape:
        return
    sign = 1.0 if assumptions.shape == "supermodular" else -1.0
    for first, second in combinations(range(len(groups)), 2):
        offsets = [0, 1 << first, 1 << second, 1 << first | 1 << second]
        yield _Family(
            np.unique(missing & ~offsets[-1]),
            offsets,
            [-sign, sign, sign, -sign],
            assumptions.slack,
            (f"{groups[first]} and {groups[second]} are {assumptions.shape} from ", ""),
        )


def _constraints(assumptions: Assumptions, _: Sequence[str], missing: Ints) -> Iterator[_Family]:
    unknown = set(missing.tolist())
    for constraint in assumptions.constraints:
        if not unknown.isdisjoint(constraint.weights):
            # Rows of one size let a single tolerance serve them all.
            size = constraint.size / 2
            yield _Family(
                np.zeros(1, dtype=np.int64),
                list(constraint.weights),
                [weight / size for weight in constraint.weights.values()],
                (constraint.limit + assumptions.slack) / size,
                (constraint.text, None),
            )
