"""From whatever a simulator returns to a layout and a flat row of numbers."""

import dataclasses
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.outputs import Axis, Label, Layout, Output

UNNAMED = "output"
_PLAIN = {float, int, bool, np.float64}
_LONGEST_TEXT = 4000

Texts = tuple[tuple[str, str], ...]  # the name and text of each entry that is no number


class BadOutputError(Exception):
    """The simulator returned something that is not numbers."""


def flatten(returned: Any) -> tuple[Layout, list[float] | Floats, Texts]:
    if type(returned) in _PLAIN:
        return _scalars((UNNAMED,)), [float(returned)], ()
    if type(returned) is dict and returned and _PLAIN.issuperset(map(type, returned.values())):
        return _scalars(tuple(returned)), list(map(float, returned.values())), ()
    found, texts = _numbers_and_texts(returned)
    outputs = tuple(Output(name, _axes(name, value, array.shape)) for name, value, array in found)
    # The one copy, since a simulator may go on to change what it has returned.
    return _layout(outputs), np.concatenate([array.ravel() for *_, array in found]), texts


def flatten_block(returned: Any, count: int) -> tuple[Layout, Floats, Texts]:
    """The same for a vectorized simulator, whose outputs have a first axis of `count` calls."""
    outputs, columns = [], []
    found, texts = _numbers_and_texts(returned)
    for name, value, array in found:
        if count == 1 and array.shape[:1] != (1,):  # a block of one, squeezed
            value = array = array[None]
        if array.shape[:1] != (count,):
            raise BadOutputError(
                f"Output {name!r} has shape {array.shape}, but a vectorized simulator must return "
                f"one entry for each of the {count} inputs that it was given."
            )
        outputs.append(Output(name, _axes(name, value, array.shape, skip=1)))
        columns.append(array.reshape(count, -1))
    return Layout(tuple(outputs)), np.hstack(columns), texts


# Equal layouts are one object, which is then sent once rather than with every result.
_layout = lru_cache(maxsize=4)(Layout)


@lru_cache(maxsize=16)
def _scalars(names: tuple[Any, ...]) -> Layout:
    return Layout(tuple(Output(str(name)) for name in names))


def _numbers_and_texts(returned: Any) -> tuple[list[tuple[str, Any, Floats]], Texts]:
    found, texts = [], []
    for name, value in _named(returned):
        if (array := _numbers(name, value)) is None:
            texts.append((name, str(value)[:_LONGEST_TEXT]))
        else:
            found.append((name, value, array))
    if not found:
        raise not_a_number(*texts[0])
    return found, tuple(texts)


def not_a_number(name: str, value: Any) -> BadOutputError:
    return BadOutputError(
        f"Output {name!r} is {value!r:.80}. An output must be a real number or an array of them."
    )


def _named(returned: Any) -> list[tuple[str, Any]]:
    fields = _fields(returned)
    named = [(UNNAMED, returned)] if fields is None else list(_leaves(fields, ""))
    if returned is None or not named:
        raise BadOutputError(
            f"The simulator returned {returned!r}. It must return a number or a dict of outputs."
        )
    if len(dict(named)) < len(named):
        raise BadOutputError("Two outputs have the same name, once inner dicts are joined by dots.")
    return named


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else None


def _leaves(fields: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if (inner := _fields(value)) is None:
            yield f"{prefix}{key}", value
        else:
            yield from _leaves(inner, f"{prefix}{key}.")


def _numbers(name: str, value: Any) -> Floats | None:
    """None for text, dates and other objects. A complex number was meant as an output."""
    with suppress(TypeError, ValueError, RuntimeError):
        array = np.asarray(value)
        if array.dtype.kind == "c":
            raise not_a_number(name, value)
        if array.dtype.kind in "biufO" and array.size:
            if np.ma.isMaskedArray(value):
                return np.asarray(np.ma.filled(value.astype(np.float64), np.nan))
            if array.dtype.hasobject and (pandas := sys.modules.get("pandas")):
                array = np.where(pandas.isna(array), np.nan, array)
            return array.astype(np.float64, copy=False)  # None becomes NaN
    return None


def _axes(name: str, value: Any, shape: tuple[int, ...], skip: int = 0) -> tuple[Axis, ...]:
    """Labels by duck typing, so that neither pandas nor xarray has to be imported."""
    labelled: list[tuple[Any, Iterable[Any]]] = [(None, range(length)) for length in shape]
    if hasattr(value, "dims") and hasattr(value, "get_index"):
        labelled = [(dimension, value.get_index(dimension)) for dimension in value.dims]
    elif shape and hasattr(value, "axes"):
        labelled = [(index.name, index) for index in value.axes]
    return tuple(
        Axis(f"{name}_{position}" if title is None else str(title), _labels(labels))
        for position, (title, labels) in enumerate(labelled[skip:])
    )


def _labels(labels: Iterable[Any]) -> Sequence[Label]:
    return labels if isinstance(labels, range) else tuple(map(_label, labels))


def _label(label: Any) -> Label:
    if isinstance(label, np.number):
        label = label.item()
    if type(label) in (str, int) or (type(label) is float and math.isfinite(label)):
        return label  # type: ignore[no-any-return]
    if isinstance(label, tuple):
        return " / ".join(str(_label(part)) for part in label)
    return str(label).removesuffix(" 00:00:00")
