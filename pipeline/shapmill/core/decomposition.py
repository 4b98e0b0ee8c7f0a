"""The answer, as plain data that every report is made from."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from shapmill.core.arrays import Floats, Ints
from shapmill.core.outputs import Output
from shapmill.core.tasks import Failure

Standing = Literal["exact", "partial", "infeasible"]

STORE = "STORE"
MOST_SUGGESTED = 10_000  # cells or labels, among which a mistyped one is looked for


@dataclass(frozen=True)
class Group:
    """A row of the table. A nested group follows its parent, and siblings add up to it."""

    name: str
    parent: str | None = None


@dataclass(frozen=True)
class Convergence:
    """The estimate as it stood after each number of simulations."""

    simulations: Ints
    value: Floats  # (steps, groups, *shape)
    half_width: Floats


@dataclass(frozen=True)
class Attribution:
    """One output's decomposition. Arrays end in the output's shape, and NaN means none.

    `exact` means that every coalition is known; under replicates it still has an interval.
    """

    output: Output
    status: Standing
    baseline: Floats
    counterfactual: Floats
    total: Floats
    value: Floats  # (groups, *shape)
    share: Floats
    interval: Floats | None = None  # (groups, 2, *shape); 95%
    share_interval: Floats | None = None
    bounds: Floats | None = None  # (groups, 2, *shape); an open side is infinite
    min_norm: Floats | None = None
    # Other figures for each group, (groups, *shape): ceteris_paribus, leave_one_out,
    # ordering_min and ordering_max; or the Sobol' indices first_order and total_order.
    measures: Mapping[str, Floats] = field(default_factory=dict)
    measure_intervals: Mapping[str, Floats] = field(default_factory=dict)
    interactions: Floats | None = None  # (top groups, top groups, *shape); NaN on the diagonal
    interaction_intervals: Floats | None = None  # (top groups, top groups, 2, *shape)
    is_too_large_for_detail: bool = False  # which is why it has no measures or interactions
    convergence: Convergence | None = None
    notes: tuple[str, ...] = ()  # whole sentences: diagnostics, conflicts, what is settled


@dataclass(frozen=True)
class FailedSimulation:
    coalition: str
    draw: int
    failure: Failure


@dataclass(frozen=True)
class Decomposition:
    """With `kind` "variance" the total is an output's variance, and there are no endpoints."""

    groups: tuple[Group, ...]
    attributions: tuple[Attribution, ...]
    simulations: int
    failed: int
    kind: Literal["change", "variance", "prediction"] = "change"
    failures: tuple[FailedSimulation, ...] = ()  # the first few, when there are many
    assumptions: tuple[str, ...] = ()  # one line each
    provenance: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    warned: int = 0  # of the simulations that returned
    orders: str = ""  # a sentence on which orders the values average over
    has_rules: bool = False  # which restrict those orders beyond keeping nests together
    chained: tuple[Attribution, ...] = ()  # the sums over consecutive comparisons
    lead: str = ""  # where failures follow a pattern: how to get a report that avoids them
    store: str | None = None  # its path, which only the terminal shows in the place of STORE
    # Gives the attributions with their other measures, interactions and convergence.
    add_detail: Callable[[], Iterable[Attribution]] | None = field(default=None, compare=False)

    @property
    def is_exact(self) -> bool:
        return all(each.status == "exact" for each in self.attributions)

    @property
    def is_worth_retrying(self) -> bool:
        """Not failures that will come again, nor those that the values do not need."""
        return bool(self.failed) and not self.is_exact and not (self.lead and self.failed > 1)

    def in_detail(self) -> "Decomposition":
        if self.add_detail is None:
            return self
        found = {each.output.name: each for each in self.add_detail()}
        attributions = tuple(found[each.output.name] for each in self.attributions)
        return replace(self, attributions=attributions, add_detail=None)


def leaf_rows(groups: Sequence[Group]) -> list[int]:
    """Positions of the groups that hold no other."""
    parents = {group.parent for group in groups}
    return [row for row, group in enumerate(groups) if group.name not in parents]


def with_store(lead: str, store: str | None) -> str:
    """Ready to paste."""
    path = shlex.quote(f"./{store}" if store and store.startswith("-") else store or STORE)
    return lead.replace(f"\n  shapmill report {STORE} ", f"\n  shapmill report {path} ")
