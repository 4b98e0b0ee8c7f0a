"""A study's changes as they will be applied, for its author to check."""

import reprlib
from collections.abc import Iterator
from typing import Any

from shapmill.core.mixer import Parameters
from shapmill.problems.parameters import ABSENT, Path, changed_keys, dotted, value_at
from shapmill.problems.spec import Spec

_MOST_LINES, _FEWEST_OF_A_SCENARIO = 40, 5


def changes_as_applied(spec: Spec) -> Iterator[str]:
    """An indented line for each value that differs from the baseline's, group by group."""
    baseline, *scenarios = spec.parameter_sets().values()
    most = max(_MOST_LINES // len(scenarios), _FEWEST_OF_A_SCENARIO)
    indent = "  " if len(scenarios) == 1 else "    "
    for name, parameters in zip(spec.scenarios, scenarios, strict=True):
        if len(scenarios) > 1:
            yield f"  In {name}:"
        changes = {
            key: group
            for group, paths in spec.paths.items()
            for path in paths
            for key in changed_keys(value_at(baseline, path), value_at(parameters, path), path)
        }
        for key, group in list(changes.items())[:most]:
            owner = "" if group in (dotted(key), key[0]) else f"{group}: "
            yield f"{indent}{owner}{dotted(key)} {_change(baseline, parameters, key)}"
        if len(changes) > most:
            yield f"{indent}and {len(changes) - most:,} more"


def _change(baseline: Parameters, parameters: Parameters, path: Path) -> str:
    old, new = value_at(baseline, path), value_at(parameters, path)
    if new is ABSENT:
        return "removed"
    if old is ABSENT:
        return f"added as {_shown(new)}"
    if _shown(old) == _shown(new):
        return f"{_shown(old)} changes in a part that is not shown"
    return f"{_shown(old)} -> {_shown(new)}"


def _shown(value: Any) -> str:
    return " ".join(reprlib.repr(value.tolist() if hasattr(value, "tolist") else value).split())
