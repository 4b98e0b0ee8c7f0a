"""Digests of Python values that stay the same from one process to the next."""

import dis
import hashlib
import io
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from shapmill.core.modules import is_findable

_CLASS_BOOKKEEPING = {"__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__"}
_CLASS_BOOKKEEPING |= {"__module__", "_abc_impl", "__annotations__", "__dataclass_fields__"}


def is_importable(definition: Any) -> bool:
    """Whether another process would find this function or class by its name."""
    module = sys.modules.get(getattr(definition, "__module__", None) or "")
    if module is None or not is_findable(module):
        return False
    found: Any = module
    for name in getattr(definition, "__qualname__", "<unnamed>").split("."):
        found = getattr(found, name, None)
    return found is definition


def surroundings(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosing variables that a function reads."""
    names = dict.fromkeys(_global_names(function.__code__))
    found = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # not yet assigned
            continue
    return found


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _global_names(code: CodeType) -> Iterator[str]:
    return (i.argval for i in _instructions(code) if i.opname in ("LOAD_GLOBAL", "LOAD_NAME"))


def _imported_names(code: CodeType) -> Iterator[str]:
    module = ""
    for instruction in _instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield (module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"


class Digester:
    """Digests values, and gathers what they refer to.

    A function from a script or notebook counts by its bytecode, so moving it, or editing the
    lines around it, changes nothing. Its surroundings are gathered to be digested on their own.
    """

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.inlined_modules: set[str] = set()
        self.surroundings: list[tuple[str, Any]] = []
        self._seen: dict[int, tuple[int, Any]] = {}

    def digest(self, value: Any) -> str:
        # A memo records which equal values are one object, so only cyclic data gets one.
        for with_memo in (False, True):
            stream = io.BytesIO()
            pickler = _Pickler(stream, self._stand_in)
            pickler.fast = not with_memo
            with suppress(Exception):
                pickler.dump(value)
                return hashlib.sha256(stream.getbuffer()).hexdigest()[:32]
        return type(value).__qualname__  # locks and open files

    def _stand_in(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return ["set", *sorted(map(self.digest, value))]
        if isinstance(value, np.ndarray | np.generic):
            content = value.tolist() if value.dtype.hasobject else value.tobytes()
            return [str(value.dtype), value.shape, content, getattr(value, "mask", None)]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return ["module", value.__name__]
        if isinstance(value, MappingProxyType):
            return ["mapping", *value.items()]
        if isinstance(value, staticmethod | classmethod):
            return ["method", value.__func__]
        if isinstance(value, property):
            return ["property", value.fget]
        if type(value).__module__.startswith("pandas") and hasattr(value, "axes"):
            return [[list(map(str, axis)) for axis in value.axes], value.to_numpy()]
        if isinstance(value, FunctionType | type):
            return self._definition(value)
        if callable(value) and hasattr(value, "__wrapped__"):  # caches and compilers
            return self._definition(value) if is_importable(value) else ["of", value.__wrapped__]
        return None

    def _definition(self, definition: FunctionType | type) -> list[Any]:
        if is_importable(definition) or definition.__module__ == "builtins":
            self.modules.add(definition.__module__)
            return [definition.__module__, definition.__qualname__]
        self.inlined_modules.add(definition.__module__)
        if id(definition) in self._seen:
            return ["again", self._seen[id(definition)][0]]
        self._seen[id(definition)] = (len(self._seen), definition)
        if isinstance(definition, type):
            members = [
                item for item in vars(definition).items() if item[0] not in _CLASS_BOOKKEEPING
            ]
            return [definition.__bases__, members]
        self.modules.update(_imported_names(definition.__code__))
        self.surroundings.extend(surroundings(definition).items())
        return [definition.__code__, definition.__defaults__, definition.__kwdefaults__]

    def digest_surroundings(self) -> Iterator[tuple[str, str]]:
        """The digest of each variable gathered so far, and of those that they lead to."""
        while self.surroundings:
            name, value = self.surroundings.pop(0)
            yield name, self.digest(value)


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, stand_in: Callable[[Any], Any]) -> None:
        super().__init__(stream, protocol=4)
        self._stand_in = stand_in

    def persistent_id(self, value: Any) -> Any:
        return self._stand_in(value)


def digest(value: Any) -> str:
    digester = Digester()
    return digester.digest([digester.digest(value), *digester.digest_surroundings()])
