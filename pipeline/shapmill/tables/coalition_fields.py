"""The ways in which a table says which coalition a row is: 0/1, names, masks, parameters."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from shapmill.core.arrays import Bools
from shapmill.core.coalition_text import parse_coalition
from shapmill.core.errors import InputError
from shapmill.core.masks import members_from_ints
from shapmill.tables.formats import Cell
from shapmill.tables.numbers import is_missing, readings
from shapmill.tables.sheet import Field, folded, text_of
from shapmill.tables.table import Parameters

TICKS = frozenset({"x", "X", "\u2713", "\u2714"})
NEEDS_BASELINE = "Parameter values need a study, or --groups and a row labelled 'baseline'."
SIDES = {"baseline": False, "counterfactual": True}


@dataclass(frozen=True)
class Membership:
    """Which groups are switched in each row, and the columns that say so."""

    groups: tuple[str, ...]
    members: Bools  # (rows, groups)
    fields: Sequence[Field]

    def among(self, groups: Sequence[str]) -> "Membership":
        """With the columns of `groups`; one that this lacks is never switched."""
        columns = dict(zip(self.groups, self.members.T, strict=True))
        off = np.zeros(len(self.members), dtype=bool)
        members = np.column_stack([columns.get(group, off) for group in groups])
        return Membership(tuple(groups), members, self.fields)


def named(fields: Sequence[Field], name: str) -> Field | None:
    """The first column of that name, or failing that, the first that is spelt almost alike."""
    exact = (field for field in fields if field.name == name)
    alike = (field for field in fields if folded(field.name) == folded(name))
    return next(exact, None) or next(alike, None)


def switches(field: Field) -> Bools:
    """A column of 0 and 1, of words such as yes and no, or of ticks and blanks."""
    if TICKS.issuperset(set(field.distinct) - {""}) and field.distinct != [""]:
        return _spread(field, {cell: cell != "" for cell in field.distinct})
    meanings = {}
    for cell in field.distinct:
        if (word := text_of(cell).casefold()) in SIDES:
            meanings[cell] = SIDES[word]
        elif found := readings(cell) & {0.0, 1.0}:
            meanings[cell] = 1.0 in found
        else:
            raise InputError(
                f"{field.where(cell)}, but a group's column takes 0 (baseline) or 1 "
                "(counterfactual). " + NEEDS_BASELINE
            )
    return _spread(field, meanings)


def is_switches(field: Field) -> bool:
    with suppress(InputError):
        return switches(replace(field, cells=field.distinct)) is not None
    return False


def from_switches(fields: Sequence[Field], groups: Sequence[str]) -> Membership:
    return Membership(tuple(groups), np.column_stack(list(map(switches, fields))), fields)


def from_names(field: Field, groups: Sequence[str]) -> Membership:
    """A blank is the baseline, once: more of them are surely omissions."""
    masks = {}
    for cell in field.distinct:
        try:
            masks[cell] = parse_coalition(text_of(cell), groups)
        except InputError as error:
            raise InputError(f"{field.where(cell)}. {error}") from None
    if "" in masks and (field.cells.count("") > 1 or list(masks.values()).count(0) > 1):
        raise InputError(f"{field.where('')}. Name its groups, or write 'baseline'.")
    members = members_from_ints([masks[cell] for cell in field.cells], len(groups))
    return Membership(tuple(groups), members, [field])


def from_masks(field: Field, groups: Sequence[str]) -> Membership:
    """Whole numbers in which bit i stands for group i."""
    masks = {}
    for cell in field.distinct:
        digits = text_of(cell).removesuffix(".0")
        if not (digits.isdecimal() and len(digits) <= len(groups)) or int(digits) >> len(groups):
            raise InputError(
                f"{field.where(cell)}, but a mask is a whole number below 2**{len(groups)}."
            )
        masks[cell] = int(digits)
    members = members_from_ints([masks[cell] for cell in field.cells], len(groups))
    return Membership(tuple(groups), members, [field])


def from_levels(fields: Sequence[Field], groups: Sequence[str], baseline_row: int) -> Membership:
    """A parameter for each group, which has the value of the baseline's row or one other."""
    columns = []
    for field in fields:
        levels = {cell: min(readings(cell), default=cell) for cell in field.distinct}
        seen = {levels[field.cells[baseline_row]]}
        for cell, level in levels.items():
            seen.add(level)
            if len(seen) > 2 or is_missing(cell):
                raise InputError(
                    f"{field.where(cell)}, but a group's column takes two values: the "
                    "baseline's and one other."
                )
        start = levels[field.cells[baseline_row]]
        columns.append(_spread(field, {cell: level != start for cell, level in levels.items()}))
    return Membership(tuple(groups), np.column_stack(columns), fields)


def parameter_fields(fields: Sequence[Field], parameters: Parameters) -> dict[str, Field]:
    by_name = {field.name: field for field in reversed(fields)}
    return {name: by_name[name] for name in parameters.baseline if name in by_name}


def from_parameters(present: Mapping[str, Field], parameters: Parameters) -> Membership:
    """Each group needs a column for at least one of the parameters that it changes."""
    changed = {name: value for each in parameters.changes.values() for name, value in each.items()}
    sides = {
        name: _side(field, parameters.baseline[name], changed.get(name, parameters.baseline[name]))
        for name, field in present.items()
    }
    members = np.zeros((len(next(iter(sides.values()))), len(parameters.changes)), dtype=bool)
    for column, (group, changes) in zip(members.T, parameters.changes.items(), strict=True):
        names = [
            name
            for name, value in changes.items()
            if name in present and _plain(value) != _plain(parameters.baseline[name])
        ]
        if group in parameters.idle:
            continue
        if not names:
            raise InputError(f"No column holds a parameter that the group {group!r} changes.")
        for other in names[1:]:
            if (mixed := sides[other] != sides[names[0]]).any():
                raise InputError(
                    f"Row {present[other].rows[int(mixed.argmax())]} changes only one of "
                    f"{names[0]!r} and {other!r}, which move together as the group {group!r}."
                )
        column[:] = sides[names[0]]
    return Membership(tuple(parameters.changes), members, list(present.values()))


def _plain(value: Any) -> Any:
    """Arrays and tuples as lists, which compare as a whole."""
    return np.asarray(value, dtype=object).tolist()


def _side(field: Field, baseline: Any, counterfactual: Any) -> Bools:
    meanings = {}
    for cell in field.distinct:
        distances = _distance(cell, baseline), _distance(cell, counterfactual)
        if min(distances) > 1e-14:  # spreadsheets keep 15 digits
            raise InputError(
                f"{field.where(cell)}, which is neither the study's baseline value, {baseline!r}, "
                f"nor its counterfactual one, {counterfactual!r}."
            )
        meanings[cell] = distances[1] < distances[0]
    return _spread(field, meanings)


def _distance(cell: Cell, value: Any) -> float:
    """Relative for numbers; for text, arrays and tables it is 0 or infinite."""
    if isinstance(value, Real):
        gaps = (
            0.0 if seen == value else abs(seen - float(value)) / max(abs(seen), abs(float(value)))
            for seen in readings(cell)
        )
        return min((gap for gap in gaps if not math.isnan(gap)), default=math.inf)
    with suppress(ValueError, RecursionError):
        if json.loads(text_of(cell)) == _plain(value):
            return 0.0
    return 0.0 if text_of(cell) == str(value) else math.inf


def _spread(field: Field, meanings: Mapping[Cell, bool]) -> Bools:
    return np.fromiter(map(meanings.__getitem__, field.cells), dtype=bool, count=len(field.cells))
