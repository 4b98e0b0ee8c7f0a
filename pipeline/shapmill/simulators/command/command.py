"""What the user says about a command."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from shapmill.core.errors import InputError

FileName = str | os.PathLike[str]
Arguments = Sequence[FileName | float]


class Command:
    """A program as the simulator. It runs without a shell, in a private copy of the study's folder.

    In `arguments` and in each `template` file, `{params}` becomes the path of a JSON file of the
    parameters, `{outputs}` the path to write JSON or CSV to, `{seed}` the seed, and `{beta}` the
    value of the parameter `beta`. `template` names files, or maps each to the name of its filled
    copy. `outputs` names the file of a program that always writes the same one. `build` is a
    command that each worker runs once beforehand, such as a compiler.
    """

    def __init__(
        self,
        arguments: Arguments,
        *,
        template: FileName | Sequence[FileName] | Mapping[str, FileName] | None = None,
        outputs: FileName | None = None,
        build: Arguments | None = None,
    ) -> None:
        self.arguments = _arguments(arguments, "command")
        self.templates = _templates(template)
        self.outputs = None if outputs is None else _private_name(outputs, "outputs")
        self.build = None if build is None else _arguments(build, "build")
        if self.outputs in self.templates:
            raise InputError(f"{self.outputs} cannot be both a template and the outputs.")

    def settings(self) -> dict[str, Any]:
        """The keys of [simulator] that say the same."""
        optional = {"template": self.templates, "outputs": self.outputs, "build": self.build}
        return {"command": self.arguments} | {k: value for k, value in optional.items() if value}

    def __repr__(self) -> str:
        return f"<Command {shlex.join(self.arguments)}>"


def _arguments(given: Any, key: str) -> list[str]:
    if isinstance(given, str) and given.strip():
        words = ", ".join(f'"{word}"' for word in given.split())
        raise InputError(f"{key} runs without a shell, so give it as a list: [{words}].")
    if not isinstance(given, list | tuple) or not given or given[0] == "":
        raise InputError(
            f'{key} must list a program and its arguments, such as ["Rscript", "model.R", '
            f'"{{params}}", "{{outputs}}"], not {given!r}.'
        )
    for argument in given:
        if isinstance(argument, bool) or not isinstance(argument, str | os.PathLike | int | float):
            raise InputError(f"{key} has the argument {argument!r}. Put each argument in quotes.")
    return [os.fsdecode(each) if isinstance(each, os.PathLike) else str(each) for each in given]


def _templates(given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping):
        names = given if isinstance(given, list | tuple) else [] if given is None else [given]
        given = {_private_name(name, "template"): name for name in names}
    return {str(name): _private_name(filled, "template") for name, filled in given.items()}


def _private_name(given: Any, key: str) -> str:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{key} must name a file, not {given!r}.")
    name = PurePath(os.path.normpath(given))
    if name.is_absolute() or name.parts[:1] in ((), ("..",)):
        raise InputError(
            f"{key} must be a relative name inside the study's folder, so that each run can have "
            f"its own, not {os.fspath(given)!r}."
        )
    return str(name)
