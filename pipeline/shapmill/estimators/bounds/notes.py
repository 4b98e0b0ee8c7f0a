"""Sentences on what bounds settle, and on what could be assumed when nothing is."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from shapmill.core.arrays import VALUES_IN_CACHE, Bools, Floats
from shapmill.core.errors import listing
from shapmill.estimators.bounds.assumptions import FALLING, RISING
from shapmill.estimators.bounds.known import Coalitions, Column
from shapmill.estimators.bounds.pairs import MAX_COMPARED, PairSearch
from shapmill.problems.hierarchy import Hierarchy


def settled(limits: Floats, hierarchy: Hierarchy) -> list[str]:
    """Signs, and ranks among the outermost groups. Rank 1 is the highest signed value."""
    groups = [group.name for group in hierarchy.grouping.groups]
    lower, upper = limits.T
    signs = {"positive": lower > 0, "negative": upper < 0, "zero": (lower == 0) & (upper == 0)}
    signed = [f"{sign} for {_names(groups, which)}" for sign, which in signs.items() if which.any()]
    groups, (lower, upper) = (
        [groups[row] for row in hierarchy.top_rows],
        limits[hierarchy.top_rows].T,
    )
    above = lower[:, None] >= upper
    ranked = (above | above.T | np.eye(len(groups), dtype=bool)).all(axis=1)
    ranks = 1 + (above & ~above.T).sum(axis=0)
    places = [f"{ranks[i]} {groups[i]}" for i in np.argsort(ranks, kind="stable") if ranked[i]]
    sentences = [f"Settled signs: {'; '.join(signed)}."] if signed else []
    if places:
        what = "The ranking is settled" if ranked.all() else "Settled ranks"
        sentences.append(f"{what}, from the highest value: {listing(places)}.")
    return sentences or ["No sign or rank is settled yet."]


def settled_in_cells(limits: Floats) -> str:
    """A count, for limits shaped (groups, 2, cells)."""
    lower, upper = limits[:, 0], limits[:, 1]
    signed = (lower > 0) | (upper < 0) | (lower == upper)
    return f"The sign is settled for {signed.sum():,} of {signed.size:,} values."


def not_contradicted(cells: Callable[[], Iterator[Column]]) -> list[str]:
    """The simple assumptions that every cell of an output has obeyed so far."""

    def columns() -> Iterator[Column]:
        return (column for column in cells() if np.count_nonzero(column.known) > 1)

    coalitions, least, most = None, np.inf, -np.inf
    for column in columns():
        coalitions, least = column.coalitions, min(least, column.origin)
        most = max(most, column.origin + np.nanmax(column.levels))
    if coalitions is None:
        return []
    searches = {
        word: PairSearch(coalitions, np.array([span] * coalitions.n_groups))
        for word, span in (("increasing", RISING), ("decreasing", FALLING))
    }
    options = [
        f'monotone = "{word}"'
        + ("" if search.exhaustive else f" (on single steps and {MAX_COMPARED:,} coalitions)")
        for word, search in searches.items()
        if not any(search.find(column) for column in columns())
    ] or _monotone_groups(coalitions, columns())
    options.append(f"a range that covers {least:.6g} to {most:.6g}")
    return [f"The data so far do not contradict: {'; '.join(options)}. That is no proof."]


def _monotone_groups(coalitions: Coalitions, columns: Iterator[Column]) -> list[str]:
    rises, falls = np.zeros((2, coalitions.n_groups), dtype=bool)
    while some := list(islice(columns, max(8, VALUES_IN_CACHE // len(coalitions)))):
        levels = np.column_stack([column.levels for column in some])
        rounding = np.array([column.rounding for column in some])
        for group in range(coalitions.n_groups):
            below, above = coalitions.neighbours(group)
            steps = levels[above] - levels[below]
            rises[group] |= (steps > rounding).any()
            falls[group] |= (steps < -rounding).any()
    return [
        f'monotone "{word}" for {_names(coalitions.groups, which)}'
        + (" (each taken alone)" if which.sum() > 1 else "")
        for word, which in (("increasing", rises & ~falls), ("decreasing", falls & ~rises))
        if which.any()
    ]


def _names(groups: Sequence[str], which: Bools) -> str:
    return listing(groups[group] for group in np.flatnonzero(which).tolist())
