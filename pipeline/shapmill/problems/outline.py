"""A study's parameter values in brief: enough to tell another study from it, not to rebuild it."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from shapmill.core.encoding import encode
from shapmill.core.mixer import Parameters
from shapmill.problems.parameters import Path, changed_keys, dotted, tables_above

Outline = dict[str, str]  # such as {"baseline tariff": "1.21", "group Trade": '["tariff"]'}

# The folders of an absolute path, which are nobody else's business.
FOLDERS = re.compile(r"(?<![\w.~/\\)\]])(?:[A-Za-z]:|\\)?[/\\](?=[\w.])(?:[^\s/\\\"']*[/\\])*")
_DRAW = "parameter draw "
_LONGEST = 80


def outline_of(versions: Iterable[dict[str, Parameters]], groups: dict[str, list[Path]]) -> Outline:
    """`versions` are the parameter sets at their point estimates, and then in each draw."""
    remaining = iter(versions)
    estimates = next(remaining)
    (_, baseline), *scenarios = estimates.items()
    facts = {f"baseline {name}": value for name, value in baseline.items()}
    for scenario, parameters in scenarios:
        title = scenario if len(scenarios) > 1 else "counterfactual"
        facts |= {f"{title} {k}": v for k, v in _changed(baseline, parameters).items()}
    facts |= _members(estimates, groups)
    for number, drawn in enumerate(remaining, start=1):
        moved = list(map(_changed, estimates.values(), drawn.values()))
        facts[f"{_DRAW}{number}"] = _digest(_text([moved, _members(drawn, groups)]))
    return {what: brief(value) for what, value in facts.items()}


def differences(one: Outline, other: Outline) -> Iterator[tuple[str, str, str]]:
    """What differs, and its two values. One study may have more draws than the other."""
    for what in one | other if one and other else ():
        is_in_both = what in one and what in other
        if one.get(what) != other.get(what) and (is_in_both or not what.startswith(_DRAW)):
            yield what, one.get(what, "not set"), other.get(what, "not set")


def brief(value: Any, longest: int = _LONGEST) -> str:
    """The same text for the same value: its JSON or, if that is long or has a path, a digest."""
    text = _text(value)
    is_shown = len(text) <= longest and not FOLDERS.search(text)
    return text if is_shown else f"<digest {_digest(text)}>"


def _changed(old: Parameters, new: Parameters) -> Parameters:
    return {path[0]: new[path[0]] for path in changed_keys(old, new)}


def _members(sets: dict[str, Parameters], groups: Mapping[str, list[Path]]) -> dict[str, list[str]]:
    """What each group changes. A member that stays as it is has no bearing on any result."""
    baseline, *scenarios = sets.values()
    owners = {path: group for group, paths in groups.items() for path in paths}
    members = defaultdict(list)
    for path in {path for other in scenarios for path in changed_keys(baseline, other)}:
        owner = next(owners[each] for each in (path, *tables_above(path)) if each in owners)
        members[owner].append(dotted(path))
    return {f"group {group}": sorted(members[group]) for group in groups if group in members}


def _text(value: Any) -> str:
    return json.dumps(_canonical(encode(value)), sort_keys=True, ensure_ascii=False)


def _canonical(data: Any) -> Any:
    """Encoded data without the distinctions that `same` ignores, such as that of 1 from 1.0."""
    if isinstance(data, list):
        return list(map(_canonical, data))
    if not isinstance(data, dict):
        return int(data) if isinstance(data, float) and data.is_integer() else data
    match data.get("$type"):
        case "tuple" | "array":
            return _canonical(data["value"])
        case "dict":
            return {"$dict": sorted(_canonical(data["value"]), key=lambda item: repr(item[0]))}
        case "opaque":
            return {"$digest": data["value"]}
    return {key: _canonical(item) for key, item in data.items()}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
