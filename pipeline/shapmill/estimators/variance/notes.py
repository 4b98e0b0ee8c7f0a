"""The sentences that go with a table of effects."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from shapmill.core.arrays import Bools, Floats
from shapmill.core.errors import listing
from shapmill.core.outputs import Layout, Output
from shapmill.core.units import counted
from shapmill.estimators.variance.findings import LEAST_ROUNDS, Columns, Finding
from shapmill.problems.effects.inputs import Inputs

_FEW_ROUNDS = 16
_MOST_LOCATED_VALUES = 2**21
_FALSE_ALARMS = 0.01
_STATES = {
    "constant": "is constant, so it has no variance to explain.",
    "unresolved": "varies too seldom for these simulations to tell why. Raise the budget.",
    "fragile": (
        "has most of its variance in a few simulations, so even its intervals may mislead. Raise "
        "the budget or, if its variance may be infinite, report its logarithm with --derive."
    ),
}


def assumptions(inputs: Inputs) -> Iterator[str]:
    names, blocks = list(inputs.marginals), inputs.copula.blocks
    for block in blocks:
        yield f"a Gaussian copula holds all the dependence of {listing(names[i] for i in block)}"
    if inputs.leaks:
        yield f"knowing {listing(inputs.leaks)} reveals the continuous score behind the value"
    if samples := [name for name, marginal in inputs.marginals.items() if marginal.is_sample]:
        yield f"{listing(samples)} take only the values in their samples, in any combination"


def on_study(
    columns: Columns, findings: Sequence[Finding], takes_seed: bool, tolerance: float | None
) -> Iterator[str]:
    estimated = [finding for finding in findings if finding.estimate is not None]
    count, width = len(columns.rows), columns.rounds.width
    if count < LEAST_ROUNDS:
        yield f"Effects need {LEAST_ROUNDS} whole rounds of {width} simulations, and have {count}."
    if not estimated:
        return
    yield f"Estimated from {counted(count, 'round')} of {width} simulations."
    if count < _FEW_ROUNDS:
        yield f"With under {_FEW_ROUNDS} rounds the intervals are rough. Raise the budget."
    if columns.unvaried:
        yield (
            f"No draw has varied {listing(columns.unvaried)} yet, so these figures and their "
            "intervals leave out whatever the rarer values do. Raise the budget."
        )
    if tolerance and (columns.unvaried or not all(each.is_within(tolerance) for each in estimated)):
        yield f"The tolerance of {tolerance:g} is not met yet."
    if columns.rounds.inputs.grouping.is_nested:
        yield "An inner group's figure is its Owen effect: its part of its parent's effect."
    if not columns.rounds.inputs.are_groups_independent:
        yield (
            "With dependent inputs, a first-order index includes what a group reveals of the "
            "others and a total index leaves out what they reveal of it, so it may be the smaller."
        )
    if takes_seed:
        yield (
            "The simulator is random. This is the variance that the inputs cause under one seed, "
            "averaged over seeds; what the seed causes alone is left out."
        )


def on_output(columns: Columns, output: Output, findings: Sequence[Finding]) -> Iterator[str]:
    states: list[str] = [finding.state for finding in findings]

    def subject(state: str) -> str:
        others = states.count(state) - 1
        name = Layout((output,)).column_name(states.index(state))
        return f"{name} (like {counted(others, 'other cell')})" if others else name

    yield from (f"{subject(state)} {text}" for state, text in _STATES.items() if state in states)
    if "gaps" in states:
        column = columns.table.layout.columns[output.name].start + states.index("gaps")
        yield from _on_gaps(columns, subject("gaps"), columns.levels(slice(column, column + 1)))
    estimates = [finding.estimate for finding in findings if finding.estimate is not None]
    if any(np.isnan(estimate.share_interval).any() for estimate in estimates):
        yield "Some figures rest on too few draws for a value or an interval. Raise the budget."


def _on_gaps(columns: Columns, subject: str, levels: Floats) -> Iterator[str]:
    is_gap, failed = np.isnan(levels[:, :, 0]), columns.failures
    counts = {"failed": failed, "returned NaN or infinity": int(is_gap.sum()) - failed}
    causes = " and ".join(f"{count:,} {cause}" for cause, count in counts.items() if count)
    remedy = "Rerun failures with --retry-failed, or keep" if failed else "Keep"
    yield (
        f"{subject} gets no effects: of {is_gap.size:,} simulations, {causes}, and leaving those "
        f"out could bias the answer. {remedy} the inputs to where the output is defined."
    )
    if places := _locations(columns, is_gap):
        yield f"The gaps gather where {listing(places)}."
    if (shares := columns.shares_without_gaps(levels)) is not None:
        named = zip(columns.rounds.inputs.grouping.groups, shares, strict=True)
        guide = listing(f"{group.name} {share:.0%}" for group, share in named)
        yield f"Not the answer, but as a guide: the draws with no gap give {guide}."


def _locations(columns: Columns, is_gap: Bools) -> list[str]:
    """Inputs that are unusually high or low in the gaps. A round counts as one observation."""
    names = list(columns.rounds.inputs.marginals)
    rounds = np.flatnonzero(is_gap.any(axis=1))
    rounds = rounds[: max(1, _MOST_LOCATED_VALUES // (is_gap.shape[1] * len(names)))]
    ranks = ndtr(columns.rounds.scores(rounds)).mean(axis=1, where=is_gap[rounds, :, None])
    surprise = (ranks.mean(axis=0) - 0.5) * np.sqrt(12 * len(rounds))
    return [
        f"{name} is {'high' if score > 0 else 'low'}"
        for name, score in zip(names, surprise, strict=True)
        if abs(score) > -ndtri(_FALSE_ALARMS / (2 * len(names)))
    ]
