"""The sampling methods, by name."""

from dataclasses import dataclass, replace

from shapmill.core.errors import InputError
from shapmill.core.plan import Design
from shapmill.estimators.estimate import Estimate, among_draws
from shapmill.estimators.sampling.estimator import estimate
from shapmill.estimators.sampling.importance import WeightedPositions
from shapmill.estimators.sampling.kernel import Kernel
from shapmill.estimators.sampling.permutation import LatinSquares, Orderings
from shapmill.estimators.sampling.scheme import Scheme
from shapmill.estimators.sampling.stream import StreamDesign
from shapmill.games.game import Block
from shapmill.games.weights import Weights
from shapmill.problems.orders import Orders


@dataclass(frozen=True)
class Sampling:
    name: str
    kind: type[Scheme]
    antithetic: bool

    def least_budget(self, orders: Orders) -> int:
        return self.scheme(orders).least_budget

    def design(self, orders: Orders, seed: int) -> Design:
        return StreamDesign(self.scheme(orders), seed)

    def estimate(self, block: Block, values: Weights, seed: int) -> Estimate:
        is_used = block.usable_draws
        found = estimate(
            self.scheme(values.orders), block.game.members, block.levels[is_used], seed
        )
        return replace(found, draw_values=among_draws(found.draw_values, is_used))

    def scheme(self, orders: Orders) -> Scheme:
        if not (orders.is_free or self.kind is Orderings):
            raise InputError(
                f"The {self.name} method needs every order to count, so it takes no nests, "
                "[after] or order. Use the default method, or permutation."
            )
        return self.kind(orders, self.antithetic and orders.is_reversible)


SAMPLING_METHODS = {
    method.name: method
    for method in (
        Sampling("kernel", Kernel, antithetic=True),
        Sampling("kernel-plain", Kernel, antithetic=False),
        Sampling("permutation", Orderings, antithetic=True),
        Sampling("permutation-plain", Orderings, antithetic=False),
        Sampling("permutation-stratified", LatinSquares, antithetic=False),
        Sampling("permutation-stratified-antithetic", LatinSquares, antithetic=True),
        Sampling("permutation-importance", WeightedPositions, antithetic=True),
    )
}
