"""The estimators that `--method` can name in the place of the default one."""

from typing import Protocol

from shapmill.core.errors import InputError, suggest
from shapmill.core.plan import Design
from shapmill.estimators.estimate import Estimate
from shapmill.estimators.sampling.methods import SAMPLING_METHODS
from shapmill.games.game import Block
from shapmill.games.weights import Weights
from shapmill.problems.orders import Orders


class Method(Protocol):
    """A design and the estimator of values that belongs to it. Both get the same seed."""

    def least_budget(self, orders: Orders) -> int:
        """Raises an InputError for orders that it cannot take."""

    def design(self, orders: Orders, seed: int) -> Design: ...

    def estimate(self, block: Block, values: Weights, seed: int) -> Estimate: ...


DEFAULT = "default"  # the Gaussian process
METHODS: dict[str, Method] = {**SAMPLING_METHODS}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method named {name!r}. {suggest(name, [*METHODS, DEFAULT])}")
    return METHODS[name]
