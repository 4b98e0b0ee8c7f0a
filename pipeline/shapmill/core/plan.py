"""What to run next, kept apart from how it runs."""

from collections.abc import Sequence
from typing import Protocol

from shapmill.core.arrays import Floats
from shapmill.core.outputs import Layout
from shapmill.core.table import Table
from shapmill.core.tasks import Rows, Tasks


class Record(Protocol):
    """A run's results so far, so that a plan need not keep what it is told."""

    layout: Layout  # of the rows that a plan is told; empty until one has returned

    def table(self) -> Table:
        """With at least every row that has been told."""


class Plan(Protocol):
    """Chooses tasks. It never calls the simulator, and never asks for a task twice.

    Results may be told in any order, and include those of earlier runs that it never asked for.
    Whatever was asked and is not yet told is in flight.
    """

    learns_from_values: bool  # if not, it need not be told a wide store's values

    def tell(self, rows: Rows) -> None: ...

    def ask(self, count: int) -> Tasks:
        """Up to `count` new tasks. None, while none is in flight, ends the run."""

    @property
    def remaining(self) -> int:
        """The most tasks that it may still ask for."""


class Design(Protocol):
    """Chooses the coalitions of one game, under the same rules as a Plan.

    Both endpoints come first. Replicates and the budget are its caller's business.
    """

    def tell(self, masks: Sequence[int], values: Floats) -> None:
        """Record levels, one row a coalition. NaN is undefined; a failure is NaN throughout."""

    def ask(self, count: int) -> list[int]: ...
