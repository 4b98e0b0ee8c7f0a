"""The sentences that go with a table of effects."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from shapmill.core.arrays import Bools
from shapmill.core.errors import listing
from shapmill.core.outputs import Output
from shapmill.core.units import counted
from shapmill.methods.effects.columns import LEAST_DRAWS, Columns, Finding
from shapmill.methods.effects.designs import EFFECT, scores_of
from shapmill.study.effects.inputs import Inputs

_FEW_DRAWS = 32
_MOST_LOCATED_VALUES = 2**21
_FALSE_ALARMS = 0.01


def assumptions(inputs: Inputs) -> Iterator[str]:
    names, blocks = list(inputs.marginals), inputs.copula.blocks
    for block in blocks:
        yield f"a Gaussian copula holds all the dependence of {listing(names[i] for i in block)}"
    if samples := [name for name, marginal in inputs.marginals.items() if marginal.is_sample]:
        yield f"{listing(samples)} take only the values in their samples, in any combination"


def on_study(
    columns: Columns, findings: Sequence[Finding], takes_seed: bool, tolerance: float | None
) -> Iterator[str]:
    estimated = [finding for finding in findings if finding.state == "estimated"]
    count, width = len(columns.draws), columns.design.width
    if count < LEAST_DRAWS:
        yield f"Effects need {LEAST_DRAWS} whole draws of {width} simulations, and have {count}."
    if not estimated:
        return
    yield f"Estimated from {counted(count, 'draw')} of {width} simulations."
    if count < _FEW_DRAWS:
        yield f"With under {_FEW_DRAWS} draws the intervals are rough. Raise the budget."
    if tolerance and not all(finding.is_within(tolerance) for finding in estimated):
        yield f"The tolerance of {tolerance:g} is not met yet."
    if columns.inputs.grouping.is_nested:
        yield "An inner group's figure is its Owen effect: its part of its parent's effect."
    if not columns.inputs.are_groups_independent:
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
    states = [finding.state for finding in findings]

    def subject(state: str) -> str:
        others = states.count(state) - 1
        name = output.cell_names()[states.index(state)]
        return f"{name} (like {counted(others, 'other cell')})" if others else name

    if "constant" in states:
        yield f"{subject('constant')} is constant in every draw, so it has no variance to explain."
    if "gaps" in states:
        cell = states.index("gaps")
        is_gap = np.isnan(columns.levels(columns.table.layout.columns[output.name].start + cell))
        yield from _on_gaps(columns, subject("gaps"), is_gap, findings[cell])
    if any(
        f.state == "estimated" and f.estimate and np.isnan(f.estimate.share_reach[1:]).any()
        for f in findings
    ):
        yield "Too few draws inform some Sobol' indices for a value or interval. Raise the budget."


def _on_gaps(columns: Columns, subject: str, is_gap: Bools, finding: Finding) -> Iterator[str]:
    failed = columns.draws.failures
    counts = {"failed": failed, "returned NaN or infinity": int(is_gap.sum()) - failed}
    causes = " and ".join(f"{count:,} {cause}" for cause, count in counts.items() if count)
    yield (
        f"{subject} gets no effects: of {is_gap.size:,} simulations, {causes}, and leaving those "
        "out could bias the answer. Rerun failures with --retry-failed, or keep the inputs to "
        "where the output is defined."
    )
    if places := _locations(columns, is_gap):
        yield f"They gather where {listing(places)}."
    if finding.estimate is not None:
        shares = zip(columns.inputs.grouping.groups, finding.estimate.share[EFFECT], strict=True)
        yield (
            f"Not the answer, but as a guide: the {int((~is_gap.any(axis=1)).sum()):,} draws with "
            f"no gap give {listing(f'{group.name} {share:.2f}' for group, share in shares)}."
        )


def _locations(columns: Columns, is_gap: Bools) -> list[str]:
    """Inputs that are unusually high or low in the gaps. A draw counts once, being one sample."""
    names = list(columns.inputs.marginals)
    draws = np.flatnonzero(is_gap.any(axis=1))
    draws = draws[: max(1, _MOST_LOCATED_VALUES // (is_gap.shape[1] * len(names)))]
    ranks = ndtr(scores_of(columns.inputs, columns.seed, draws)).reshape(len(draws), -1, len(names))
    in_gaps = ranks.mean(axis=1, where=is_gap[draws, :, None])
    surprise = (in_gaps.mean(axis=0) - 0.5) * np.sqrt(12 * len(draws))
    return [
        f"{name} is {'high' if score > 0 else 'low'}"
        for name, score in zip(names, surprise, strict=True)
        if abs(score) > -ndtri(_FALSE_ALARMS / (2 * len(names)))
    ]
