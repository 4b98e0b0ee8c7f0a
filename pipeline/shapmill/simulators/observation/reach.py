"""All that a function leads to in memory, as far as the edge of the user's own code."""

import functools
import io
import os
import random
import sys
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from shapmill.core.digest import is_table
from shapmill.core.modules import is_local

ATOMS = {type(None), bool, int, float, complex, str, bytes}
GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
CACHED_FUNCTION = type(functools.cache(len))
_LEAVES = (np.ndarray, np.generic, PurePath, *GENERATORS)
_MACHINERY = {"logging", "threading", "concurrent", "multiprocessing", "typing", "tqdm"}
_MOST_VALUES, _MOST_ITEMS = 50_000, 2_000


class Reached(NamedTuple):
    path: Hashable  # the way to it
    variable: str  # the first variable on that way, which is how the user knows it
    value: Any
    owner: Any = None  # the module, class or function, if it is one's attribute
    name: str = ""


def reach(root: Any) -> Iterator[Reached]:
    """Breadth first, so that a huge structure hides only its own far end."""
    waiting, entered = deque([Reached((), "", root)]), {}
    for _ in range(_MOST_VALUES):
        if not waiting:
            return
        yield (found := waiting.popleft())
        if type(found.value) not in ATOMS and id(found.value) not in entered:
            entered[id(found.value)] = found.value  # held, so that its id stays its own
            with suppress(Exception):  # proxies and lazy objects may raise anything
                waiting += _inside(found)


def is_users(namespace: Mapping[str, Any]) -> bool:
    """Whether these are the globals of a script, a notebook or one of the user's modules."""
    file, name = namespace.get("__file__"), namespace.get("__name__")
    return (
        is_local(file) if isinstance(file, str) else name == "__main__" or name not in sys.modules
    )


def is_machinery(value: Any) -> bool:
    """What belongs to a process rather than to a model, such as a logger or an open file."""
    is_of_process = value is os.environ or issubclass(type(value), io.IOBase)
    return is_of_process or str(type(value).__module__).partition(".")[0] in _MACHINERY


def _inside(found: Reached) -> Iterator[Reached]:
    is_code = callable(found.value) or isinstance(found.value, ModuleType)
    for owner, slot, value in _contents(found.value):
        is_named = isinstance(slot, str) and (not found.variable or (is_code and owner is not None))
        variable = str(slot) if is_named else found.variable
        yield Reached((found.path, slot), variable, value, owner, str(slot))


def _contents(value: Any) -> Iterator[tuple[Any, Hashable, Any]]:
    kind = type(value)
    if issubclass(kind, _LEAVES) or is_table(value):
        return
    if kind is FunctionType:
        yield from _of_function(value)
    elif issubclass(kind, ModuleType):
        if is_users(vars(value)) and value.__name__ != "__main__":
            yield from _attributes(value)
    elif issubclass(kind, type):
        if is_users(vars(sys.modules[value.__module__])):
            yield from _attributes(value)
            yield from _items(enumerate(value.__bases__))
    elif issubclass(kind, MethodType | staticmethod | classmethod | property | functools.partial):
        parts = ("__self__", "__func__", "fget", "func", "args", "keywords")
        yield from _items(enumerate(getattr(value, part, None) for part in parts))
    elif not is_machinery(value):
        yield from _of_object(value)


def _of_function(function: FunctionType) -> Iterator[tuple[Any, Hashable, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            yield None, name, cell.cell_contents
    if is_users(known := function.__globals__):
        module = sys.modules.get(str(known.get("__name__")))
        owner = module if module and vars(module) is known else function.__code__
        names = _names(function.__code__)
        is_dynamic = owner is module and not {"globals", "eval"}.isdisjoint(names)
        for name in list(known) if is_dynamic and known["__name__"] != "__main__" else names:
            if name in known and not name.startswith("__"):
                yield owner, name, known[name]
            elif name in sys.modules:  # it may be imported inside the function
                yield None, (name,), sys.modules[name]
        yield from ((function, n, getattr(function, n)) for n in ("__defaults__", "__kwdefaults__"))
    yield from ((function, name, value) for name, value in list(vars(function).items()))


def _of_object(value: Any) -> Iterator[tuple[Any, Hashable, Any]]:
    kind = type(value)
    if issubclass(kind, dict):
        yield from _items((_slot(key), item) for key, item in dict.items(value))
    elif issubclass(kind, list | tuple | deque):
        yield from _items(enumerate(value))
    elif issubclass(kind, set | frozenset):
        yield from _items((_slot(item), item) for item in value)
    if kind.__module__ == "builtins":
        return
    attributes = getattr(value, "__dict__", {})
    yield None, ("type",), kind
    if kind is CACHED_FUNCTION:
        yield None, ("cached", value.cache_info().currsize), True
    if "__wrapped__" in attributes and not is_users(vars(sys.modules[kind.__module__])):
        yield None, 0, attributes["__wrapped__"]  # what a compiler keeps is its own affair
        return
    slots = (name for name in getattr(kind, "__slots__", ()) if not name.startswith("__"))
    yield from _items([*attributes.items(), *((n, getattr(value, n, None)) for n in slots)])


def _attributes(owner: Any) -> Iterator[tuple[Any, Hashable, Any]]:
    for name, value in list(vars(owner).items()):
        if name != "_abc_impl" and (not name.startswith("__") or type(value) is FunctionType):
            yield owner, name, value


def _items(items: Iterable[tuple[Hashable, Any]]) -> Iterator[tuple[Any, Hashable, Any]]:
    return ((None, slot, value) for slot, value in list(islice(items, _MOST_ITEMS)))


def _slot(key: Hashable) -> Hashable:
    return key if type(key) is str else hash(key)


@functools.lru_cache(maxsize=4096)
def _names(code: CodeType) -> tuple[str, ...]:
    inner = (n for each in code.co_consts if isinstance(each, CodeType) for n in _names(each))
    return tuple(dict.fromkeys((*code.co_names, *inner)))
