"""Sending a simulator to another process, so that it behaves there as it does here."""

import functools
import io
import linecache
import marshal
import pickle
import random
import sys
from importlib import import_module
from types import CodeType
from typing import Any

import cloudpickle
import numpy as np

from shapmill.core.digest import Digester
from shapmill.core.errors import InputError
from shapmill.core.modules import is_findable, is_importable
from shapmill.simulators.observation.reach import CACHED_FUNCTION


def pack(value: Any) -> bytes:
    """A pickle that holds the code of any module that another process could not import."""
    digester = Digester.of(value)
    modules = (sys.modules.get(name) for name in digester.inlined_modules - {"__main__"})
    inlined = [module for module in modules if module and not is_findable(module)]
    definitions = set(map(id, digester.definitions))
    named = {k: v for k, v in vars(sys.modules["__main__"]).items() if id(v) in definitions}
    for module in inlined:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(stream := io.BytesIO()).dump(Call(_published, value, named))
    except (TypeError, ValueError, pickle.PicklingError) as error:
        raise InputError(
            f"The simulator or its parameters cannot be sent to workers: {error}. Create or import "
            "such objects inside the function, or run in this process with workers=0."
        ) from error
    finally:
        for module in inlined:
            cloudpickle.unregister_pickle_by_value(module)
    return stream.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # `from random import gauss` holds the global generator; `seed` would never reach a copy.
        if value is np.random.mtrand._rand:
            return getattr, (np.random.mtrand, "_rand")
        if value is random._inst:
            return getattr, (random, "_inst")
        if isinstance(value, CACHED_FUNCTION) and not is_importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if type(value).__module__ == "nanobind":  # compiled functions that will not pickle
            return getattr, (Call(import_module, value.__module__), value.__name__)
        if isinstance(value, CodeType):
            return _code, (marshal.dumps(value), linecache.getlines(value.co_filename))
        return super().reducer_override(value)


class Call:
    """Unpickles as the result of a call."""

    def __init__(self, *call: Any) -> None:
        self._call = call

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call[0], self._call[1:]


def _published(value: Any, definitions: dict[str, Any]) -> Any:
    """multiprocessing looks a script's functions and classes up by name."""
    vars(sys.modules["__main__"]).update(definitions)
    return value


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _code(marshalled: bytes, lines: list[str]) -> CodeType:
    """With its file's name and lines, which tracebacks need even for a notebook's cell."""
    code: CodeType = marshal.loads(marshalled)
    linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return code
