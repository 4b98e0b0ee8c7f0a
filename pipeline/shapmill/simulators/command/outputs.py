"""From the file that a command wrote to what a Python simulator would have returned."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shapmill.simulators.command.csv_outputs import check_names, is_text, parse_csv
from shapmill.simulators.command.numerals import number
from shapmill.simulators.returns import BadOutputError, flatten

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|(?P<word>[^\s"\[\]{}:,]+)|(?P<last_comma>,(?=\s*[]}]))')


def read_outputs(file: Path, shown_as: str) -> Any:
    """JSON or CSV, whichever the content is."""
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError:
        raise BadOutputError(f"The command ended without writing {shown_as}.") from None
    except UnicodeDecodeError:
        text = "\0"
    try:
        if "\0" in text:
            raise BadOutputError("It is not UTF-8 text. Write JSON or CSV.")
        is_json = text.lstrip().startswith(("{", "["))
        outputs = _simplified(_parse_json(text) if is_json else parse_csv(text))
        texts = flatten(outputs)[2]  # now, while the run's directory can still be kept
        if texts and is_json:
            _check_texts(outputs, text)
    except BadOutputError as error:
        raise BadOutputError(f"What it wrote to {shown_as} cannot be read. {error}") from None
    return outputs


def _parse_json(text: str) -> Any:
    try:
        document = json.loads(text, object_pairs_hook=_fields)
    except json.JSONDecodeError:
        try:
            document = json.loads(_TOKEN.sub(_respelt, text), object_pairs_hook=_fields)
        except json.JSONDecodeError as error:
            near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
            raise BadOutputError(f"Line {error.lineno} is not valid JSON, near {near!r}.") from None
    if not document:
        raise BadOutputError("It holds no outputs.")
    return document


def _check_texts(value: Any, source: str, name: str = "") -> None:
    """A spoilt number or array would otherwise pass for text, and drop out of the outputs."""
    if isinstance(value, dict):
        for key, item in value.items():
            _check_texts(item, source, key)
        return
    items = list(_items(value))
    has_numbers = any(isinstance(item, int | float) and item == item for item in items)
    for item in items:
        if isinstance(item, str) and (has_numbers or not is_text(item.strip())):
            after_name = max(source.find(f'"{name}"'), 0)
            place = max(source.find(f'"{item}"', after_name), after_name)
            line = source.count("\n", 0, place) + 1
            raise BadOutputError(f"Line {line} has {item!r:.60}, which is not a number.")
    if has_numbers:
        flatten({name: value})  # which refuses rows of unequal length


def _items(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _items(item)
    else:
        yield value


def _respelt(match: re.Match[str]) -> str:
    """JSON printed by hand has its language's numbers, such as NA or 1.0D+00, and a last comma."""
    if match["last_comma"]:
        return ""
    value = number(match["word"]) if match["word"] else None
    return match[0] if value is None else json.dumps(value)


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if pairs:
        check_names([name for name, _ in pairs])
    return dict(pairs)


def _simplified(value: Any) -> Any:
    """R boxes each number in an array and quotes NA. It and MATLAB write nothing as {} or []."""
    if isinstance(value, str):
        return value if (found := number(value)) is None else found
    if value is None or (isinstance(value, list | dict) and not value):
        return math.nan
    if isinstance(value, dict):
        return {name: _simplified(item) for name, item in value.items() if name != "_row"}
    if not isinstance(value, list):
        return value
    if len(value) == 1:
        return _simplified(value[0])
    if all(isinstance(item, dict) for item in value) and any(value):  # a data frame, row by row
        names = dict.fromkeys(name for row in value for name in row)
        return _simplified({name: [row.get(name) for row in value] for name in names})
    return [item if type(item) is float else _simplified(item) for item in value]
