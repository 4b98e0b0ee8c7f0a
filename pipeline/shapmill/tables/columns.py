"""Reads a plain table of parameter values, such as draws from a posterior."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from shapmill.core.errors import InputError, listing
from shapmill.tables.formats import read_grids
from shapmill.tables.numbers import is_number, readings
from shapmill.tables.output_fields import unique_names, values_of
from shapmill.tables.sheet import Field, fields_of, text_of

_BOOLEANS = {"true": True, "false": False}


def read_columns(path: Path) -> dict[str, list[Any]]:
    """Each column by name: whole numbers, floats, booleans, JSON arrays or text. None has gaps."""
    try:
        tables = {
            grid: fields
            for grid in read_grids(path)
            if (fields := fields_of(grid, least_width=min(2, grid.width)))
        }
        if len(tables) != 1:
            sheets = listing(repr(grid.sheet) for grid in tables)
            raise InputError(
                "It must hold one table, with the parameters' names in its first row."
                + (f" Hide all but one of the sheets {sheets}." if tables else "")
            )
        [(grid, fields)] = tables.items()
        return dict(zip(unique_names(fields), _columns(fields, grid.delimiter), strict=True))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _columns(fields: list[Field], delimiter: str) -> list[list[Any]]:
    numeric = [field for field in fields if _holds_numbers(field)]
    for field in fields:
        for cell in field.distinct:
            if cell == "" or (field in numeric and any(map(math.isnan, readings(cell)))):
                raise InputError(f"{field.where(cell)}, but every row needs a value.")
    values = values_of(numeric, delimiter).T.tolist() if numeric else []
    numbers = dict(zip(numeric, values, strict=True))
    return [
        _whole(field, numbers[field]) if field in numbers else _words(field) for field in fields
    ]


def _holds_numbers(field: Field) -> bool:
    return any(is_number(cell) and not text_of(cell).isalpha() for cell in field.distinct)


def _whole(field: Field, values: list[float]) -> list[Any]:
    """As ints if that is how they were written, since a simulator may count with them."""
    with suppress(ValueError):
        return [int(text_of(cell)) for cell in field.cells]
    return values


def _words(field: Field) -> list[Any]:
    texts = list(map(text_of, field.cells))
    if all(text.casefold() in _BOOLEANS for text in texts):
        return [_BOOLEANS[text.casefold()] for text in texts]
    if all(text.startswith(("[", "{")) for text in texts):
        with suppress(ValueError, RecursionError):
            return list(map(json.loads, texts))
    return texts
