"""How much work a solver is given. It is reckoned from sizes, so that no clock decides a result."""

SOLVER_WORK = 60.0  # about seconds, for all the columns of a table
BRIEF_WORK = 3.0
MOST_MISSING = 4096  # coalitions
MOST_MISSING_UNDER_SHAPE = 1024


class Unsolved(Exception):
    """A programme was not solved, which proves nothing. The message says why, as a clause."""


def check_affordable(
    missing: int, n_groups: int, has_shape: bool, solves: int, work: float
) -> None:
    most = MOST_MISSING_UNDER_SHAPE if has_shape else MOST_MISSING
    if missing > most:
        raise Unsolved(f"more than {most:,} coalitions are missing")
    rows = missing * (n_groups**2 / 8 if has_shape else n_groups / 2)
    if solves * (0.004 + 0.03 * (rows / 1000) ** 1.5) > work:  # fitted by benchmarks/bounds.py
        raise Unsolved("the linear programmes would take too long")
