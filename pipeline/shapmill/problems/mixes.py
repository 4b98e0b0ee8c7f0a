"""What each bit of a stored mask does to the parameters."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from shapmill.core.masks import coalition_name, ints_from_words
from shapmill.core.mixer import Parameters
from shapmill.core.tasks import Tasks
from shapmill.problems.parameters import Path, value_at, with_value
from shapmill.problems.spec import Spec

Switch = list[tuple[Path, Any]]
_IMMUTABLE = (bool, int, float, str, type(None))


def switch_names(spec: Spec) -> list[str]:
    """With n groups, bit j n + i puts group i at its values in scenario j."""
    if len(spec.scenarios) == 1:
        return list(spec.grouping.leaves)
    return [f"{group}@{scenario}" for scenario in spec.scenarios for group in spec.grouping.leaves]


class Mixes:
    """The baseline of one draw, and the values that each bit sets."""

    def __init__(self, spec: Spec, draw: int = 0) -> None:
        self.baseline, *scenarios = spec.parameter_sets(draw).values()
        self.switches: list[Switch] = [
            [(path, value_at(scenario, path)) for path in paths]
            for scenario in scenarios
            for paths in spec.paths.values()
        ]
        self._mutable = {
            name
            for parameters in (self.baseline, *scenarios)
            for name, value in parameters.items()
            if not isinstance(value, _IMMUTABLE) and _can_be_copied(value)
        }

    def parameters(self, mask: int) -> Parameters:
        mixed = self.baseline.copy()
        while mask:
            bit = mask.bit_length() - 1
            mask ^= 1 << bit
            for path, value in self.switches[bit]:
                if len(path) == 1:
                    mixed[path[0]] = value
                else:
                    mixed = with_value(mixed, path, value)
        for name in self._mutable:
            mixed[name] = deepcopy(mixed[name])
        return mixed


def _can_be_copied(value: Any) -> bool:
    try:
        deepcopy(value)
    except TypeError:  # modules, locks and connections can only be shared
        return False
    return True


class StudyMixer:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._names = switch_names(spec)
        self._mixes: dict[int, Mixes] = {}

    def mixes(self, draw: int) -> Mixes:
        draw = min(draw, 0)  # replicates share their parameters
        if draw not in self._mixes:
            self._mixes[draw] = Mixes(self._spec, draw)
        return self._mixes[draw]

    def parameters(self, tasks: Tasks) -> Iterator[Parameters]:
        for mask, draw in zip(ints_from_words(tasks.masks), tasks.draws.tolist(), strict=True):
            yield self.mixes(draw).parameters(mask)

    def name(self, mask: int, draw: int) -> str:
        coalition = coalition_name(mask, self._names)
        return f"{coalition} (draw {draw})" if draw else coalition
