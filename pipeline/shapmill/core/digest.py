"""Digests of Python values that stay the same from one process to the next.

A pickle would not do: it records the order of sets and which equal strings are one object, and it
fails as a whole on one open file.
"""

import copyreg
import dis
import hashlib
import marshal
import random
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from shapmill.core.bytecode import surroundings
from shapmill.core.modules import is_importable

CODE, VARIABLE = "code of ", "variable "
_ATOMS = {type(None), bool, int, float, complex, str, bytes, range, type(...)}
_MANY = 1000  # items, from which going through them one by one is slow
_CLASS_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__"),
    *("__annotations__", "__dataclass_fields__", "__dataclass_params__", "_abc_impl"),
}


class Digester:
    """Digests values, and gathers what they refer to.

    A function or class from a script or notebook counts by its bytecode, so moving it, or editing
    the lines around it, changes nothing. It and the variables that it reads are `parts`.
    """

    def __init__(self) -> None:
        self.inlined_modules: set[str] = set()  # whose code counts by value
        self._waiting: deque[tuple[str, Any]] = deque()
        self._definitions: dict[int, tuple[int, Any]] = {}

    @classmethod
    def of(cls, value: Any) -> "Digester":
        """One that has gathered all that a value leads to."""
        digester = cls()
        digester.digest(value)
        deque(digester.parts(), maxlen=0)
        return digester

    @classmethod
    def whole(cls, value: Any) -> str:
        """One digest for a value and all its parts."""
        digester = cls()
        own = digester.digest(value)
        return digester.digest([own, *digester.parts()])

    @property
    def definitions(self) -> list[Any]:
        return [definition for _, definition in self._definitions.values()]

    def digest(self, value: Any) -> str:
        state, waiting = hashlib.sha256(), [value]
        visited: dict[int, tuple[int, Any]] = {}  # holds each object, so that its id stays its own
        while waiting:
            item = waiting.pop()
            if type(item) in _ATOMS:
                state.update(item if type(item) is bytes else repr(item).encode(errors="replace"))
            elif id(item) in visited:
                state.update(b"again %d" % visited[id(item)][0])
            else:
                if not isinstance(item, tuple | frozenset | np.generic | CodeType):
                    visited[id(item)] = (len(visited), item)
                contents = self._contents(item)
                state.update(b"holds %d" % len(contents))
                waiting += reversed(contents)
            state.update(b";")
        return state.hexdigest()[:32]

    def parts(self) -> Iterator[tuple[str, str]]:
        """The key and digest of each part met so far, and of those that they lead to."""
        while self._waiting:
            key, value = self._waiting.popleft()
            yield key, self.digest(value)

    def _contents(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            is_flat = len(value) > 100 and _ATOMS.issuperset(map(type, value))
            return [type(value).__name__, *([repr(value)] if is_flat else value)]
        if type(value) in (dict, MappingProxyType):
            return ["dict", *(side for item in value.items() for side in item)]
        if isinstance(value, set | frozenset):
            return ["set", *sorted(value, key=_outline)]
        if isinstance(value, np.ndarray | np.generic):
            content = value.tolist() if value.dtype.hasobject else value.tobytes()
            return [str(value.dtype), value.shape, content, getattr(value, "mask", None)]
        if is_table(value):
            columns = dict(value.items()) if value.ndim == 2 else {value.name: value}
            contents = ((name, repr(each.dtype), each.to_numpy()) for name, each in columns.items())
            return ["pandas", value.index.to_numpy(), *contents]
        # Frozen scipy distributions hold numpy's global generator, which starts at random.
        if value is np.random.mtrand._rand or value is random._inst:
            return ["global generator"]
        return self._code_contents(value) or _pickled_contents(value)

    def _code_contents(self, value: Any) -> list[Any]:
        match value:
            case CodeType():
                return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
            case ModuleType():
                return ["module", value.__name__]
            case staticmethod(__func__=inner) | classmethod(__func__=inner):
                return ["method", inner]
            case property(fget=inner) | cached_property(func=inner):
                return ["property", inner]
        if callable(value) and is_importable(value):
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType | type):
            return ["definition", self._number(value)]
        is_bound = isinstance(value, MethodType | partial) or type(value).__module__ == "__main__"
        if callable(value) and hasattr(value, "__wrapped__") and not is_bound:  # caches, compilers
            return ["wrapper", value.__wrapped__]
        return []

    def _number(self, definition: FunctionType | type) -> int:
        if id(definition) not in self._definitions:
            self._definitions[id(definition)] = (len(self._definitions), definition)
            self.inlined_modules.add(definition.__module__)
            self._waiting += self._parts_of(definition)
        return self._definitions[id(definition)][0]

    def _parts_of(self, definition: FunctionType | type) -> Iterator[tuple[str, Any]]:
        name = definition.__name__
        own = {f"{name}.{k}": v for k, v in vars(definition).items() if k not in _CLASS_BOOKKEEPING}
        if isinstance(definition, type):
            yield CODE + name, definition.__bases__
        else:
            code = definition.__code__
            yield CODE + name, (code, definition.__defaults__, definition.__kwdefaults__)
            own |= surroundings(definition)
        yield from ((VARIABLE + key, value) for key, value in own.items())


class ModelDigester(Digester):
    """Docstrings do not count. A stored parameter cannot use this, since its digest must last."""

    def _contents(self, value: Any) -> list[Any]:
        if type(value) in (dict, list, tuple) and len(value) > _MANY:
            items = value.values() if type(value) is dict else value
            if all(map(_is_plain, islice(items, _MANY))):  # a set has no fixed order
                with suppress(ValueError):
                    return ["marshalled", marshal.dumps(value, 2)]  # later versions note sharing
        return super()._contents(value)

    def _code_contents(self, value: Any) -> list[Any]:
        if not isinstance(value, CodeType):
            return super()._code_contents(value)
        steps = [
            (
                step.opname,
                value.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.arg,
            )
            for step in dis.get_instructions(value)
        ]
        return [steps, value.co_names, value.co_varnames, value.co_exceptiontable]


def is_table(value: Any) -> bool:
    return str(type(value).__module__).startswith("pandas") and hasattr(value, "iloc")


def _is_plain(value: Any) -> bool:
    if type(value) in (dict, list, tuple):
        return _ATOMS.issuperset(map(type, value.values() if type(value) is dict else value))
    return type(value) in _ATOMS


def _outline(value: Any, depth: int = 3) -> str:
    """An order for a set's members that does not depend on where in memory they are."""
    if type(value) in _ATOMS or isinstance(value, np.generic):
        return repr(value)
    inner = value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values()
    outlines = [_outline(each, depth - 1) for each in inner] if depth else []
    return f"{getattr(value, '__qualname__', type(value).__qualname__)}{outlines}"


def _pickled_contents(value: Any) -> list[Any]:
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        recipe = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # locks and open files count by their type alone
        return [type(value).__qualname__]
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


digest = Digester.whole
