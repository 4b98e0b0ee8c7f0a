"""What verification raises when results cannot be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

from shapmill.core.errors import RunError
from shapmill.simulators.isolation.measures import Isolation


class UnrepeatableError(RunError):
    """The simulator's results do not depend on its parameters and seed alone."""


class DoubtError(Exception):
    """Results must be withdrawn. The text is for the user."""


@dataclass
class NeedsIsolation(DoubtError):
    text: str
    isolation: Isolation
    spares_first_calls: bool = False  # what ran in an unused process stands


@dataclass
class HasChanged(DoubtError):
    """The simulator no longer gives a result that it gave in an earlier run."""

    text: str
    number: int  # of that row


@dataclass
class Unrepeatable(DoubtError):
    text: str
    is_lasting: bool = True  # another try would end the same way


@dataclass
class Randomness(Unrepeatable):
    outputs: Sequence[str] = ()  # none, unless the others do repeat
    are_diagnostics: bool = False  # timings or residuals
