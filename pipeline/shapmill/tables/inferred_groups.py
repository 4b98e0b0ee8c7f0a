"""Finds the groups of a table that comes without them. It never guesses between two readings."""

import shlex
from collections.abc import Sequence

import numpy as np

from shapmill.core.arrays import Bools, Ints
from shapmill.core.coalition_text import EVERY_GROUP, NO_GROUP, SEPARATOR, unbraced
from shapmill.core.errors import InputError, listing
from shapmill.core.masks import coalition_name, ints_from_members, words_from_members
from shapmill.core.table import distinct_rows
from shapmill.core.tasks import Tasks
from shapmill.tables.coalition_fields import (
    NEEDS_BASELINE,
    Membership,
    from_switches,
    is_switches,
    named,
    switches,
)
from shapmill.tables.given_groups import MASK_HEADER, NAME_HEADERS, with_groups
from shapmill.tables.numbers import is_number, readings
from shapmill.tables.sheet import Field, folded, text_of
from shapmill.tables.table import COALITION_HEADER


def as_exported(fields: Sequence[Field]) -> Membership | None:
    """0/1 columns and then their names, which marks where the groups end."""
    ends = [end for end, field in enumerate(fields) if end and field.name == COALITION_HEADER]
    for end in ends:
        leading = [field for field in fields[:end] if field.name]
        if leading and all(map(is_switches, leading)):
            found = from_switches(leading, [field.name for field in leading])
            pairs = zip(fields[end].cells, ints_from_members(found.members), strict=True)
            names = ((text_of(cell), coalition_name(mask, found.groups)) for cell, mask in pairs)
            if all(written in ("", name) for written, name in names):
                return Membership(found.groups, found.members, [*leading, fields[end]])
    return None


def inferred(fields: Sequence[Field], draws: Ints) -> Membership:
    """A 0/1 column is a group only if two rows differ in it alone, which no output can do."""
    binary = [field for field in fields if field.name and is_switches(field)]
    if names := next(filter(None, map(_listed_groups, fields)), None):
        found = with_groups(fields, names, None)
        # Labels such as L+T beside columns Labour and Trade: either could be the groups.
        flags = {switches(field).tobytes() for field in binary if field not in found.fields}
        if len(names) > 1 and flags.issuperset(column.tobytes() for column in found.members.T):
            raise _ambiguous(binary)
        return found
    for field in fields[: fields.index(binary[-1])] if binary else fields[:1]:
        if field.name and field not in binary and mostly_switches(field):
            switches(field)  # names the stray cell
    if not binary:
        raise InputError(_why_no_groups(fields))
    for candidates in (binary, _first_run(fields, binary)):
        found = from_switches(candidates, [field.name for field in candidates])
        distinct = _distinct(found.members, draws)
        others = (np.delete(found.members, group, axis=1) for group in range(len(candidates)))
        proven = all(_distinct(rest, draws) < distinct for rest in others)
        if proven and (candidates == binary or distinct == len(draws)):
            return found
    raise _ambiguous(binary)


def _ambiguous(binary: Sequence[Field]) -> InputError:
    guess = shlex.quote(",".join(field.name for field in binary))
    return InputError(
        f"The rows do not show which of the 0/1 columns {listing(repr(f.name) for f in binary)} "
        f"are groups and which are outputs. Name the groups, as in --groups {guess}."
    )


def _name_lists(field: Field) -> list[list[str]]:
    """The names in each distinct cell, if this looks like a column of coalitions."""
    if any(map(is_number, field.distinct)):
        return []
    texts = [text_of(cell) for cell in field.distinct]
    lists = [
        [name.strip() for name in SEPARATOR.split(text)]
        for text in map(unbraced, texts)
        if text.strip().casefold() not in NO_GROUP
    ]
    # Remarks such as "slow, rerun" can look alike, but have no row named as the baseline.
    has_baseline = any(text.casefold() in NO_GROUP - {""} for text in texts)
    has_sum = any("+" in text or unbraced(text) != text for text in texts)
    several = any(len(names) > 1 for names in lists)
    plausible = has_sum or (has_baseline and several) or folded(field.name) in NAME_HEADERS
    return lists if plausible else []


def _listed_groups(field: Field) -> list[str]:
    """The groups, in order, if one cell lists every name that the column uses."""
    lists = _name_lists(field)
    longest = max(lists, key=len, default=[])
    every = {name.casefold() for names in lists for name in names}
    whole = len(every) == len(longest) and every.isdisjoint({"", *EVERY_GROUP})
    return longest if whole and len(field.distinct) > 1 else []


def mostly_switches(field: Field) -> bool:
    zeros, ones = (sum(value in readings(cell) for cell in field.cells[:200]) for value in (0, 1))
    return zeros > 0 and ones > 0 and zeros + ones >= 0.7 * len(field.cells[:200])


def _why_no_groups(fields: Sequence[Field]) -> str:
    for field in fields:
        mentioned = dict.fromkeys(name for each in _name_lists(field) for name in each)
        if names := [name for name in mentioned if name.casefold() not in EVERY_GROUP]:
            return (
                f"The {field.label} mentions {listing(map(repr, names))}, but no row lists them "
                "all. Correct any that is not a group, or name the groups, as in --groups "
                f"{shlex.quote(','.join(names))}."
            )
    if masks := named(fields, MASK_HEADER):
        return f"The {masks.label} needs the groups' names. Give --groups, the lowest bit first."
    return (
        "No column says which groups are switched. Add a column of 0 and 1 for each group, or a "
        f"column {COALITION_HEADER!r} with names such as baseline, A and A+B. {NEEDS_BASELINE}"
    )


def _first_run(fields: Sequence[Field], binary: Sequence[Field]) -> list[Field]:
    start = fields.index(binary[0])
    return [field for step, field in enumerate(binary) if fields[start + step] is field]


def _distinct(members: Bools, draws: Ints) -> int:
    return len(distinct_rows(Tasks(words_from_members(members), draws).keys)[0])
