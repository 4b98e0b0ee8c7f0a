"""Turns the remaining columns into outputs."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.errors import InputError, suggest
from shapmill.core.outputs import Axis, Label, Layout, Output
from shapmill.tables.numbers import number
from shapmill.tables.sheet import Field

_CELL = re.compile(r"(?P<output>.+?)\[(?P<labels>.*)\]", re.DOTALL)


def unique_names(fields: Sequence[Field]) -> list[str]:
    positions: dict[str, int] = {}
    for field in fields:
        if not field.name:
            raise InputError(
                f"{field.where(next(cell for cell in field.cells if cell != ''))}, but has no "
                "name in the header. Name the column, or look for a stray separator in that row."
            )
        if (first := positions.setdefault(field.name, field.position)) != field.position:
            raise InputError(
                f"Columns {first} and {field.position} are both named {field.name!r}. Rename one."
            )
    return list(positions)


def values_of(fields: Sequence[Field], delimiter: str) -> Floats:
    """One decimal mark must fit the whole table, and no other may give different numbers."""
    point, comma = (_read_until_wrong(fields, mark) for mark in ".,")
    height = len(fields[0].cells)
    furthest = max(point, comma, key=len)
    if len(furthest) < len(fields) * height:
        field, row = fields[len(furthest) // height], len(furthest) % height
        mixed = any(number(field.cells[row], mark) is not None for mark in ".,")
        raise InputError(
            field.where(field.cells[row])
            + (
                ", but other cells use the other decimal mark. Use the same one throughout."
                if mixed
                else ", which is not a number. Leave the cell empty if there is no result."
            )
        )
    if len(point) == len(comma):
        for index in np.flatnonzero((point != comma) & ~np.isnan(point)).tolist():
            field = fields[index // height]
            cell = field.cells[index % height]
            if delimiter == ";" or "," in str(cell):
                raise InputError(
                    f"{field.where(cell)}, which may mean {point[index]:g} or {comma[index]:g}. "
                    "Save the table as xlsx, or with another number of decimals and no "
                    "thousands separators."
                )
    return np.ascontiguousarray(furthest.reshape(len(fields), height).T)


def _read_until_wrong(fields: Sequence[Field], mark: str) -> Floats:
    values: list[float] = []
    for field in fields:
        for cell in field.cells:
            if (value := number(cell, mark)) is None:
                return np.array(values)
            values.append(value)
    return np.array(values)


def layout_of(names: Sequence[str]) -> Layout:
    """Adjacent columns `gdp[2020]`, `gdp[2021]` are one array."""
    runs = [(stem, list(run)) for stem, run in groupby(names, key=_stem)]
    claims = Counter([*names, *(stem for stem, _ in runs)])
    outputs = []
    for stem, cells in runs:
        array = _array(stem, cells) if stem and claims[stem] == 1 else None
        outputs += [array] if array else [Output(name) for name in cells]
    return Layout(tuple(outputs))


def aligned(names: Sequence[str], values: Floats, layout: Layout) -> Floats:
    """`values` in the columns of `layout`, with NaN in those that the table lacks."""
    columns = {name: column for column, name in enumerate(layout.column_names())}
    for name in names:
        if name not in columns:
            raise InputError(f"The store has no output {name!r}. {suggest(name, columns)}")
    wide = np.full((len(values), layout.width), np.nan)
    wide[:, [columns[name] for name in names]] = values
    return wide


def _stem(name: str) -> str | None:
    return found["output"] if (found := _CELL.fullmatch(name)) else None


def _array(name: str, cells: list[str]) -> Output:
    axes = _factors([cell[len(name) + 1 : -1] for cell in cells])
    return Output(
        name,
        tuple(Axis(f"{name}_{at}", tuple(map(_label, labels))) for at, labels in enumerate(axes)),
    )


def _factors(cells: list[str]) -> list[list[str]]:
    """The labels of each axis. A comma parts two axes only where the cells are their product."""
    for comma in re.finditer(", ", cells[0]):
        head = cells[0][: comma.end()]
        if head.count("(") > head.count(")"):  # within a label that is a tuple
            continue
        inner = [cell.removeprefix(head) for cell in cells if cell.startswith(head)]
        outer = [cell.removesuffix(f", {inner[0]}") for cell in cells[:: len(inner)]]
        if cells == [f"{first}, {rest}" for first in outer for rest in inner]:
            return [outer, *_factors(inner)]
    return [cells]


def _label(text: str) -> Label:
    for kind in (int, float):
        try:
            if str(label := kind(text)) == text and math.isfinite(label):
                return label
        except (ValueError, OverflowError):
            continue
    return text
