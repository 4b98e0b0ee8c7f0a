"""Making a worker's freshly imported modules like the driver's."""

import os
import pickle
import re
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from shapmill.core.digest import ModelDigester
from shapmill.core.errors import InputError, listing
from shapmill.simulators.memory import Memory, Variable
from shapmill.simulators.observation.contents import CLOCK_TICK_SECONDS
from shapmill.simulators.packing import Call, pack

_LARGEST_SENT_BYTES = 2**26
_ABSENT = object()
_Result = TypeVar("_Result")


@dataclass
class Restoration:
    """The variables that may hold either a setting or what a trial call left. Calls show which."""

    unsent: list[Variable] = field(default_factory=list)
    filled: dict[str, dict[Any, Any]] = field(default_factory=dict)  # empty on import

    def refuse_lost_settings(self, changed: set[str]) -> None:
        """After a call. What it has not written to itself, it needed from the driver."""
        lost, self.unsent = [str(each) for each in self.unsent if each.name not in changed], []
        if lost:
            raise InputError(
                f"{listing(lost)} differs from what an import gives, and is too large or cannot be "
                "pickled, so workers cannot have it. Set it in the module's file, or run in this "
                "process with workers=0."
            )

    def without_filled_caches(self, call: Callable[[], _Result]) -> _Result:
        """For a fork. A dict that the call does not fill again is a setting, and is put back."""
        contents = {name: dict(each) for name, each in self.filled.items()}
        for each in self.filled.values():
            each.clear()
        result = call()
        settings = [name for name, each in self.filled.items() if not each]
        for name, each in self.filled.items():
            each.clear()
            each.update(contents[name] if name in settings else {})
        return call() if settings else result


def pack_with_memory(value: Any) -> bytes:
    """It unpickles as the value and a Restoration."""
    variables = Memory(value).variables
    digests = {variable: ModelDigester.whole(each) for variable, each in variables.items()}
    # In one pickle, so that what is one object here is one object there.
    values = _packed(variables) or pack({k: v for k, v in variables.items() if _packed(v)})
    return pack(Call(_restored, Call(time.time), value, digests, values))


def _packed(value: Any) -> bytes | None:
    with suppress(Exception):
        if len(content := pack(value)) <= _LARGEST_SENT_BYTES:
            return content
    return None


def _restored(
    began: float, value: Any, digests: dict[Variable, str], packed: bytes
) -> tuple[Any, Restoration]:
    owners = {
        v: reduce(getattr, filter(None, v.owner.split(".")), import_module(v.module))
        for v in digests
    }

    def own(variable: Variable) -> Any:
        owner = owners[variable]
        return (
            vars(owner).get(variable.name, _ABSENT)
            if isinstance(owner, type)
            else getattr(owner, variable.name, _ABSENT)
        )

    def differing() -> list[Variable]:
        unlike = (v for v, digest in digests.items() if ModelDigester.whole(own(v)) != digest)
        return [variable for variable in unlike if not _is_per_process(own(variable), began)]

    if not (changed := differing()):
        return value, Restoration()
    values, merger = pickle.loads(packed), _Merger()
    empty = [variable for variable in changed if type(own(variable)) is dict and not own(variable)]
    for variable in values.keys() & changed:
        setattr(owners[variable], variable.name, merger.merged(own(variable), values[variable]))
    # The driver may have parted two names that an import gives the same object.
    for variable in values.keys() & differing():
        setattr(owners[variable], variable.name, merger.merged(own(variable), values[variable]))
    filled = {str(v): own(v) for v in empty if v in values and type(own(v)) is dict}
    return value, Restoration([v for v in changed if v not in values], filled)


class _Merger:
    """Changes objects in place, so that views of them and other names for them follow."""

    def __init__(self) -> None:
        self._homes: dict[int, Any] = {}  # for each of the driver's objects
        self._taken: dict[int, Any] = {}

    def merged(self, own: Any, new: Any) -> Any:
        if id(new) in self._homes:
            return self._homes[id(new)]
        if type(own) is not type(new) or id(own) in self._taken or not _is_mutable(own, new):
            return new
        self._homes[id(new)] = self._taken[id(own)] = own
        if isinstance(own, np.ndarray):
            own[...] = new
        elif isinstance(own, list):
            own[:] = [self.merged(old, item) for old, item in zip([*own, *new], new, strict=False)]
        else:
            ours, theirs = (own, new) if isinstance(own, dict) else (vars(own), vars(new))
            items = {key: self.merged(ours.get(key, _ABSENT), item) for key, item in theirs.items()}
            ours.clear()
            ours.update(items)
        return own


def _is_mutable(own: Any, new: Any) -> bool:
    if type(own) is np.ndarray:
        return bool(own.flags.writeable and (own.shape, own.dtype) == (new.shape, new.dtype))
    kind: Any = type(own)
    # Any of these means that its attributes are not all there is to an object.
    ways = ("__new__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__slots__")
    is_plain = all(getattr(kind, way, None) is getattr(object, way, None) for way in ways)
    return own is not new and (kind in (dict, list) or (is_plain and hasattr(own, "__dict__")))


def _is_per_process(value: Any, began: float) -> bool:
    """A name that the import has just made up, to keep this process's files apart."""
    if isinstance(value, tempfile.TemporaryDirectory):
        return True
    if not isinstance(value, str | int | Path):
        return False
    if re.search(rf"(?<!\d){os.getpid()}(?!\d)", str(value)):
        return True
    with suppress(OSError, ValueError, IndexError):
        home = Path(tempfile.gettempdir())
        made = (home / Path(str(value)).relative_to(home).parts[0]).stat().st_ctime
        return began - CLOCK_TICK_SECONDS <= made <= time.time()
    return False
