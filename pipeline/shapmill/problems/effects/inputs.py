"""A study of variance without its simulator: the inputs' joint distribution, and their groups."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shapmill.core import checks
from shapmill.core.arrays import Floats, Ints
from shapmill.core.encoding import decode, encode
from shapmill.core.errors import InputError, listing, suggest
from shapmill.core.masks import members_from_words
from shapmill.core.mixer import Parameters
from shapmill.core.tasks import Tasks
from shapmill.problems.effects.copula import ROUNDING, Copula, correlation_of, parse_correlation
from shapmill.problems.effects.marginals import Marginal, sample_of
from shapmill.problems.effects.points import uniforms
from shapmill.problems.grouping import Grouping, Tree
from shapmill.problems.hierarchy import Hierarchy
from shapmill.problems.parameters import describe_changes
from shapmill.problems.spec import COUNTERFACTUAL, Spec

MOST_INPUTS = 2000
_MOST_LEAK = 0.02  # which moves an effect by about a point
_PROBED_DRAWS = np.array([0, -1, 4095])


@dataclass(frozen=True)
class Inputs:
    """Each draw is two points, A and B. Bit i of a mask redraws innermost group i: A becomes B."""

    marginals: dict[str, Marginal]
    copula: Copula
    grouping: Grouping
    fixed: Parameters

    @cached_property
    def bits(self) -> Ints:
        """The bit of each input's group."""
        leaves = enumerate(self.grouping.leaves.values())
        bit_of = {name: bit for bit, members in leaves for name in members}
        return np.array([bit_of[name] for name in self.marginals])

    @property
    def are_groups_independent(self) -> bool:
        return all(np.ptp(self.bits[block]) == 0 for block in self.copula.blocks)

    @cached_property
    def leaks(self) -> dict[str, float]:
        """What a discrete input's score reveals of other groups beyond what its value does."""
        names, leaks = list(self.marginals), {}
        for block in self.copula.blocks:
            for i in block:
                others = block[self.bits[block] != self.bits[i]]
                hidden = self.marginals[names[i]].hidden_variance
                if len(others) and hidden > _MOST_LEAK / 20:
                    leaks[names[i]] = hidden * self.copula.explained(i, others)
        return leaks

    def scores(self, seed: int, tasks: Tasks) -> Floats:
        """The normal scores of each task's inputs, shaped (tasks, inputs)."""
        draws, which = np.unique(tasks.draws, return_inverse=True)
        count = len(self.marginals)
        scores = self.copula.scores(uniforms(seed, draws, range(count)))[which]
        mixed = np.flatnonzero(tasks.masks.any(axis=1))
        draws, which = np.unique(tasks.draws[mixed], return_inverse=True)
        second = self.copula.scores(uniforms(seed, draws, range(count, 2 * count)))[which]
        redrawn = members_from_words(tasks.masks[mixed], len(self.grouping.leaves))[:, self.bits]
        scores[mixed] = self.copula.mix(scores[mixed], second, redrawn)
        return scores

    def priorities(self, seed: int, draws: Ints) -> Floats:
        """A uniform number for each draw and group, from which its order of groups follows."""
        start = 2 * len(self.marginals)
        return uniforms(seed, draws, range(start, start + len(self.grouping.groups)))

    def extremes(self) -> Spec:
        """The study that moves every input from its least to its greatest value."""
        low, high = (
            {k: float(m.quantiles[at]) for k, m in self.marginals.items()} for at in (0, -1)
        )
        return Spec(low | self.fixed, {COUNTERFACTUAL: high}, self.grouping)

    def to_record(self) -> dict[str, Any]:
        correlation = self.copula.correlation
        pairs = np.argwhere(np.triu(correlation, 1)).tolist()
        return {
            # Lists, since the order of keys is not safe with every reader of JSON.
            "inputs": [[name, each.to_record()] for name, each in self.marginals.items()],
            "correlation": [[i, j, float(correlation[i, j])] for i, j in pairs],
            "groups": encode(self.grouping.tree),
            "fixed": encode(self.fixed),
            "probe": self._probe(),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Inputs":
        marginals = {name: Marginal.from_record(name, each) for name, each in record["inputs"]}
        correlation = np.eye(len(marginals))
        for i, j, value in record["correlation"]:
            correlation[i, j] = correlation[j, i] = value
        grouping = Grouping(decode(record["groups"]))
        inputs = cls(marginals, Copula(correlation), grouping, decode(record["fixed"]))
        if inputs._probe() != record["probe"]:
            raise InputError(
                "This SciPy gives other Sobol' points than the one that filled the store, so the "
                "stored inputs cannot be drawn again. Install the SciPy of the first run."
            )
        return inputs

    def _probe(self) -> list[float]:
        """Sums of a few points, which are exact, and differ if the points ever do."""
        dimensions = range(2 * len(self.marginals) + len(self.grouping.groups))
        return list(uniforms(0, _PROBED_DRAWS, dimensions).sum(axis=1).tolist())

    def changes_since(self, stored: "Inputs") -> Iterator[str]:
        """What would make a stored row stand for another point. The groups' names do not."""
        names = list(self.marginals)
        if names != list(stored.marginals):
            yield f"the inputs were {listing(stored.marginals)} and are now {listing(names)}"
            return
        for (name, new), old in zip(self.marginals.items(), stored.marginals.values(), strict=True):
            if not new.matches(old):
                now = "now has other quantiles" if old.label == new.label else f"is now {new.label}"
                yield f"{name} was {old.label} and {now}"
        before, after = stored.copula.correlation, self.copula.correlation
        moved = (np.abs(after - before) > ROUNDING) | ((after == 0) != (before == 0))
        for i, j in np.argwhere(np.triu(moved)):
            was, now = f"{before[i, j]:.10g}", f"{after[i, j]:.10g}"
            yield f"the correlation of {names[i]} and {names[j]} was {was} and is now {now}"
        new_nests, old_nests = (Hierarchy(each.grouping).families for each in (self, stored))
        if new_nests != old_nests or (self.bits != stored.bits).any():
            yield f"the groups were {stored.grouping.tree} and are now {self.grouping.tree}"
        yield from describe_changes(stored.fixed, self.fixed, "fixed")


def build_inputs(
    inputs: Any,
    correlation: Any = None,
    groups: Mapping[str, Any] | Sequence[Any] | None = None,
    owen: bool = False,
    fixed: Mapping[str, Any] | None = None,
) -> Inputs:
    """Checked Inputs. With `owen`, each member of a group is an inner group of its own."""
    given, constants = checks.table(inputs, "inputs"), checks.table(fixed or {}, "fixed")
    if not 0 < len(given) <= MOST_INPUTS:
        raise InputError(f"There are {len(given):,} inputs. Give from 1 to {MOST_INPUTS:,}.")
    if both := [name for name in given if name in constants]:
        raise InputError(f"{listing(map(repr, both))} is both an input and fixed. Remove one.")
    names = list(given)
    marginals = {name: Marginal.parse(name, each) for name, each in given.items()}
    if correlation is None:
        samples = {
            name: sample_of(name, given[name]) for name in names if marginals[name].is_sample
        }
        matrix = correlation_of(samples, names)
    else:
        matrix = parse_correlation(correlation, names)
    grouping = Grouping.parse(names if groups is None else groups)
    _check_partition(grouping, names)
    if owen:
        grouping = Grouping.parse(_with_members(grouping.tree))
    return _unless_leaking(Inputs(marginals, Copula(matrix), grouping, constants))


def _unless_leaking(inputs: Inputs) -> Inputs:
    if leaking := [repr(name) for name, leak in inputs.leaks.items() if leak > _MOST_LEAK]:
        raise InputError(
            f"Input {listing(leaking)} takes few distinct values and is correlated with an input "
            "of another group. Its effect would be overstated, since the copula conditions on the "
            "continuous score behind it. Put it in one group with those inputs or, for the "
            "effect of that score, make it continuous and round it in the simulator."
        )
    return inputs


def _with_members(tree: Tree) -> Tree:
    def opened(members: list[str]) -> "list[str] | Tree":
        return members if len(members) == 1 else {name: [name] for name in members}

    return {k: opened(v) if isinstance(v, list) else _with_members(v) for k, v in tree.items()}


def _check_partition(grouping: Grouping, names: list[str]) -> None:
    owners: dict[str, str] = {}
    for group, members in grouping.leaves.items():
        for name in members:
            if name not in names:
                raise InputError(
                    f"Group {group!r} names {name!r}, which is no input. {suggest(name, names)}"
                )
            if owners.setdefault(name, group) != group:
                raise InputError(
                    f"Input {name!r} is in two groups, {owners[name]!r} and {group!r}. "
                    "Keep it in one."
                )
    if loose := [name for name in names if name not in owners]:
        raise InputError(
            f"Input {listing(map(repr, loose))} is in no group. Add it to a group, or give it one "
            "of its own."
        )
