"""Parses linear constraints such as `g(Labour) + 0.5 * g(Trade) <= g(Labour, Trade)`.

    chain   = sum (("<=" | ">=" | "==") sum)+
    sum     = product (("+" | "-") product)*
    product = factor (("*" | "/")? factor)*
    factor  = ("+" | "-") factor | number | "g(" coalition ")" | "(" sum ")"

The text is only ever matched against this grammar, never evaluated.
"""

import math
import re
from collections.abc import Sequence

from shapmill.core.coalition_text import parse_coalition
from shapmill.core.errors import InputError
from shapmill.estimators.bounds.assumptions import Constraint

MAX_NESTING = 50

_Form = dict[int | None, float]  # a weight for each mask, and the constant under None
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_COMPARISON = "<=|>=|==?|\u2264|\u2265"
_SIGN = "[-+\u2212]"
_CALL = r"g\s*\("


def parse_constraint(text: str, groups: Sequence[str]) -> list[Constraint]:
    """One inequality for each comparison in `text`, and two for an equality."""
    try:
        return [_inequality(form, text) for form in _Parser(text, groups).chain()]
    except InputError as error:
        raise InputError(f"The constraint {text!r} cannot be read. {error}") from None


def _inequality(form: _Form, text: str) -> Constraint:
    weights = {mask: weight for mask, weight in form.items() if mask is not None}
    if not weights:
        raise InputError("Each comparison must mention a coalition, as in g(A, B) <= 1.")
    if not math.isfinite(sum(map(abs, form.values()))):
        raise InputError("Its numbers must be finite.")
    return Constraint.on_changes(weights, -form.get(None, 0.0), " ".join(text.split()))


def _add(left: _Form, factor: float, right: _Form) -> _Form:
    return left | {key: left.get(key, 0.0) + factor * weight for key, weight in right.items()}


def _multiply(left: _Form, right: _Form) -> _Form:
    for number, other in ((left, right), (right, left)):
        if number.keys() == {None}:
            return _add({}, number[None], other)
    raise InputError("It must be linear, so g(...) can only be multiplied by a number.")


def _reciprocal(form: _Form) -> _Form:
    if form.keys() != {None} or form[None] == 0:
        raise InputError("It can only divide by a number other than 0.")
    return {None: 1 / form[None]}


class _Parser:
    def __init__(self, text: str, groups: Sequence[str]) -> None:
        self._rest = text.strip()
        self._groups = groups

    def chain(self) -> list[_Form]:
        """Forms that are each at most 0."""
        forms, left = [], self._sum(0)
        while comparison := self._take(_COMPARISON):
            right = self._sum(0)
            if comparison not in (">=", "\u2265"):
                forms.append(_add(left, -1, right))
            if comparison not in ("<=", "\u2264"):
                forms.append(_add(right, -1, left))
            left = right
        if self._rest or not forms:
            raise self._expected("<=, >= or ==")
        return forms

    def _sum(self, depth: int) -> _Form:
        form = self._product(depth)
        while sign := self._take(_SIGN):
            form = _add(form, 1 if sign == "+" else -1, self._product(depth))
        return form

    def _product(self, depth: int) -> _Form:
        form = self._factor(depth)
        while (operator := self._take(f"[*/]|(?={_CALL})")) is not None:
            factor = self._factor(depth)
            form = _multiply(form, _reciprocal(factor) if operator == "/" else factor)
        return form

    def _factor(self, depth: int) -> _Form:
        if depth > MAX_NESTING:
            raise InputError(f"It is nested more than {MAX_NESTING} deep.")
        if sign := self._take(_SIGN):
            return _add({}, 1 if sign == "+" else -1, self._factor(depth + 1))
        if number := self._take(_NUMBER):
            return {None: float(number)}
        if self._take(_CALL):
            return {self._coalition(): 1.0}
        if not self._take(r"\("):
            raise self._expected("a number or g(...)")
        form = self._sum(depth + 1)
        if not self._take(r"\)"):
            raise self._expected("a closing parenthesis")
        return form

    def _coalition(self) -> int:
        """Names may hold parentheses, so the first one that ends a coalition closes the call."""
        inner = sum(name.count(")") for name in self._groups)
        errors = []
        for closing in list(re.finditer(r"\)", self._rest))[: inner + 1]:
            names = self._rest[: closing.start()]
            try:
                mask = parse_coalition(names, self._groups)
            except InputError as error:
                errors.append((names.count("(") != names.count(")"), error))
            else:
                self._rest = self._rest[closing.end() :].lstrip()
                return mask
        if not errors:
            raise InputError("A g( has no closing parenthesis.")
        raise min(errors, key=lambda unbalanced_error: unbalanced_error[0])[1]

    def _take(self, pattern: str) -> str | None:
        if not (found := re.match(pattern, self._rest)):
            return None
        self._rest = self._rest[found.end() :].lstrip()
        return found.group()

    def _expected(self, what: str) -> InputError:
        where = f"at {self._rest[:20]!r}" if self._rest else "at the end"
        return InputError(f"Expected {what} {where}.")
