"""Reading the stores in which a table that brought a new key replaced the baseline's."""

from itertools import repeat
from typing import Any

from shapmill.core.mixer import Parameters
from shapmill.problems.parameters import REMOVAL, changed_keys, find_path, overlay, value_at

_WHERE = "The store"


def as_merged(fields: dict[str, Any]) -> dict[str, Any]:
    """The scenarios and draws of such a Spec, spelt so that merging gives the same sets."""
    baseline, scenarios, draws = fields["baseline"], fields["scenarios"], fields["parameter_draws"]
    every = [*scenarios.values(), *(draw for each in draws.values() for draw in each)]
    if not any(isinstance(value, dict) for changes in every for value in changes.values()):
        return {}
    respelt = {name: _respelt(baseline, changes) for name, changes in scenarios.items()}
    count, first = max(map(len, draws.values()), default=0), fields["baseline_name"]
    bases = [_applied(baseline, draw) for draw in draws.get(first, repeat({}, count))]
    redrawn = {first: [_difference(baseline, base) for base in bases]}
    for name, changes in scenarios.items():
        # Whether a scenario replaced a table could depend on the keys that a draw had given it.
        redrawn[name] = [
            _difference(overlay(base, respelt[name], _WHERE), _applied(base, changes, draw))
            for base, draw in zip(bases, draws.get(name, repeat({})), strict=False)
        ]
    kept = {name: each for name, each in redrawn.items() if name in draws or any(each)}
    return {"scenarios": respelt, "parameter_draws": kept}


def _applied(parameters: Parameters, *layers: Parameters) -> Parameters:
    for changes in layers:
        parameters = overlay(parameters, _respelt(parameters, changes), _WHERE)
    return parameters


def _respelt(baseline: Parameters, changes: Parameters) -> Parameters:
    return {
        name: _with_removals(value_at(baseline, find_path(name, baseline, _WHERE)), value)
        for name, value in changes.items()
    }


def _difference(old: Parameters, new: Parameters) -> Parameters:
    names = dict.fromkeys(path[0] for path in changed_keys(old, new))
    return {name: _with_removals(old[name], new[name], is_whole=True) for name in names}


def _with_removals(old: Any, new: Any, is_whole: bool = False) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    is_whole = is_whole or not new.keys() <= old.keys()
    listed = {key: _with_removals(old.get(key), value, is_whole) for key, value in new.items()}
    return listed | {key: REMOVAL for key in old if is_whole and key not in new}
