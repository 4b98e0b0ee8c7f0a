"""All that a report depends on besides the table. None of it costs a simulation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from shapmill.core.arrays import Bools
from shapmill.core.errors import InputError, listing
from shapmill.core.outputs import Layout, Output
from shapmill.estimators.bounds.assumptions import Assumed, Assumptions
from shapmill.estimators.bounds.parsing import parse_assume
from shapmill.estimators.sampling.methods import method_named
from shapmill.games.formula import Formula
from shapmill.games.measures import are_too_many
from shapmill.problems.comparisons import Comparison, comparisons
from shapmill.problems.grouping import Grouping
from shapmill.problems.spec import Spec


@dataclass(frozen=True)
class Analysis:
    spec: Spec
    assume: Mapping[str, Any] | None = None
    derive: Mapping[str, str] = field(default_factory=dict)
    regroup: Mapping[str, Any] | Sequence[Any] | None = None
    method: str | None = None  # a sampling method's name; the default estimator has none
    seed: int = 0

    def __post_init__(self) -> None:
        """Refuse bad input now, rather than after the simulations."""
        if self.method:
            method_named(self.method)
        if self.assume and (self.grouping.is_nested or len(self.spec.compare) > 1):
            raise InputError(
                "Assumptions describe one pair of parameter sets in flat groups, so they cannot be "
                "used with nested groups or several comparisons. Remove [assume]."
            )
        _ = self.assumed, self.formulas

    @cached_property
    def grouping(self) -> Grouping:
        return self.spec.grouping if self.regroup is None else Grouping.parse(self.regroup)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        found = comparisons(self.spec)
        if self.regroup is None:
            return found
        return [each.regrouped(self.grouping, self.spec.grouping) for each in found]

    @cached_property
    def assumed(self) -> Assumed:
        playing = self.comparisons[0].names
        try:
            return parse_assume(self.assume, playing)
        except InputError as error:
            if idle := [repr(name) for name in self.grouping.leaves if name not in playing]:
                raise InputError(
                    f"{error} No parameter of {listing(idle)} changes, so leave it out of [assume]."
                ) from error
            raise

    @cached_property
    def formulas(self) -> list[Formula]:
        return [Formula(name, text) for name, text in self.derive.items()]

    def is_too_large_for_detail(self, output: Output) -> bool:
        return are_too_many(len(self.grouping.leaves), output.size * len(self.comparisons))

    def assumptions(self, simulated: Layout, columns: Iterable[int] = ()) -> list[Assumptions]:
        """Those of some simulated columns. Raises if any, or a formula, name an unknown output."""
        return self.assumed.for_columns(self._with_derived(simulated), columns)

    def has_assumptions(self, simulated: Layout) -> Bools:
        return self.assumed.covers(self._with_derived(simulated))[: simulated.width]

    def _with_derived(self, layout: Layout) -> Layout:
        for formula in self.formulas:
            layout = Layout((*layout.outputs, formula.output(layout)))
        return layout
