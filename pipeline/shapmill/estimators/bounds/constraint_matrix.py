"""Reads constraints given as matrices: A g <= b."""

from typing import Any

import numpy as np

from shapmill.core.errors import InputError
from shapmill.estimators.bounds.assumptions import Constraint


def parse_matrices(matrix: Any, limits: Any, n_groups: int, where: str) -> list[Constraint]:
    """Columns follow the masks, with or without the endpoints. `matrix` may be SciPy-sparse."""
    if matrix is None or limits is None:
        raise InputError(f"{where} needs both A and b, for the constraints A g <= b.")
    try:
        (height, width), entries = _entries(matrix)
        right = np.asarray(limits, dtype=float).ravel()
    except (TypeError, ValueError):
        raise InputError(f"In {where}, A must be a matrix of numbers and b a vector.") from None
    every = 1 << n_groups
    if width not in (every, every - 2):
        raise InputError(
            f"In {where}, A has {width:,} columns. With {n_groups} groups it needs {every:,}, one "
            f"for each mask, or {every - 2:,} without the two endpoints."
        )
    if height != len(right):
        raise InputError(f"In {where}, A has {height:,} rows but b has {len(right):,} entries.")
    rows, columns, weights = entries
    if not (np.isfinite(weights).all() and (right > -np.inf).all()):
        raise InputError(f"In {where}, A and b must be finite, except that b may hold inf.")
    forms: list[dict[int, float]] = [{} for _ in right]
    masks = columns + (width != every)
    for row, mask, weight in zip(rows.tolist(), masks.tolist(), weights.tolist(), strict=True):
        forms[row][mask] = forms[row].get(mask, 0.0) + weight
    return [
        Constraint.on_changes(form, limit, f"row {row} of A g <= b")
        for row, (form, limit) in enumerate(zip(forms, right.tolist(), strict=True))
        if limit < np.inf
    ]


def _entries(matrix: Any) -> tuple[tuple[int, ...], tuple[Any, Any, Any]]:
    if hasattr(matrix, "tocoo"):
        sparse = matrix.tocoo()
        return sparse.shape, (sparse.row, sparse.col, sparse.data.astype(float))
    dense = np.atleast_2d(np.asarray(matrix, dtype=float))
    rows, columns = np.nonzero(dense)
    return dense.shape, (rows, columns, dense[rows, columns])
