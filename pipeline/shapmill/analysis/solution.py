"""Where the figures of one comparison are gathered, block by block."""

from bisect import bisect
from itertools import pairwise

import numpy as np

from shapmill.core.arrays import Bools, Floats, Ints, blank, is_blank
from shapmill.core.decomposition import Convergence
from shapmill.core.outputs import Layout
from shapmill.estimators.bounds.result import Bounds


class Solution:
    """Each output's arrays, with a row for each group of the report and the cell as last axis.

    An array takes no room until it has a number, so a large output pays only for what it has.
    """

    def __init__(self, layout: Layout, n_rows: int, n_simulations: int) -> None:
        self.layout, self._starts = layout, [span.start for span in layout.columns.values()]
        self.arrays = {o.name: {"value": blank(n_rows, o.size)} for o in layout.outputs}
        self.bounds: dict[str, Bounds] = {}
        self.is_exact: Bools = np.zeros(layout.width, np.bool_)
        self.is_masked: Bools = np.zeros(layout.width, np.bool_)  # it never has a number
        self.is_blocked: Bools = np.zeros(layout.width, np.bool_)  # no order is feasible
        # By column: the coalitions that returned NaN, and the draws of the parameters with a value.
        self.undefined, self.draws_used = np.zeros(
            (2, layout.width), np.min_scalar_type(n_simulations)
        )
        self.convergence: Convergence | None = None
        self.notes: list[str] = []

    def put(self, name: str, columns: Ints, values: Floats) -> None:
        """`columns` are the table's, in rising order."""
        first, last = (bisect(self._starts, column) for column in columns[[0, -1]].tolist())
        cuts = [0, *np.searchsorted(columns, self._starts[first:last]).tolist(), len(columns)]
        for at, (start, stop) in enumerate(pairwise(cuts), first - 1):
            output, own = self.layout.outputs[at], values[..., start:stop]
            arrays = self.arrays[output.name]
            if name not in arrays:
                arrays[name] = blank(*values.shape[:-1], output.size)
            if not is_blank(own):
                if not arrays[name].flags.writeable:
                    arrays[name] = arrays[name].copy()
                arrays[name][..., columns[start:stop] - self._starts[at]] = own

    def joined(self, name: str) -> Floats:
        """For all the table's columns."""
        shape = next(arrays[name].shape[:-1] for arrays in self.arrays.values() if name in arrays)
        parts = [self.arrays[o.name].get(name, blank(*shape, o.size)) for o in self.layout.outputs]
        return np.concatenate(parts, axis=-1)

    def has(self, name: str) -> bool:
        return any(not is_blank(a[name]) for a in self.arrays.values() if name in a)
