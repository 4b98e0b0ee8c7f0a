"""Formulas for derived outputs, such as `log(gdp)`. They are parsed, never run."""

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import islice

import numpy as np

from shapmill.core.arrays import Bools, Floats
from shapmill.core.decomposition import MOST_SUGGESTED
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
_SUMMARIES: dict[str, np.ufunc] = {
    "sum": np.add,
    "mean": np.add,
    "min": np.minimum,
    "max": np.maximum,
}
_LONGEST = 1000
_MOST_OPERATIONS = 250  # each takes two of the thousand nested calls that Python allows


@dataclass(frozen=True)
class Term:
    """Part of a formula, worked out only for the cells that are read."""

    read: Callable[[slice], Floats]  # (rows, cells), or one row that holds for all
    axes: tuple[Axis, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(len(axis.labels) for axis in self.axes)

    def remembered(self) -> "Term":
        """A single number is worked out once, and then stands for any cells."""
        if self.axes:
            return self
        column = cache(lambda: self.read(slice(0, 1)).copy())
        return Term(lambda _: column())

    def part(self, start: int, axes: tuple[Axis, ...]) -> "Term":
        return Term(lambda cells: self.read(slice(start + cells.start, start + cells.stop)), axes)


@dataclass(frozen=True)
class Source:
    """The outputs that a formula is worked out from."""

    layout: Layout
    read: Callable[[slice], Floats]
    block_width: int
    is_needed: Bools  # (rows, 1): whether it is an error for the formula to have no value there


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
        operations = (isinstance(node, ast.BinOp | ast.UnaryOp) for node in ast.walk(self._tree))
        if sum(operations) > _MOST_OPERATIONS:
            raise self._error(f"has more than {_MOST_OPERATIONS} operations")

    def output(self, layout: Layout) -> Output:
        if self.name in layout.columns:
            raise InputError(f"There is already an output {self.name!r}. Rename the derived one.")
        nothing = Source(layout, lambda _: np.empty((0, 0)), 1, np.empty((0, 1), dtype=np.bool_))
        return Output(self.name, self.term(nothing).axes)

    def term(self, source: Source) -> Term:
        """Names and shapes are checked now. Reading the term may raise an UndefinedError."""
        return self._term(self._tree, source).remembered()

    def _output_named(self, name: str, source: Source) -> Term:
        layout = source.layout
        if name not in layout.columns:
            raise InputError(
                f"Derived output {self.name!r} uses {name!r}, which is no output. "
                + suggest(name, layout.columns)
            )
        axes = next(output.axes for output in layout.outputs if output.name == name)
        return Term(source.read).part(layout.columns[name].start, axes)

    def _term(self, node: ast.expr, source: Source) -> Term:
        term, apply = partial(self._term, source=source), partial(self._apply, source.is_needed)
        match node:
            case ast.Name(id=name) | ast.Constant(value=str(name)):
                return self._output_named(name, source)
            case ast.Constant(value=int(number) | float(number)):
                return Term(lambda _: np.full((1, 1), float(number)))
            case ast.UnaryOp(op=operator, operand=operand) if type(operator) in _OPERATORS:
                return apply(_OPERATORS[type(operator)], term(operand))
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                return apply(_OPERATORS[type(operator)], term(left), term(right))
            case ast.Call(func=ast.Name(id=name), args=[inner], keywords=[]) if name in _FUNCTIONS:
                return apply(_FUNCTIONS[name], term(inner))
            case ast.Call(func=ast.Name(id=name), args=[inner], keywords=[]) if name in _SUMMARIES:
                return _summary(name, term(inner), source.block_width)
            case ast.Subscript(value=array, slice=ast.Constant(value=label)):
                return self._select(term(array), label)
        raise self._error(f"cannot use `{ast.unparse(node)}`")

    def _apply(self, is_needed: Bools, operation: np.ufunc, *terms: Term) -> Term:
        arrays = [term.axes for term in terms if term.axes]
        if len({tuple(axis.labels for axis in axes) for axes in arrays}) > 1:
            raise InputError(
                f"Derived output {self.name!r} joins arrays of other shapes or labels."
            )
        inputs = [term.remembered() for term in terms] if arrays else terms

        def read(cells: slice) -> Floats:
            operands = []
            for term in inputs:  # a comprehension would double the depth of a long formula's calls
                operands.append(term.read(cells))
            return _checked(operation, np.broadcast_arrays(*operands), is_needed)

        return Term(read, arrays[0] if arrays else ())

    def _select(self, array: Term, label: object) -> Term:
        labels = array.axes[0].labels if array.axes else ()
        place = next((at for at, each in enumerate(labels) if str(each) == str(label)), None)
        if place is None:
            offered = map(str, islice(labels, MOST_SUGGESTED))
            hint = suggest(str(label), offered) if labels else "That output is one number."
            raise InputError(f"Derived output {self.name!r} asks for the label {label!r}. {hint}")
        return array.part(place * (array.size // len(labels)), array.axes[1:])

    def _error(self, fault: str) -> InputError:
        return InputError(
            f"Derived output {self.name!r} = {self.text!r:.80} {fault}. Use numbers, + - * / ^, "
            f"{listing([*_FUNCTIONS, *_SUMMARIES])} and outputs' names, "
            "in quotes if they hold spaces."
        )


def _checked(operation: np.ufunc, operands: Sequence[Floats], is_needed: Bools) -> Floats:
    with np.errstate(all="ignore"):
        values: Floats = operation(*operands)
    broken: Bools = ~np.isfinite(values)
    for operand in operands if broken.any() else ():
        broken &= np.isfinite(operand)
    if not broken.any():
        return values
    if len(faults := np.argwhere(broken & is_needed)):
        row, cell = faults[0].tolist()
        shown = ", ".join(f"{operand[row % len(operand), cell]:g}" for operand in operands)
        raise UndefinedError(row, f"{operation.__name__}({shown})")
    return np.where(broken, np.nan, values)


def _summary(name: str, array: Term, block_width: int) -> Term:
    operation, size = _SUMMARIES[name], array.size

    def read(_: slice) -> Floats:
        blocks = (slice(at, min(at + block_width, size)) for at in range(0, size, block_width))
        parts = (operation.reduce(array.read(block), axis=1, keepdims=True) for block in blocks)
        return np.asarray(reduce(operation, parts) / (size if name == "mean" else 1))

    return Term(read).remembered()
