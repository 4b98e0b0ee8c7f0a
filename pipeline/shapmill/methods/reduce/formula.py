"""Formulas for derived outputs, such as `log(gdp)`. They are parsed, never run."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.core.errors import InputError, listing, suggest
from shapmill.core.outputs import Axis, Layout, Output

_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_FUNCTIONS = {"log": np.log, "log10": np.log10, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}
_SUMMARIES: dict[str, Any] = {"sum": np.sum, "mean": np.mean, "min": np.min, "max": np.max}
_LONGEST = 1000


@dataclass(frozen=True)
class Term:
    values: Floats  # (rows, cells)
    axes: tuple[Axis, ...] = ()


class UndefinedError(Exception):
    """An operation made no number from numbers, in the given row."""

    def __init__(self, row: int, operation: str) -> None:
        self.row, self.operation = row, operation


class Formula:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
        try:
            self._tree = ast.parse(text.strip()[:_LONGEST].replace("^", "**"), mode="eval").body
        except (SyntaxError, ValueError, AttributeError, RecursionError) as error:
            raise self._error("is not a formula") from error
        if len(text) > _LONGEST:
            raise self._error(f"is longer than {_LONGEST} characters")

    def output(self, layout: Layout) -> Output:
        if self.name in layout.columns:
            raise InputError(f"There is already an output {self.name!r}. Rename the derived one.")
        empty = self.evaluate(layout, lambda columns: np.empty((0, columns.stop - columns.start)))
        return Output(self.name, empty.axes)

    def evaluate(self, layout: Layout, read: Callable[[slice], Floats]) -> Term:
        outputs = {output.name: output for output in layout.outputs}

        def look_up(name: str) -> Term:
            if name not in outputs:
                raise InputError(
                    f"Derived output {self.name!r} uses {name!r}, which is no output. "
                    + suggest(name, outputs)
                )
            return Term(read(layout.columns[name]), outputs[name].axes)

        return self._term(self._tree, look_up)

    def _term(self, node: ast.expr, look_up: Callable[[str], Term]) -> Term:
        term = partial(self._term, look_up=look_up)
        match node:
            case ast.Name(id=name) | ast.Constant(value=str(name)):
                return look_up(name)
            case ast.Constant(value=int(number) | float(number)):
                return Term(np.full((1, 1), float(number)))
            case ast.UnaryOp(op=operator, operand=operand) if type(operator) in _OPERATORS:
                return self._apply(_OPERATORS[type(operator)], term(operand))
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                return self._apply(_OPERATORS[type(operator)], term(left), term(right))
            case ast.Call(func=ast.Name(id=name), args=[inner], keywords=[]) if name in _FUNCTIONS:
                return self._apply(_FUNCTIONS[name], term(inner))
            case ast.Call(func=ast.Name(id=name), args=[inner], keywords=[]) if name in _SUMMARIES:
                return Term(_SUMMARIES[name](term(inner).values, axis=1, keepdims=True))
            case ast.Subscript(value=array, slice=ast.Constant(value=label)):
                return self._select(term(array), label)
        raise self._error(f"cannot use `{ast.unparse(node)}`")

    def _apply(self, operation: np.ufunc, *terms: Term) -> Term:
        arrays = [term.axes for term in terms if term.axes]
        if len({tuple(axis.labels for axis in axes) for axes in arrays}) > 1:
            raise InputError(
                f"Derived output {self.name!r} joins arrays of other shapes or labels."
            )
        operands = np.broadcast_arrays(*(term.values for term in terms))
        with np.errstate(all="ignore"):
            values = operation(*operands)
        broken: Bools = ~np.isfinite(values) & np.isfinite(operands).all(axis=0)
        if broken.any():
            row, cell = np.argwhere(broken)[0]
            shown = ", ".join(f"{operand[row, cell]:g}" for operand in operands)
            raise UndefinedError(int(row), f"{operation.__name__}({shown})")
        return Term(values, arrays[0] if arrays else ())

    def _select(self, array: Term, label: object) -> Term:
        labels = [str(each) for each in array.axes[0].labels] if array.axes else []
        if str(label) not in labels:
            hint = suggest(str(label), labels) if labels else "That output is one number."
            raise InputError(f"Derived output {self.name!r} asks for the label {label!r}. {hint}")
        size = array.values.shape[1] // len(labels)
        start = labels.index(str(label)) * size
        return Term(array.values[:, start : start + size], array.axes[1:])

    def _error(self, fault: str) -> InputError:
        return InputError(
            f"Derived output {self.name!r} = {self.text!r:.80} {fault}. Use numbers, + - * / ^, "
            f"{listing([*_FUNCTIONS, *_SUMMARIES])} and outputs' names, "
            "in quotes if they hold spaces."
        )
