"""The last columns of an export: how each simulation ended, what it said, and of which study."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import zip_longest
from typing import Any

import numpy as np

from shapmill.core.encoding import decode
from shapmill.core.errors import InputError, suggest
from shapmill.core.tasks import Diagnostics, Failure, Status
from shapmill.tables.formats import Cell
from shapmill.tables.numbers import is_missing
from shapmill.tables.sheet import Field, folded, text_of
from shapmill.tables.table import Detail, Details, FileTable, Origin

STATUS_HEADER, NOTES_HEADER = "shapmill_status", "shapmill_notes"
_RESERVED = re.compile(rf"{STATUS_HEADER}|{NOTES_HEADER}(?:_\d+)?")
_STATUSES = {each.label: each for each in Status if each not in (Status.LOST, Status.WITHDRAWN)}
_LONGEST_CELL = 32_000  # a spreadsheet cuts a cell at 32,767 characters
_GOES_ON = "..."  # also keeps a space or a formula's sign from the ends of a cell
# In every row, these could pass for the file's delimiter.
_ESCAPES = str.maketrans({";": r"\u003b", "|": r"\u007c"})
_NO_DETAILS = "The table gave no details."


def is_reserved(name: str) -> bool:
    return bool(_RESERVED.fullmatch(_header(name)))


def _header(name: str) -> str:
    return re.sub(r"[ .-]", "_", folded(name))


def annotation_columns(table: FileTable) -> dict[str, Sequence[str]]:
    """The cells under each header; no columns if the table has nothing to put in them."""
    details = table.details.tolist() or [None] * len(table)
    origin = table.origins[0] if table.origins else Origin()
    if not details or (origin == Origin() and not any(details)):
        return {}
    distinct = {id(detail): detail for detail in details}
    cells = {key: _cells(_notes(detail)) for key, detail in distinct.items()}
    rows = [cells[id(detail)] for detail in details]
    rows[0] = _cells(_notes(details[0]) | {"study": asdict(origin)})
    done = Status.DONE.label
    columns: dict[str, Sequence[str]] = {
        STATUS_HEADER: [d.status.label if isinstance(d, Failure) else done for d in details]
    }
    for at in range(max(map(len, rows))):
        header = f"{NOTES_HEADER}_{at + 1}" if at else NOTES_HEADER
        columns[header] = [row[at] if at < len(row) else "" for row in rows]
    return columns


def _notes(detail: Detail) -> dict[str, Any]:
    if isinstance(detail, Failure):
        return {key: value for key, value in vars(detail).items() if key != "status"}
    notes = {"warnings": detail.warnings, "texts": dict(detail.texts)} if detail else {}
    return {key: value for key, value in notes.items() if value}


def _cells(notes: dict[str, Any]) -> list[str]:
    """JSON, which goes on in the next column if it is long."""
    text = json.dumps(notes).translate(_ESCAPES) if notes else ""
    return [
        _GOES_ON * (at > 0)
        + text[at : at + _LONGEST_CELL]
        + _GOES_ON * (at + _LONGEST_CELL < len(text))
        for at in range(0, len(text), _LONGEST_CELL)
    ]


def read_annotations(fields: Sequence[Field]) -> tuple[Details, tuple[Origin, ...]]:
    """Each row's failure or diagnostics, and the study of each export that the rows came from."""
    named = {_header(field.name): field for field in fields}
    if len(named) < len(fields):
        raise InputError("Two of shapmill's own columns have the same name. Delete one.")
    status = named.pop(STATUS_HEADER, None)
    notes = [named[name] for name in sorted(named, key=lambda name: (len(name), name))]
    statuses = {cell: _status(status, cell) for cell in status.distinct} if status else {}
    keys = list(zip_longest(status.cells if status else (), *(field.cells for field in notes)))
    found, origins = dict[tuple[Cell, ...], Detail](), []
    for key in dict.fromkeys(keys):
        try:
            record = _parsed(key[1:])
            if "study" in record:
                origins.append(_origin(record.pop("study")))
            found[key] = _detail(statuses.get(key[0], Status.DONE), record)
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
            raise InputError(
                f"Row {notes[0].rows[keys.index(key)]}, {notes[0].label} is not as shapmill wrote "
                "it for a row of that status. Copy the cell from the export again, or empty it."
            ) from None
    if notes and not origins:
        raise InputError(
            f"The {notes[0].label} has lost the study's parameter values, which were in the "
            "export's first row. Restore that row or, to vouch for the values, delete the column."
        )
    return np.fromiter(map(found.get, keys), dtype=object, count=len(keys)), tuple(origins)


def _status(field: Field, cell: Cell) -> Status:
    if (word := folded(text_of(cell))) not in _STATUSES and not is_missing(cell):
        raise InputError(f"{field.where(cell)}, which is no status. {suggest(word, _STATUSES)}")
    return _STATUSES.get(word, Status.DONE)


def _parsed(cells: Sequence[Cell]) -> dict[str, Any]:
    # R and pandas may write a blank as NA or NaN.
    texts = (text_of(cell) for cell in cells if not is_missing(cell))
    parts = (t.removeprefix(_GOES_ON).removesuffix(_GOES_ON) for t in texts if folded(t) != "nan")
    return _checked(json.loads("".join(parts) or "{}"), dict)  # type: ignore[no-any-return]


def _detail(status: Status, record: dict[str, Any]) -> Detail:
    warnings = _texts(record.pop("warnings", []))
    if status == Status.DONE:
        texts = tuple(_named_texts(record.pop("texts", {})).items())
        # What is left is a failure's, whose row has since been given results and called done.
        _checked(record, dict, lambda _: not record or "message" in record)
        return Diagnostics(tuple(warnings), texts) if (warnings or texts) and not record else None
    parameters = _checked(record.pop("parameters", {}), dict)
    for value in parameters.values():
        decode(value)  # now, rather than in every later `status`
    texts_by_field = {"message": _NO_DETAILS} | _named_texts(record)
    return Failure(status, warnings=warnings, parameters=parameters, **texts_by_field)


def _origin(record: Any) -> Origin:
    origin = Origin(**record)
    _checked(record, dict, lambda _: len(record) == len(vars(origin)))
    _named_texts(origin.parameters)
    _checked(origin.seed, int | None, lambda seed: seed is None or seed >= 0)
    for entry in _checked(origin.history, list):
        changes = dict(_checked(entry, dict))
        _checked(changes.pop("started"), str)
        _named_texts(changes.pop("versions"))
        for listed in changes.values():
            _texts(listed)
    return origin


def _texts(value: Any) -> list[str]:
    return [_checked(item, str) for item in _checked(value, list)]


def _named_texts(value: Any) -> dict[str, str]:
    return {name: _checked(item, str) for name, item in _checked(value, dict).items()}


def _checked(value: Any, kind: Any, test: Callable[[Any], bool] = lambda _: True) -> Any:
    if not (isinstance(value, kind) and test(value)):
        raise TypeError(value)
    return value
