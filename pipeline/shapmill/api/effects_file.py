"""What the keys of a study file with [inputs] mean."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from shapmill.api import simulators
from shapmill.core import checks
from shapmill.core.errors import InputError, suggest

_KEYS = ("simulator", "inputs", "correlation", "groups", "owen", "fixed", "cluster")


def effects_arguments(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The arguments of Effects that a study file stands for."""
    arguments = checks.table(document, "A study file with inputs", _KEYS)
    if not {"simulator", "inputs"} <= arguments.keys():
        raise InputError(
            'A study of effects needs a [simulator] table, with function = "model.py:simulate", '
            "and an [inputs] table."
        )
    keys = (*simulators.KEYS, "vectorized")
    settings = checks.table(arguments.pop("simulator"), "[simulator]", keys)
    vectorized = settings.pop("vectorized", False)
    return arguments | {"f": simulators.build_simulator(settings, folder), "vectorized": vectorized}


def with_samples_read(inputs: Any, folder: Path) -> dict[str, Any]:
    """`inputs` may be a file of draws, and each input may be { sample = FILE, column = NAME }."""

    @cache
    def columns(file: str) -> dict[str, list[Any]]:
        from shapmill.tables.columns import read_columns

        return read_columns(folder / Path(file).expanduser())

    def read(name: str, given: Any) -> Any:
        if not (isinstance(given, Mapping) and "sample" in given):
            return given
        settings = checks.table(given, f"Input {name!r}", ("sample", "column"))
        file, column = str(settings["sample"]), str(settings.get("column", name))
        if column not in columns(file):
            raise InputError(f"{file} has no column {column!r}. {suggest(column, columns(file))}")
        return columns(file)[column]

    if isinstance(inputs, str | os.PathLike):
        return columns(os.fspath(inputs))
    return {name: read(name, given) for name, given in checks.table(inputs, "inputs").items()}
