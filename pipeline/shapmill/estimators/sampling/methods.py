"""The sampling methods, by name."""

from collections.abc import Sequence
from dataclasses import dataclass

from shapmill.core.arrays import Bools, Floats
from shapmill.core.errors import InputError, suggest
from shapmill.core.masks import MAX_GROUPS
from shapmill.core.plan import Design
from shapmill.estimators.sampling.estimator import Estimate, estimate
from shapmill.estimators.sampling.importance import WeightedPositions
from shapmill.estimators.sampling.kernel import Kernel
from shapmill.estimators.sampling.permutation import LatinSquares, Orderings
from shapmill.estimators.sampling.scheme import Scheme
from shapmill.estimators.sampling.stream import StreamDesign


@dataclass(frozen=True)
class Method:
    """A design and the estimator that belongs to it. Give both the same seed."""

    name: str
    summary: str
    scheme: type[Scheme]
    antithetic: bool

    def least_budget(self, n_groups: int) -> int:
        return self._scheme(n_groups).least_budget

    def design(self, n_groups: int, seed: int) -> Design:
        return StreamDesign(self._scheme(n_groups), seed)

    def estimate(
        self, members: Bools, levels: Floats, seed: int, groups: Sequence[str] | None = None
    ) -> Estimate:
        """From the coalitions that have ended, shaped (m, n), and levels (draws, m, columns).

        Include the failed ones, as NaN. `groups` holds the names that a note may need.
        """
        n_groups = members.shape[1]
        names = groups or [f"group {number + 1}" for number in range(n_groups)]
        return estimate(self._scheme(n_groups), members, levels, seed, names)

    def _scheme(self, n_groups: int) -> Scheme:
        if n_groups > MAX_GROUPS:
            raise InputError(
                f"The {self.name} method takes up to {MAX_GROUPS} groups, not {n_groups:,}. "
                "Merge some groups."
            )
        return self.scheme(n_groups, self.antithetic)


METHODS = {
    method.name: method
    for method in (
        Method("kernel", "kernel-weighted sampling in complementary pairs", Kernel, True),
        Method("kernel-plain", "kernel-weighted sampling", Kernel, False),
        Method("permutation", "random orderings in antithetic pairs", Orderings, True),
        Method("permutation-plain", "random orderings", Orderings, False),
        Method("permutation-stratified", "orderings stratified by position", LatinSquares, False),
        Method(
            "permutation-stratified-antithetic",
            "orderings stratified by position, in antithetic pairs",
            LatinSquares,
            True,
        ),
        Method(
            "permutation-importance",
            "orderings with importance weights on position, in antithetic pairs",
            WeightedPositions,
            True,
        ),
    )
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no sampling method named {name!r}. {suggest(name, METHODS)}")
    return METHODS[name]
