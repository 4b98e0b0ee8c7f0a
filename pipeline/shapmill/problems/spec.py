"""A study without its simulator: what is compared with what, and in which groups."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from shapmill.core.encoding import decode, encode
from shapmill.core.errors import listing
from shapmill.core.masks import MAX_DENSE_GROUPS
from shapmill.core.mixer import Parameters
from shapmill.problems.grouping import Grouping
from shapmill.problems.outline import Outline, differences, outline_of
from shapmill.problems.parameters import (
    Path,
    changed_keys,
    describe_changes,
    find_path,
    overlay,
    tables_above,
)
from shapmill.problems.replaced_tables import as_merged

BASELINE, COUNTERFACTUAL = "baseline", "counterfactual"
MOST_REPLICATES = 2**MAX_DENSE_GROUPS // 2  # the exact limit, spent on one group
_MERGES = "merges_tables"  # a record without this key is from when a table could replace another


@dataclass(frozen=True)
class Spec:
    """Replicates are draws 0, 1, 2 and so on; draws of the parameters are -1, -2 and so on."""

    baseline: Parameters  # empty for an imported table that came without parameters
    scenarios: dict[str, Parameters]  # what differs from the baseline in each other set
    grouping: Grouping
    compare: list[list[str]] = field(default_factory=lambda: [[BASELINE, COUNTERFACTUAL]])
    baseline_name: str = BASELINE
    replicates: int = 1
    parameter_draws: dict[str, list[Parameters]] = field(default_factory=dict)  # by set
    imported: Outline = field(default_factory=dict)  # without a baseline: what an export told of it

    @classmethod
    def of_names(cls, groups: Sequence[str] | Mapping[str, Any], replicates: int = 1) -> "Spec":
        return cls({}, {COUNTERFACTUAL: {}}, Grouping.parse(groups), replicates=replicates)

    @property
    def n_bits(self) -> int:
        return len(self.grouping.leaves) * len(self.scenarios)

    @property
    def n_parameter_draws(self) -> int:
        return max(map(len, self.parameter_draws.values()), default=0)

    @property
    def n_draws(self) -> int:
        return self.replicates + self.n_parameter_draws

    @property
    def draws(self) -> list[int]:
        return [*range(self.replicates), *range(-1, -1 - self.n_parameter_draws, -1)]

    @cached_property
    def paths(self) -> dict[str, list[Path]]:
        """The parameters of each innermost group."""
        if not self.baseline:
            return {group: [] for group in self.grouping.leaves}
        sets = self.parameter_sets().values()
        changed = [path for other in sets for path in changed_keys(self.baseline, other)]
        return {
            group: [find_path(name, self.baseline, f"Group {group!r}", changed) for name in members]
            for group, members in self.grouping.leaves.items()
        }

    def outline(self) -> Outline:
        """Empty if nothing is known of the parameters."""
        if not self.baseline:
            return self.imported
        versions = map(self.parameter_sets, range(0, -1 - self.n_parameter_draws, -1))
        return outline_of(versions, self.paths)

    def parameter_sets(self, draw: int = 0) -> dict[str, Parameters]:
        """Every set in full, the baseline first."""

        def drawn(name: str, parameters: Parameters) -> Parameters:
            if draw >= 0 or name not in self.parameter_draws:
                return parameters
            return overlay(parameters, self.parameter_draws[name][-1 - draw], f"A draw of {name}")

        baseline = drawn(self.baseline_name, self.baseline)
        return {self.baseline_name: baseline} | {
            name: drawn(name, overlay(baseline, changes, scenario_title(name)))
            for name, changes in self.scenarios.items()
        }

    def to_record(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return dict(encode(fields | {"grouping": self.grouping.tree, _MERGES: True}))

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Spec":
        fields = decode(record)
        if not fields.pop(_MERGES, False):
            fields |= as_merged(fields)
        return cls(**fields | {"grouping": Grouping(fields["grouping"])})

    def changes_since(self, stored: "Spec") -> Iterator[str]:
        """What would leave a stored row without its meaning.

        Names, nests and added draws do not. Nor do added scenarios, though they move its bits.
        """
        were, are = listing(stored.scenarios), listing(self.scenarios)
        other_scenarios = f"the scenarios were {were} and are now {are}"
        if not (self.baseline and stored.baseline):
            if list(self.grouping.leaves) != list(stored.grouping.leaves):
                yield _describe_regrouping(stored, self)
            if len(self.scenarios) != len(stored.scenarios):
                yield other_scenarios
            for what, was, now in differences(stored.outline(), self.outline()):
                yield f"{what} was {was} and is now {now}"
            return
        if not self.groups_kept(stored):
            yield _describe_regrouping(stored, self)
        if not (kept := self.scenarios_kept(stored)):
            yield f"{other_scenarios}, so a stored one has gone or changed"
            return
        for draw in range(0, -1 - min(self.n_parameter_draws, stored.n_parameter_draws), -1):
            old, new = stored.parameter_sets(draw), self.parameter_sets(draw)
            told: set[str] = set()
            for name, before in zip([self.baseline_name, *kept], old.values(), strict=True):
                # A scenario inherits the baseline's changes, which need saying only once.
                for change in describe_changes(before, new[name], ""):
                    if change not in told:
                        yield f"draw {-draw} of {name}{change}" if draw else name + change
                    told.add(change)
            if told:
                return
        if self.n_parameter_draws < stored.n_parameter_draws:
            yield f"there were {stored.n_parameter_draws} parameter draws, and are now fewer"

    def scenarios_kept(self, stored: "Spec") -> list[str]:
        """What each stored scenario is called now, or nothing if one has gone.

        They go by their order. Once there are more, they go by name, or else by their values.
        """
        if len(self.scenarios) <= len(stored.scenarios):
            return list(self.scenarios) * (len(self.scenarios) == len(stored.scenarios))
        old, new = stored.parameter_sets(), self.parameter_sets()
        kept: list[str] = []
        for name in stored.scenarios:
            free = (each for each in self.scenarios if each not in (*stored.scenarios, *kept))
            alike = [each for each in free if not any(changed_keys(old[name], new[each]))]
            kept += [name] if name in self.scenarios else alike[:1]
        return kept * (len(kept) == len(stored.scenarios))

    def groups_kept(self, stored: "Spec") -> list[int]:
        """The place that each stored group has now, or nothing if the groups have changed.

        An added scenario may bring groups and members, but may not split or join the stored ones.
        """
        old, new = (list(map(set, spec.paths.values())) for spec in (stored, self))
        if len(self.scenarios) <= len(stored.scenarios):
            return list(range(len(old))) * (old == new)
        kept = [
            place
            for paths in old
            for place, home in enumerate(new)
            if all(not home.isdisjoint([path, *tables_above(path)]) for path in paths)
        ]
        return kept * (len(kept) == len(set(kept)) == len(old))


def _describe_regrouping(old: Spec, new: Spec) -> str:
    def described(spec: Spec) -> list[str]:
        leaves = spec.grouping.leaves.items()
        return [f"{k} = [{', '.join(v)}]" if v != [k] else k for k, v in leaves]

    before, after = described(old), described(new)
    if set(before) != set(after):
        before, after = [g for g in before if g not in after], [g for g in after if g not in before]
    return f"the groups had {listing(before) or 'fewer'} and now have {listing(after) or 'fewer'}"


def scenario_title(scenario: str) -> str:
    return "The counterfactual" if scenario == COUNTERFACTUAL else f"Scenario {scenario!r}"
