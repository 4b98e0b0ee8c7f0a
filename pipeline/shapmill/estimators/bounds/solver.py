"""The programmes of Kwon, Lee and Pouliot (2024, section 3.2), in cvxpy.

With x the missing levels, A x <= b the assumptions and phi = P x + c:

    SLB_i = min phi_i,   SUB_i = max phi_i,   SMNS = the phi nearest to the equal split.

Each is compiled once for a set of missing coalitions; b, c and the objective are parameters.
"""

import warnings
from contextlib import suppress
from functools import lru_cache
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.sum_squares import sum_squares

from shapmill.core.arrays import Floats
from shapmill.core.table import places_of
from shapmill.estimators.bounds.allowance import Unsolved
from shapmill.estimators.bounds.assumptions import Assumptions
from shapmill.estimators.bounds.inequalities import Inequalities
from shapmill.estimators.bounds.known import Column
from shapmill.estimators.bounds.valuation import Valuation

_SOLVER_NOISE = 1e-7  # of the output's spread
_FAR = 1e5  # spreads
_CLARABEL = {
    "direct_solve_method": "faer",
    "max_threads": 1,
    "tol_gap_abs": 1e-10,
    "tol_gap_rel": 1e-10,
}


class _Compiled:
    def __init__(self, assumptions: Assumptions, valuation: Valuation, masks: bytes) -> None:
        missing = np.frombuffer(masks, dtype=np.int64)
        self.system = Inequalities(assumptions, valuation.known.groups, missing, valuation.exists)
        self.matrix = self.system.matrix[:, missing]
        places = places_of(missing.astype(np.uint64)[:, None], valuation.masks)
        self.to_values = (valuation.values.coefficients(places) * (places >= 0)[:, None]).T
        self.leaves = valuation.hierarchy.leaf_rows
        n_groups = len(self.leaves)

        self.levels = cp.Variable(len(missing))
        self.limits = cp.Parameter(len(self.system.limits))
        self.direction = cp.Parameter(len(missing))
        self.offset = cp.Parameter(n_groups)
        excess, gaps = cp.Variable(nonneg=True), cp.Variable(n_groups)
        left = self.matrix @ self.levels
        self.nearly_feasible = left - excess <= self.limits
        self.least_violation = cp.Problem(cp.Minimize(excess), [self.nearly_feasible])
        value = self.direction @ self.levels
        self.extreme = cp.Problem(cp.Minimize(value), [left <= self.limits])
        # -1 if `extreme` is unbounded, else 0: far quicker than waiting for a solver to notice.
        self.escape = cp.Problem(cp.Minimize(value), [left <= 0, value >= -1])
        self.nearest = cp.Problem(
            cp.Minimize(sum_squares(gaps)),
            [left <= self.limits, gaps == self.to_values[self.leaves] @ self.levels + self.offset],
        )


_compiled = lru_cache(maxsize=4)(_Compiled)


class Programme:
    """One column's programmes, in units of its spread."""

    def __init__(self, column: Column, assumptions: Assumptions, valuation: Valuation) -> None:
        levels = column.dense(np.nan)
        missing = np.flatnonzero(np.isnan(levels) & valuation.exists).astype(np.int64)
        levels = np.nan_to_num(levels)
        self._parts = _compiled(assumptions, valuation, missing.tobytes())
        system = self._parts.system
        limits = system.limits - system.drift * column.origin - system.matrix @ levels
        spread = max(levels.max(), -limits.min(initial=0.0))
        self._scale = spread or np.abs(limits).max(initial=0.0) or 1.0
        self._limits = limits / self._scale
        self._known_part = valuation.values.of(valuation.of_cube(levels)) / self._scale
        self._rounding = 2 * column.rounding / self._scale
        self._is_large = len(limits) > 1000
        # A shape's many degenerate rows take the simplex method ten times as long.
        self._method = "ipm" if assumptions.shape and self._is_large else "simplex"

    def conflict(self) -> list[str]:
        """Assumptions that cannot all hold: those that price the least violation."""
        parts = self._parts
        parts.limits.value = self._limits
        self._solve(parts.least_violation)
        violation = (parts.matrix @ parts.levels.value - self._limits).max(initial=0.0)
        if violation > self._rounding + _SOLVER_NOISE:
            prices = np.asarray(parts.nearly_feasible.dual_value)
            rows = np.flatnonzero(prices > 1e-9 * prices.max())
            return list(dict.fromkeys(map(parts.system.in_words, rows.tolist())))
        self._limits += violation  # only rounding, but it would make the next programmes fail
        return []

    def limits(self, outer: Floats) -> Floats:
        """SLB and SUB, once `conflict` has found none. Only an open side of `outer` can be open."""
        parts = self._parts
        parts.limits.value = self._limits
        found = outer.copy()
        for group, weights in enumerate(parts.to_values):
            for side, sign in enumerate((1, -1)) if weights.any() else ():
                # Weights fall as 2**-n; the solver's tolerances suit a smallest one of 1.
                parts.direction.value = sign * weights / np.abs(weights[weights != 0]).min()
                if np.isfinite(outer[group, side]) or self._solve(parts.escape) > -0.5:
                    self._solve(parts.extreme)
                    found[group, side] = self._values()[group]
        return found

    def minimum_norm(self, total: float) -> Floats:
        parts = self._parts
        equal_split = total / len(parts.leaves)
        if not len(self._limits):
            return self._unconstrained_minimum_norm(equal_split)
        # A limit such as 1e12 defeats the solver. A nearer one that goes unused changes nothing.
        parts.limits.value = np.minimum(self._limits, _FAR) + self._rounding
        parts.offset.value = self._known_part[parts.leaves] - equal_split / self._scale
        self._solve(parts.nearest)
        if (parts.matrix @ parts.levels.value > 0.99 * _FAR).any():
            raise Unsolved("it needs levels far beyond the known ones")
        return self._values()

    def _values(self) -> Floats:
        parts = self._parts
        unknown_part = parts.to_values @ np.asarray(parts.levels.value)
        return np.asarray((unknown_part + self._known_part) * self._scale)

    def _unconstrained_minimum_norm(self, equal_split: float) -> Floats:
        known, to_values = self._known_part * self._scale, self._parts.to_values
        leaves = self._parts.leaves
        levels = np.linalg.lstsq(to_values[leaves], equal_split - known[leaves])[0]
        return np.asarray(known + to_values @ levels)

    def _solve(self, problem: cp.Problem) -> float:
        options: dict[str, Any] = {}
        if problem is self._parts.nearest:
            # Refinement is a third of a large problem's time, for the eighth digit.
            options |= {"iterative_refinement_enable": not self._is_large}
            options |= {"solver": cp.CLARABEL, **_CLARABEL}
        else:
            options |= {"solver": cp.HIGHS, "highs_options": {"solver": self._method}}
        # cvxpy raises ValueError for a status that it does not know.
        with suppress(cp.SolverError, ValueError), warnings.catch_warnings(action="ignore"):
            least = problem.solve(warm_start=False, **options)
            if problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
                return float(least)
        raise Unsolved("the solver did not converge")
