"""What a partial table suggests beyond its values."""

import numpy as np

from shapmill.core.arrays import Bools, Floats, Words

NEAREST_CLASSES = 8  # in value; the only ones that a group is compared with


def null_groups(members: Bools, levels: Floats, value: Floats, half_width: Floats) -> list[int]:
    """Groups whose narrow interval holds 0, and whose every seen switch changed nothing."""
    return _null_groups(_Lookup(members, levels), value, _margins(value, half_width))


def interchangeable_groups(
    members: Bools, levels: Floats, value: Floats, half_width: Floats
) -> list[tuple[int, ...]]:
    """Sets of groups, not null, whose narrow intervals meet and whose swaps changed nothing."""
    table, margins = _Lookup(members, levels), _margins(value, half_width)
    null = _null_groups(table, value, margins)
    classes: list[list[int]] = []
    for group in (int(group) for group in np.argsort(value) if group not in null):
        for alike in classes[-NEAREST_CLASSES:]:
            meet = abs(value[group] - value[alike[0]]) <= margins[group] + margins[alike[0]]
            if meet and table.ignores_swap(group, alike[0]):
                alike.append(group)
                break
        else:
            classes.append([group])
    return sorted(tuple(sorted(alike)) for alike in classes if len(alike) > 1)


class _Lookup:
    """Known levels, keyed by the sum of a random 64-bit number for each member."""

    def __init__(self, members: Bools, levels: Floats) -> None:
        known = np.isfinite(levels)
        self._codes = np.asarray(np.random.PCG64(0).random_raw(members.shape[1]), dtype=np.uint64)
        keys = np.einsum("rg,g->r", members[known], self._codes)
        order = np.argsort(keys)
        self._keys, self._members = keys[order], members[known][order]
        self._levels = levels[known][order]
        self._rounding = 1e-9 * np.ptp(self._levels) if known.any() else 0.0

    def ignores_switch(self, group: int) -> bool:
        rows = ~self._members[:, group]
        return self._agree(rows, self._keys[rows] + self._codes[group])

    def ignores_swap(self, one: int, other: int) -> bool:
        rows = self._members[:, one] & ~self._members[:, other]
        return self._agree(rows, self._keys[rows] - self._codes[one] + self._codes[other])

    def _agree(self, rows: Bools, counterparts: Words) -> bool:
        """Whether some counterpart was seen, and each that was has its row's level."""
        places = np.searchsorted(self._keys, counterparts) % len(self._keys)
        seen = self._keys[places] == counterparts
        changes = np.abs(self._levels[rows] - self._levels[places])[seen]
        return bool(seen.any() and changes.max() <= self._rounding)


def _null_groups(table: _Lookup, value: Floats, margins: Floats) -> list[int]:
    near_zero = np.flatnonzero(np.abs(value) <= margins).tolist()
    return [group for group in near_zero if table.ignores_switch(group)]


def _margins(value: Floats, half_width: Floats) -> Floats:
    """Half-widths with room for rounding; NaN where one is too wide to tell groups apart."""
    largest = np.abs(value).max()
    return np.where(half_width <= largest / 4, half_width + 1e-9 * largest, np.nan)
