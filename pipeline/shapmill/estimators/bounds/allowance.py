"""How much work a solver is given. It is reckoned from sizes, so that no clock decides a result.

The unit is about a second, as `benchmarks/bounds.py solvers` shows.
"""

SOLVER_WORK = 60.0  # for all the columns of a table
BRIEF_WORK = 3.0
MOST_MISSING = 4096  # coalitions
MOST_MISSING_UNDER_SHAPE = 1024

_OVERHEAD = 0.004  # of each programme
_LINEAR, _LINEAR_UNDER_SHAPE, _QUADRATIC = 0.001, 0.015, 0.03  # for a thousand inequalities
_MINIMUM_NORM_SHARE = 1 / 3


class Unsolved(Exception):
    """A programme was not solved, which proves nothing. The message says why, as a clause."""


def reckoned_work(missing: int, n_groups: int, has_shape: bool, linear: int) -> float:
    """For so many linear programmes; or with none, for the minimum norm solution."""
    most = MOST_MISSING_UNDER_SHAPE if has_shape else MOST_MISSING
    if missing > most:
        raise Unsolved(f"more than {most:,} coalitions are missing")
    size = float((missing * (n_groups**2 / 8 if has_shape else n_groups / 2) / 1000) ** 1.5)
    if linear:
        return linear * (_OVERHEAD + size * (_LINEAR_UNDER_SHAPE if has_shape else _LINEAR))
    return (_OVERHEAD + size * _QUADRATIC) / _MINIMUM_NORM_SHARE
