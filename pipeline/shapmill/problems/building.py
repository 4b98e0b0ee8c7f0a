"""Building a Spec from what a user wrote, and refusing what makes no sense."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from shapmill.core.errors import InputError, listing, suggest
from shapmill.core.mixer import Parameters
from shapmill.problems.ambiguity import check_changes
from shapmill.problems.grouping import Grouping
from shapmill.problems.parameters import (
    Path,
    changed_keys,
    dotted,
    overlay,
    path_to_set,
    tables_above,
)
from shapmill.problems.spec import BASELINE, MOST_REPLICATES, Spec, scenario_title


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
    baseline, named = dict(baseline), dict[str, Path]()
    for name, changes in sets.items():
        title = scenario_title(name)
        check_changes(baseline, changes, title)
        if not any(changed_keys(baseline, overlay(baseline, changes, title))):
            raise InputError(f"{title} equals the baseline, so there is nothing to decompose.")
        named |= {key: path_to_set(key, baseline, title) for key in changes}
    listed = set(named.values())
    changed = [key for key, path in named.items() if listed.isdisjoint(tables_above(path))]
    spec = Spec(
        baseline=baseline,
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
    if spec.replicates > MOST_REPLICATES:
        raise InputError(
            f"replicates is {spec.replicates:,}, and the limit is {MOST_REPLICATES:,}. "
            "Start with a few: raising it later adds to the store."
        )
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
    estimates = spec.parameter_sets()
    for name, draws in spec.parameter_draws.items():
        for draw in draws:
            check_changes(estimates[name], draw, f"A draw of {name}", is_draw=True)


def _check_partition(spec: Spec) -> None:
    owners: dict[Path, str] = {}
    for group, paths in spec.paths.items():
        for path in paths:
            if owners.setdefault(path, group) != group:
                raise _overlap(path, owners[path], group)
    for path, group in owners.items():
        for table in tables_above(path):
            if owners.get(table, group) != group:
                raise _overlap(path, owners[table], group)
    for draw in range(0, -1 - spec.n_parameter_draws, -1):
        baseline, *others = spec.parameter_sets(draw).values()
        changed = dict.fromkeys(path for other in others for path in changed_keys(baseline, other))
        if loose := [p for p in changed if owners.keys().isdisjoint([p, *tables_above(p)])]:
            raise InputError(
                f"{listing(repr(dotted(path)) for path in loose)} changes from the baseline but is "
                "in no group. Add it to a group, or give it one of its own."
            )


def _overlap(path: Path, first: str, second: str) -> InputError:
    return InputError(
        f"Parameter {dotted(path)!r} is in two groups, {first!r} and {second!r}. Keep it in one."
    )
