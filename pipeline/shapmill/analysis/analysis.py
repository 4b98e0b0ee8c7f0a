"""All that a report depends on besides the table. None of it costs a simulation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from shapmill.core.arrays import Bools
from shapmill.core.errors import InputError, listing
from shapmill.core.outputs import Layout
from shapmill.core.table import Table
from shapmill.estimators.bounds.assumptions import Assumed
from shapmill.estimators.bounds.parsing import parse_assume
from shapmill.estimators.methods import method_named
from shapmill.games.derived import with_derived
from shapmill.games.formula import Formula
from shapmill.games.game import Game
from shapmill.problems.comparisons import Comparison, comparisons
from shapmill.problems.grouping import Grouping
from shapmill.problems.hierarchy import Hierarchy
from shapmill.problems.regrouping import Regrouping
from shapmill.problems.rules import Rules
from shapmill.problems.spec import Spec


@dataclass(frozen=True)
class Analysis:
    spec: Spec
    assume: Mapping[str, Any] | None = None
    derive: Mapping[str, str] = field(default_factory=dict)
    rules: Rules = field(default_factory=Rules)
    regroup: Mapping[str, Any] | Sequence[Any] | None = None
    assumes_of_new_groups: bool = False  # rather than of the study's own
    method: str | None = None  # a sampling method's name; the default estimator has none
    seed: int = 0
    estimates: bool = True  # or else there are only exact values and bounds

    def __post_init__(self) -> None:
        """Refuse bad input now, rather than after the simulations."""
        _ = self.comparisons, self.assumed, self.formulas
        for comparison in self.comparisons if self.method else ():
            method_named(str(self.method)).least_budget(comparison.orders)
        if self.method and self.rules.feasible_orders:
            raise InputError(
                "A sampling method draws its orders before it is known which are feasible. "
                "Use --feasible-orders with --method default."
            )

    @cached_property
    def _regrouping(self) -> Regrouping:
        coarser = None if self.regroup is None else Grouping.parse(self.regroup)
        return Regrouping(self.spec.grouping, coarser, self.rules)

    @property
    def grouping(self) -> Grouping:
        """The rows of the report."""
        return self._regrouping.grouping

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return Hierarchy(self.grouping)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return list(map(self._regrouping.applied, comparisons(self.spec)))

    @property
    def is_chain(self) -> bool:
        """Whether each comparison starts where the one before it ended."""
        links = [a.endpoints[1] == b.endpoints[0] for a, b in pairwise(self.comparisons)]
        return bool(links) and all(links)

    @cached_property
    def assumed(self) -> Assumed:
        """Of the groups that change in any comparison. It holds within each."""
        names = self._of_assumptions.grouping.leaves
        playing = {name for each in self.comparisons for name in self.assumed_of(each).names}
        try:
            return parse_assume(self.assume, [name for name in names if name in playing])
        except InputError as error:
            if idle := [repr(name) for name in names if name not in playing]:
                raise InputError(
                    f"{error} No parameter of {listing(idle)} changes, so leave it out of [assume]."
                ) from error
            raise

    def assumed_of(self, comparison: Comparison) -> Comparison:
        """The game whose groups the assumptions name."""
        if not self.assumes_of_new_groups:
            return comparison.finest
        return self._of_assumptions.applied(comparison.finest)

    @cached_property
    def _of_assumptions(self) -> Regrouping:
        """What is assumed of a group that is held still says something of the others."""
        if not self.assumes_of_new_groups or self.regroup is None:
            return Regrouping(self.spec.grouping, None, Rules())
        coarser = Grouping.parse(self.regroup)
        names = {group.name for group in coarser.groups}
        parts = {name: side for name, side in self.rules.hold.items() if name not in names}
        return Regrouping(self.spec.grouping, coarser, Rules(self.rules.after, hold=parts))

    @cached_property
    def formulas(self) -> list[Formula]:
        return [Formula(name, text) for name, text in self.derive.items()]

    def games(self, table: Table) -> list[Game]:
        """Each comparison's, with the derived outputs."""
        games = [Game.of(table, comparison, self.spec) for comparison in self.comparisons]
        is_needed = np.zeros(len(table.status), dtype=np.bool_)
        for game in () if self.rules.feasible_orders else games:
            is_needed[game.rows] = True
        derived = with_derived(table, self.formulas, self.spec, is_needed)
        return [replace(game, table=derived) for game in games]

    def layout(self, simulated: Layout) -> Layout:
        """With the derived outputs. Raises if a formula names an unknown output."""
        for formula in self.formulas:
            simulated = Layout((*simulated.outputs, formula.output(simulated)))
        return simulated

    def check_outputs(self, simulated: Layout) -> None:
        """Raises if an assumption or a formula names an unknown output."""
        self.assumed.for_columns(self.layout(simulated), ())

    def has_assumptions(self, simulated: Layout) -> Bools:
        return self.assumed.covers(self.layout(simulated))


@dataclass(frozen=True)
class Scope:
    """Which parts of a report are worked out. What is worked out does not depend on the rest."""

    outputs: frozenset[str] | None = None
    is_brief: bool = False  # for a live run: no minimum norm, and little work for the solver
    store: str | None = None  # where the table is kept; its fits are then remembered too
    has_options: bool = False  # so that the store alone would give another report

    def among(self, layout: Layout) -> "Scope":
        """With outputs in the place of their cells; or all, so that a wrong name gets a hint."""
        owners = [
            {each for each in layout.columns if name == each or name.startswith(f"{each}[")}
            for name in self.outputs or ()
        ]
        return replace(self, outputs=frozenset().union(*owners) if owners and all(owners) else None)

    def shows(self, layout: Layout) -> Bools:
        """By column."""
        shown = [self.outputs is None or o.name in self.outputs for o in layout.outputs]
        return np.repeat(np.array(shown, dtype=np.bool_), [o.size for o in layout.outputs])
