"""Finds the columns that say which of the given groups are switched."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NoReturn

from shapmill.core.coalition_text import parse_coalition
from shapmill.core.errors import InputError, listing, suggest
from shapmill.core.masks import coalition_name, ints_from_members
from shapmill.tables.coalition_fields import (
    Membership,
    from_levels,
    from_masks,
    from_names,
    from_parameters,
    from_switches,
    is_switches,
    named,
    parameter_fields,
)
from shapmill.tables.numbers import is_number
from shapmill.tables.sheet import Field, folded, text_of
from shapmill.tables.table import COALITION_HEADER, Parameters

NAME_HEADERS = (COALITION_HEADER, "coalitions", "groups")
MASK_HEADER = "mask"


def with_groups(
    fields: Sequence[Field], groups: Sequence[str], parameters: Parameters | None
) -> Membership:
    """Every way in which the table names its rows is read, and all must agree."""
    present = parameter_fields(fields, parameters) if parameters else {}
    columns = [field for group in groups if (field := named(fields, group))]
    attempts: list[Callable[[], Membership]] = []
    if names := _names_field([field for field in fields if field not in columns], groups):
        attempts.append(partial(from_names, names, groups))
    masks = named(fields, MASK_HEADER)
    if masks and masks not in (*columns, *present.values()):
        attempts.append(partial(from_masks, masks, groups))
    switched = partial(from_switches, columns, groups)
    if has_switches := len(set(columns)) == len(groups):
        start = None if parameters or all(map(is_switches, columns)) else _baseline_row(fields)
        if start is not None:
            switched = partial(from_levels, columns, groups, start)
        attempts.insert(0, switched)
    if parameters and present:
        attempts.insert(0, partial(from_parameters, present, parameters))
    found, *others = _successes(attempts) or _refuse_missing_columns(fields, groups)
    used = {field for each in (found, *others) for field in each.fields}
    # Columns that were meant as keys must not pass for outputs just because they are faulty.
    if has_switches and not used.issuperset(columns):
        others.append(switched())
    stray = {name: field for name, field in present.items() if field not in used}
    if parameters and stray:
        others.append(from_parameters(stray, _changing(parameters, stray)))
    for other in others:
        _check_agreement(found, other)
    return replace(found, fields=[field for each in (found, *others) for field in each.fields])


def _successes(attempts: Sequence[Callable[[], Membership]]) -> list[Membership]:
    """If all attempts fail, the first one's error is raised."""
    found, errors = [], []
    for attempt in attempts:
        try:
            found.append(attempt())
        except InputError as error:
            errors.append(error)
    if errors and not found:
        raise errors[0]
    return found


def _baseline_row(fields: Sequence[Field]) -> int | None:
    """The first row that a column of labels calls the baseline."""
    for field in fields:
        for cell in () if is_switches(field) else field.distinct:
            if folded(text_of(cell)) == "baseline":
                return field.cells.index(cell)
    return None


def _changing(parameters: Parameters, names: Iterable[str]) -> Parameters:
    """With only the groups that change one of these parameters."""
    wanted = set(names)
    changes = {group: each for group, each in parameters.changes.items() if wanted & each.keys()}
    return replace(parameters, changes=changes)


def _names_field(fields: Sequence[Field], groups: Sequence[str]) -> Field | None:
    """The column whose first cells most often name some of the groups."""
    scores = {field: int(folded(field.name) in NAME_HEADERS) for field in fields}
    for field in fields:
        for cell in field.distinct[:20]:
            if not is_number(cell):
                with suppress(InputError):
                    scores[field] += parse_coalition(text_of(cell), groups) > 0
    return max(filter(scores.get, scores), key=scores.__getitem__, default=None)


def _check_agreement(one: Membership, other: Membership) -> None:
    shared = one.members[:, [one.groups.index(group) for group in other.groups]]
    if not (differs := (shared != other.members).any(axis=1)).any():
        return
    row = int(differs.argmax())
    first, second = (
        f"{coalition_name(ints_from_members(each.members[[row]])[0], each.groups)} by "
        + listing(field.label for field in each.fields)
        for each in (one, other)
    )
    fix = "Correct one of them."
    if set(one.fields) & set(other.fields):
        fix = (
            "Those cells may be parameter values or 0/1 switches; use a column "
            f"{COALITION_HEADER!r} of group names instead."
        )
    raise InputError(f"Row {one.fields[0].rows[row]} is {first} but {second}. {fix}")


def _refuse_missing_columns(fields: Sequence[Field], groups: Sequence[str]) -> NoReturn:
    absent = next((group for group in groups if not named(fields, group)), groups[0])
    raise InputError(
        f"There is no column for the group {absent!r}, nor one of group names. "
        + suggest(absent, (field.name for field in fields))
    )
