"""A Gaussian copula: the inputs' normal scores are jointly normal with a given correlation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri
from scipy.stats import rankdata

from shapmill.core import checks
from shapmill.core.arrays import Bools, Floats, Ints
from shapmill.core.errors import InputError, listing, suggest
from shapmill.core.masks import words_from_members
from shapmill.core.table import distinct_rows

ROUNDING = 1e-9
_SINGLE_PRECISION = 1e-6  # what a matrix computed in float32 is off by
_RIDGE = 1e-12  # lets perfectly correlated inputs through the solver
_ENTRIES_AT_A_TIME = 2**21


@dataclass(frozen=True)
class Copula:
    """Products use einsum, whose bits, unlike BLAS's, do not depend on the size of a batch."""

    correlation: Floats

    @cached_property
    def blocks(self) -> list[Ints]:
        """Each set of two or more inputs that correlations link."""
        count, labels = connected_components(self.correlation != 0, directed=False)
        blocks = (np.flatnonzero(labels == label) for label in range(count))
        return [block for block in blocks if len(block) > 1]

    @cached_property
    def _roots(self) -> list[Floats]:
        """The symmetric square root is unique, so every LAPACK finds the same one."""
        spectra = (np.linalg.eigh(self.correlation[np.ix_(b, b)]) for b in self.blocks)
        return [
            (vectors * np.sqrt(np.where(values > ROUNDING, values, 0))) @ vectors.T
            for values, vectors in spectra
        ]

    def explained(self, target: int, given: Ints) -> float:
        """The share of one score's variance that some others explain."""
        links = self.correlation[target, given]
        return float(links @ np.linalg.lstsq(self.correlation[np.ix_(given, given)], links)[0])

    def scores(self, uniforms: Floats) -> Floats:
        """Correlated normal scores from independent uniforms, both shaped (points, inputs)."""
        scores = np.asarray(ndtri(uniforms))
        for block, root in zip(self.blocks, self._roots, strict=True):
            scores[:, block] = np.einsum("ij,pj->pi", root, np.ascontiguousarray(scores[:, block]))
        return scores

    def mix(self, first: Floats, second: Floats, redrawn: Bools) -> Floats:
        """Keep `first` on the inputs K that are not redrawn, and draw the rest given those.

        Z = B + C[:, K] C[K, K]^-1 (A - B)[K] has the conditional law, and is B where none is kept.
        """
        mixed = np.where(redrawn, second, first)
        for block in self.blocks:
            correlation = self.correlation[np.ix_(block, block)]
            step = max(1, _ENTRIES_AT_A_TIME // correlation.size)
            for rows in (slice(start, start + step) for start in range(0, len(mixed), step)):
                gaps = np.ascontiguousarray(first[rows, block] - second[rows, block])
                slopes = _regressions(correlation, redrawn[rows, block])
                mixed[rows, block] += np.einsum("pij,pj->pi", slopes, gaps)
        return mixed


def _regressions(correlation: Floats, redrawn: Bools) -> Floats:
    """For each point, the slopes of its redrawn inputs on its kept ones, and zeros elsewhere."""
    firsts, which = distinct_rows(words_from_members(redrawn))
    rows, columns = ~redrawn[firsts, :, None], ~redrawn[firsts, None, :]
    identity = np.eye(len(correlation))
    kept = np.where(rows & columns, correlation + _RIDGE * identity, identity)
    slopes = np.linalg.solve(kept, correlation * (rows & ~columns))
    return np.ascontiguousarray(slopes.swapaxes(1, 2)[which])


def parse_correlation(given: Any, names: Sequence[str]) -> Floats:
    """From a matrix in the inputs' order, a labelled DataFrame, or pairs: {"a": {"b": 0.5}}."""
    matrix = _from_pairs(given, names) if hasattr(given, "items") else _from_rows(given, names)
    _check_entries(matrix, names)
    matrix = ((matrix + matrix.T) / 2).clip(-1, 1)
    np.fill_diagonal(matrix, 1)
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -_SINGLE_PRECISION:
        is_involved = vectors[:, 0] ** 2 > 0.1 / len(names)
        culprits = (names[i] for i in np.flatnonzero(is_involved).tolist())
        raise InputError(
            f"The correlation matrix is not positive semi-definite (an eigenvalue is "
            f"{values[0]:.3g}): no inputs can have the correlations given among "
            f"{listing(culprits)}. Weaken them, or give those that were left at 0."
        )
    return matrix


def correlation_of(samples: Mapping[str, NDArray[Any]], names: Sequence[str]) -> Floats:
    """That of the samples' normal scores. Other inputs are independent."""
    varying = {name: sample for name, sample in samples.items() if (sample != sample[0]).any()}
    if len({len(sample) for sample in varying.values()}) > 1:
        sizes = listing(f"{name} has {len(sample):,}" for name, sample in varying.items())
        raise InputError(
            f"The samples differ in length ({sizes}), so their rows are not joint draws. Give "
            "each the same length, or state the correlation; an empty one means independence."
        )
    matrix = np.eye(len(names))
    if len(varying) > 1:
        scores = [ndtri(rankdata(sample) / (len(sample) + 1)) for sample in varying.values()]
        places = [names.index(name) for name in varying]
        matrix[np.ix_(places, places)] = np.corrcoef(scores)
    return parse_correlation(matrix, names)


def _from_rows(given: Any, names: Sequence[str]) -> Floats:
    try:
        matrix = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (len(names), len(names)):
        raise InputError(
            f"correlation must be a {len(names)} x {len(names)} matrix of numbers, with a row for "
            f"each input in order ({listing(names)}), not {given!r:.80}."
        )
    return matrix


def _from_pairs(given: Any, names: Sequence[str]) -> Floats:
    matrix, is_given = np.eye(len(names)), np.eye(len(names), dtype=np.bool_)
    for first, row in checks.table(given, "correlation").items():
        for second, value in checks.table(row, f"The correlations of {first!r}").items():
            for name in (name for name in (first, second) if name not in names):
                raise InputError(
                    f"correlation names {name!r}, which is no input. {suggest(name, names)}"
                )
            if isinstance(value, bool) or not isinstance(value, int | float | np.number):
                raise InputError(
                    f"The correlation of {first!r} and {second!r} must be a number, not {value!r}."
                )
            place = names.index(first), names.index(second)
            matrix[place], is_given[place] = value, True
    return np.where(is_given, matrix, matrix.T)


def _check_entries(matrix: Floats, names: Sequence[str]) -> None:
    for i in np.flatnonzero(~(np.abs(np.diag(matrix) - 1) <= _SINGLE_PRECISION)).tolist():
        raise InputError(
            f"The correlation of {names[i]!r} with itself is {matrix[i, i]:g}, and must be 1. If "
            "this is a covariance matrix, divide it by the standard deviations."
        )
    for i, j in np.argwhere(~(np.abs(matrix) <= 1 + _SINGLE_PRECISION)):
        raise InputError(
            f"The correlation of {names[i]!r} and {names[j]!r} is {matrix[i, j]:g}, and must lie "
            "between -1 and 1."
        )
    for i, j in np.argwhere(np.abs(matrix - matrix.T) > _SINGLE_PRECISION):
        raise InputError(
            f"The correlation of {names[i]!r} and {names[j]!r} is both {matrix[i, j]:g} and "
            f"{matrix[j, i]:g}. Make the matrix symmetric."
        )
