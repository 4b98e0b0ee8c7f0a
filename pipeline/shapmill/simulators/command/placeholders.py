"""Parameters as text: as JSON, and in place of `{name}`."""

import datetime
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shapmill.core.errors import InputError
from shapmill.core.mixer import Parameters
from shapmill.problems.parameters import all_paths, dotted, value_at

PARAMS, OUTPUTS, SEED = "params", "outputs", "seed"
# `${name}` is a variable of the shell, Stata or make.
_PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}\n]+)\}")


def names_in(text: str) -> set[str]:
    """Whatever stands in braces. Only the names that have a value are placeholders."""
    return set(_PLACEHOLDER.findall(text))


def named_values(parameters: Parameters) -> dict[str, Any]:
    """Each parameter, and each entry of a table under its dotted name."""
    return {dotted(path): value_at(parameters, path) for path in all_paths(parameters)}


def fill(text: str, values: Mapping[str, Any]) -> str:
    """In one pass, so that braces inside a value stay as they are."""
    return _PLACEHOLDER.sub(lambda m: as_text(values[m[1]]) if m[1] in values else m[0], text)


def as_text(value: Any) -> str:
    """An array comes without its outer brackets, which each language writes in its own way."""
    text = as_json(value)
    if text.startswith('"'):
        return str(json.loads(text))
    return text[1:-1] if text.startswith("[") else text


def as_json(value: Any) -> str:
    """Floats get the fewest digits that read back as exactly the same number."""
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise InputError(
        f"A command cannot be given the parameter value {value!r:.80}. Use numbers, booleans, "
        "strings, arrays and tables."
    )


def read_template(file: Path) -> str:
    """Any encoding and line ending comes out of `write_text` as it went in."""
    try:
        return file.read_bytes().decode(errors="surrogateescape")
    except OSError as error:
        raise InputError(f"The template {file} cannot be read: {error.strerror}.") from None


def write_text(file: Path, text: str) -> None:
    file.write_bytes(text.encode(errors="surrogateescape"))
