"""Turns an `[assume]` table into assumptions, or says what is wrong with it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from shapmill.core.errors import InputError, listing, suggest
from shapmill.estimators.bounds.assumptions import (
    FALLING,
    OPEN,
    RISING,
    Assumed,
    Assumptions,
    Constraint,
    Shape,
    Span,
)
from shapmill.estimators.bounds.constraint_matrix import parse_matrices
from shapmill.estimators.bounds.constraint_text import parse_constraint
from shapmill.estimators.bounds.describing import describe

KEYS = ("monotone", "steps", "range", "shape", "constraints", "slack", "A", "b")
DIRECTIONS = {"increasing": RISING, "decreasing": FALLING, "none": OPEN}
SHAPES: dict[str, Shape | None] = {
    "supermodular": "supermodular",
    "submodular": "submodular",
    "none": None,
}

_Choice = TypeVar("_Choice")


@dataclass(frozen=True)
class _Stated:
    """What one table says, kept key by key so that a narrower table can override it."""

    monotone: Mapping[str, Span] = field(default_factory=dict)
    steps: Mapping[str, Span] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)  # range, shape and slack
    constraints: tuple[Constraint, ...] = ()

    def __or__(self, narrower: "_Stated") -> "_Stated":
        return _Stated(
            {**self.monotone, **narrower.monotone},
            {**self.steps, **narrower.steps},
            {**self.settings, **narrower.settings},
            self.constraints + narrower.constraints,
        )

    def resolve(self, groups: Sequence[str], where: str) -> Assumptions:
        steps = []
        for name in groups:
            spans = self.monotone.get(name, OPEN), self.steps.get(name, OPEN)
            least, most = max(span[0] for span in spans), min(span[1] for span in spans)
            if least > most:
                raise InputError(
                    f"In {where}, the steps of {name!r} contradict its monotone direction. "
                    "Change one of them."
                )
            steps.append((least, most))
        return replace(Assumptions(tuple(steps)), constraints=self.constraints, **self.settings)


def parse_assume(assume: Mapping[str, Any] | None, groups: Sequence[str]) -> Assumed:
    """Output names are checked later, by `Assumed.for_columns`, once there are outputs."""
    table = _table({} if assume is None else assume, "[assume]", (*KEYS, "outputs"), "key")
    shared = _stated(table, groups, "[assume]")
    common = shared.resolve(groups, "[assume]")
    lines = describe(common, groups)
    by_name = {}
    stated: dict[str, _Stated] = {}
    outputs = _table(table.get("outputs", {}), "[assume.outputs]")
    for name in sorted(outputs, key=len):  # an output comes before its own cells
        where = f'[assume.outputs."{name}"]'
        inherited = stated.get(name.rpartition("[")[0], shared)
        stated[name] = inherited | _stated(_table(outputs[name], where, KEYS, "key"), groups, where)
        by_name[name] = stated[name].resolve(groups, where)
    for name in outputs:
        lines += [f"{name}: {line}" for line in describe(by_name[name], groups, unlike=common)]
    return Assumed(tuple(groups), common, by_name, tuple(lines))


def _stated(table: Mapping[str, Any], groups: Sequence[str], where: str) -> _Stated:
    monotone = _by_group(table, "monotone", groups, where)
    steps = _by_group(table, "steps", groups, where)
    readers = {"range": _span, "shape": _shape, "slack": _slack}
    return _Stated(
        {name: _choice(word, DIRECTIONS, f"{where} monotone") for name, word in monotone.items()},
        {name: _span(span, f"{where} steps of {name!r}") for name, span in steps.items()},
        {key: read(table[key], f"{where} {key}") for key, read in readers.items() if key in table},
        tuple(_constraints(table, groups, where)),
    )


def _table(
    value: object, where: str, allowed: Sequence[str] | None = None, kind: str = ""
) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{where} must be a table (a dict in Python), not {value!r}.")
    table = {str(key): entry for key, entry in value.items() if entry is not None}
    for key in table:
        if allowed is not None and key not in allowed:
            raise InputError(f"{where} has no {kind} {key!r}. {suggest(key, allowed)}")
    return table


def _by_group(
    table: Mapping[str, Any], key: str, groups: Sequence[str], where: str
) -> dict[str, Any]:
    value = table.get(key, {})
    if isinstance(value, Mapping):
        return _table(value, f"{where} {key}", groups, "group")
    return dict.fromkeys(groups, value)


def _choice(word: object, choices: Mapping[str, _Choice], where: str) -> _Choice:
    if not isinstance(word, str) or word.strip().lower() not in choices:
        raise InputError(f"{where} cannot be {word!r}. Choose from {listing(map(repr, choices))}.")
    return choices[word.strip().lower()]


def _shape(word: object, where: str) -> Shape | None:
    return _choice(word, SHAPES, where)


def _number(value: object) -> float:
    """NaN for anything else, which then fails every comparison."""
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan


def _span(value: object, where: str) -> Span:
    ends = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(ends, list | tuple) and len(ends) == 2:
        least, most = map(_number, ends)
        if least <= most and least < math.inf and most > -math.inf:
            return least, most
    raise InputError(
        f"{where} must be two numbers, the least and then the most, such as [0, 0.4] or "
        f"[0, inf]; it is {value!r}."
    )


def _slack(value: object, where: str) -> float:
    if not 0 <= _number(value) < math.inf:
        raise InputError(f"{where} must be a number, 0 or more; it is {value!r}.")
    return _number(value)


def _constraints(
    table: Mapping[str, Any], groups: Sequence[str], where: str
) -> Iterable[Constraint]:
    given = table.get("constraints", ())
    for text in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(text, str):
            raise InputError(
                f'{where} constraints must be a list of texts such as "g(A) <= g(A, B)". '
                "Matrices go under the keys A and b."
            )
        yield from parse_constraint(text, groups)
    if "A" in table or "b" in table:
        yield from parse_matrices(table.get("A"), table.get("b"), len(groups), where)
