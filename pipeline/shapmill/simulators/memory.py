"""The user's modules as they are in memory, which a fresh import of their files need not give."""

import inspect
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from importlib.machinery import SourceFileLoader
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from shapmill.core.digest import VARIABLE, ModelDigester, is_table
from shapmill.core.errors import InputError
from shapmill.core.modules import is_findable, is_importable
from shapmill.simulators.observation.fingerprint import Fingerprint, files_fingerprint, unsure
from shapmill.simulators.observation.reach import is_machinery, is_users, reach

_SESSION_SECONDS = 30 * 86400


class Variable(NamedTuple):
    module: str
    owner: str  # the class or function that has it, if the module does not
    name: str

    def __str__(self) -> str:
        return ".".join(filter(None, self))


class Memory:
    """The variables of importable modules that a value leads to, and those modules."""

    def __init__(self, root: Any) -> None:
        self.variables: dict[Variable, Any] = {}
        modules: dict[str, ModuleType | None] = {}
        for found in reach(root):
            for each in (found.owner, found.value):
                if name := _module_name(each):
                    modules[name] = modules[name] if name in modules else _users_module(name)
            home = _module_name(found.owner)
            is_value = not (isinstance(found.value, ModuleType) or is_machinery(found.value))
            if modules.get(home) and is_value:
                if isinstance(found.owner, ModuleType):
                    self.variables[Variable(home, "", found.name)] = found.value
                elif is_importable(found.owner):
                    self.variables[Variable(home, found.owner.__qualname__, found.name)] = (
                        found.value
                    )
        self.modules = [module for module in modules.values() if module]

    def fingerprint(self, search_path: Sequence[str]) -> Fingerprint:
        files = sorted(Path(module.__file__) for module in self.modules if module.__file__)
        found = files_fingerprint(files, search_path)
        for variable, value in self.variables.items():
            if not (_is_plain_definition(variable, value) or _is_clock_reading(value)):
                found[f"{VARIABLE}{variable}"] = _variable_digest(value, search_path[0])
        return found

    def refuse_outdated_code(self) -> None:
        for module in filter(_has_outdated_code, self.modules):
            raise InputError(
                f"{module.__file__} has changed since it was imported, so this process and the "
                f"file hold different models. Call importlib.reload({module.__name__}), or restart "
                "Python."
            )


def _variable_digest(value: Any, folder: str) -> str:
    """Only data is sure to be part of the model. Text may be a date, and an object a cache."""
    if isinstance(value, str | PurePath):  # the folder may move
        return unsure(ModelDigester.whole(str(value).replace(folder, "")))
    is_data = isinstance(value, Number | np.ndarray) or is_table(value)
    is_data |= type(value) in (dict, list, tuple) and bool(value)
    return ModelDigester.whole(value) if is_data else unsure(ModelDigester.whole(value))


def _is_clock_reading(value: Any) -> bool:
    """Such as the time of the import, which differs in every session."""
    if isinstance(value, datetime):
        return abs(value.timestamp() - time.time()) < _SESSION_SECONDS and value.microsecond > 0
    return type(value) is float and 0 <= time.time() - value < _SESSION_SECONDS


def _is_plain_definition(variable: Variable, value: Any) -> bool:
    """One that a file's digest, or a package's, already stands for."""
    if variable.name.startswith("__"):
        return value is None or callable(value)
    return callable(value) and is_importable(value) and value.__name__ == variable.name


def _module_name(value: Any) -> str:
    if issubclass(type(value), ModuleType):
        return str(value.__name__)
    return str(value.__module__) if issubclass(type(value), FunctionType | type) else ""


def _users_module(name: str) -> ModuleType | None:
    module = sys.modules.get(name)
    return module if module and is_users(vars(module)) and is_findable(module) else None


def _has_outdated_code(module: ModuleType) -> bool:
    loader = vars(module).get("__loader__")
    if type(loader) is not SourceFileLoader:  # others, such as pytest's, rewrite the code
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            fresh = compile(Path(loader.path).read_bytes(), loader.path, "exec", dont_inherit=True)
    except (SyntaxError, OSError):
        return True
    on_disk = set(map(ModelDigester.whole, _nested(fresh)))
    classes = (value for value in vars(module).values() if isinstance(value, type))
    members = [*vars(module).values(), *(m for each in classes for m in vars(each).values())]
    functions: Iterator[Callable[..., Any]] = (
        inspect.unwrap(each) for each in members if isinstance(each, FunctionType)
    )
    codes = (code for each in functions if (code := getattr(each, "__code__", None)))
    own = (code for code in codes if code.co_filename == fresh.co_filename)
    return any(ModelDigester.whole(code) not in on_disk for code in own)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
