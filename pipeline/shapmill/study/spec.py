"""A study without its simulator: what is compared with what, and in which groups."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

from shapmill.core.encoding import decode, encode
from shapmill.core.errors import InputError, listing, suggest
from shapmill.core.mixer import Parameters
from shapmill.study.grouping import Grouping
from shapmill.study.parameters import (
    Path,
    changed_paths,
    describe_changes,
    dotted,
    find_path,
    overlay,
)

BASELINE, COUNTERFACTUAL = "baseline", "counterfactual"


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

    @classmethod
    def of_names(cls, groups: Sequence[str], replicates: int = 1) -> "Spec":
        return cls({}, {COUNTERFACTUAL: {}}, Grouping.parse(groups), replicates=replicates)

    @property
    def n_bits(self) -> int:
        return len(self.grouping.leaves) * len(self.scenarios)

    @property
    def n_parameter_draws(self) -> int:
        return max(map(len, self.parameter_draws.values()), default=0)

    @property
    def draws(self) -> list[int]:
        return [*range(self.replicates), *range(-1, -1 - self.n_parameter_draws, -1)]

    @cached_property
    def paths(self) -> dict[str, list[Path]]:
        """The parameters of each innermost group."""
        return {
            group: [find_path(name, self.baseline, f"Group {group!r}") for name in members]
            if self.baseline
            else []
            for group, members in self.grouping.leaves.items()
        }

    def parameter_sets(self, draw: int = 0) -> dict[str, Parameters]:
        """Every set in full, the baseline first."""

        def drawn(name: str, parameters: Parameters) -> Parameters:
            if draw >= 0 or name not in self.parameter_draws:
                return parameters
            return overlay(parameters, self.parameter_draws[name][-1 - draw], f"A draw of {name}")

        baseline = drawn(self.baseline_name, self.baseline)
        return {self.baseline_name: baseline} | {
            name: drawn(name, overlay(baseline, changes, _title(name)))
            for name, changes in self.scenarios.items()
        }

    def to_record(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return dict(encode(fields | {"grouping": self.grouping.tree}))

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Spec":
        fields = decode(record)
        return cls(**fields | {"grouping": Grouping(fields["grouping"])})

    def changes_since(self, stored: "Spec") -> Iterator[str]:
        """What would give a stored mask another meaning. Names, nests and added draws do not."""
        if not (self.baseline and stored.baseline):
            if list(self.grouping.leaves) != list(stored.grouping.leaves):
                yield _describe_regrouping(stored, self)
            return
        if [set(p) for p in self.paths.values()] != [set(p) for p in stored.paths.values()]:
            yield _describe_regrouping(stored, self)
        if len(self.scenarios) != len(stored.scenarios):
            were, are = listing(stored.scenarios), listing(self.scenarios)
            yield f"the scenarios were {were} and are now {are}"
            return
        for draw in range(0, -1 - min(self.n_parameter_draws, stored.n_parameter_draws), -1):
            old, new = stored.parameter_sets(draw), self.parameter_sets(draw)
            told: set[str] = set()
            for name, before, after in zip(new, old.values(), new.values(), strict=True):
                # A scenario inherits the baseline's changes, which need saying only once.
                for change in describe_changes(before, after, ""):
                    if change not in told:
                        yield f"draw {-draw} of {name}{change}" if draw else name + change
                    told.add(change)
            if told:
                return
        if self.n_parameter_draws < stored.n_parameter_draws:
            yield f"there were {stored.n_parameter_draws} parameter draws, and are now fewer"


def _describe_regrouping(old: Spec, new: Spec) -> str:
    def described(spec: Spec) -> list[str]:
        leaves = spec.grouping.leaves.items()
        return [f"{k} = [{', '.join(v)}]" if v != [k] else k for k, v in leaves]

    before, after = described(old), described(new)
    if set(before) != set(after):
        before, after = [g for g in before if g not in after], [g for g in after if g not in before]
    return f"the groups had {listing(before) or 'fewer'} and now have {listing(after) or 'fewer'}"


def _title(scenario: str) -> str:
    return "The counterfactual" if scenario == COUNTERFACTUAL else f"Scenario {scenario!r}"


def build_spec(
    baseline: Mapping[str, Any],
    scenarios: Mapping[str, Mapping[str, Any]],
    groups: Mapping[str, Any] | Sequence[Any] | None,
    compare: str | Sequence[Sequence[str]] = BASELINE,
    replicates: int = 1,
    parameter_draws: Mapping[str, list[Parameters]] | None = None,
) -> Spec:
    """A checked Spec. A first scenario that changes nothing gives the baseline its name."""
    if not baseline:
        raise InputError("The baseline is empty. It must hold every parameter's value.")
    sets = {name: dict(changes) for name, changes in scenarios.items()}
    first = next(iter(sets))
    baseline_name = first if len(sets) > 1 and not sets[first] else BASELINE
    if sets.pop(baseline_name, None):
        raise InputError(f"A scenario that changes something cannot be named {BASELINE!r}.")
    for name, changes in sets.items():
        if not any(changed_paths(dict(baseline), overlay(dict(baseline), changes, _title(name)))):
            raise InputError(
                f"{_title(name)} equals the baseline, so there is nothing to decompose."
            )
    changed = list(dict.fromkeys(name for changes in sets.values() for name in changes))
    spec = Spec(
        baseline=dict(baseline),
        scenarios=sets,
        grouping=Grouping.parse(changed if groups is None else groups),
        compare=_pairs(compare, [baseline_name, *sets]),
        baseline_name=baseline_name,
        replicates=replicates,
        parameter_draws=dict(parameter_draws or {}),
    )
    _check_draws(spec)
    _check_partition(spec)
    return spec


def _pairs(compare: str | Sequence[Sequence[str]], names: list[str]) -> list[list[str]]:
    if compare == BASELINE:
        return [[names[0], name] for name in names[1:]]
    if compare == "consecutive":
        return [list(pair) for pair in pairwise(names)]
    listed = compare if isinstance(compare, list | tuple) else ()
    if not listed or not all(
        isinstance(p, list | tuple) and len(p) == 2 and p[0] != p[1] for p in listed
    ):
        raise InputError(
            f'compare must be "baseline", "consecutive" or pairs such as '
            f'[["{names[0]}", "{names[1]}"]], not {compare!r}.'
        )
    for name in (name for pair in compare for name in pair):
        if name not in names:
            raise InputError(
                f"compare names {name!r}, which is no scenario. " + suggest(str(name), names)
            )
    return [list(pair) for pair in dict.fromkeys(map(tuple, compare))]


def _check_draws(spec: Spec) -> None:
    names = [spec.baseline_name, *spec.scenarios]
    for name, draws in spec.parameter_draws.items():
        if name not in names:
            raise InputError(
                f"There are draws of {name!r}, which is no parameter set. " + suggest(name, names)
            )
        if len(draws) < max(2, spec.n_parameter_draws):
            raise InputError(
                f"There are {len(draws)} draws of {name}, and {max(2, spec.n_parameter_draws)} "
                "are needed: the sets are paired draw by draw, so give each the same number."
            )


def _check_partition(spec: Spec) -> None:
    owners: dict[Path, str] = {}
    for group, paths in spec.paths.items():
        for path in paths:
            if owners.setdefault(path, group) != group:
                raise _overlap(path, owners[path], group)
    for path, group in owners.items():
        for table in _tables_above(path):
            if owners.get(table, group) != group:
                raise _overlap(path, owners[table], group)
    for draw in range(0, -1 - spec.n_parameter_draws, -1):
        baseline, *others = spec.parameter_sets(draw).values()
        changed = dict.fromkeys(path for other in others for path in changed_paths(baseline, other))
        if loose := [p for p in changed if owners.keys().isdisjoint([p, *_tables_above(p)])]:
            raise InputError(
                f"{listing(repr(dotted(path)) for path in loose)} changes from the baseline but is "
                "in no group. Add it to a group, or give it one of its own."
            )


def _tables_above(path: Path) -> list[Path]:
    return [path[:depth] for depth in range(1, len(path))]


def _overlap(path: Path, first: str, second: str) -> InputError:
    return InputError(
        f"Parameter {dotted(path)!r} is in two groups, {first!r} and {second!r}. Keep it in one."
    )
