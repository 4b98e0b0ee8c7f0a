"""From a table of pick-freeze draws to the decomposition of each output's variance."""

from collections.abc import Sequence

import numpy as np

from shapmill.core.arrays import Floats
from shapmill.core.decomposition import Attribution, Decomposition
from shapmill.core.outputs import Output
from shapmill.core.table import Table
from shapmill.estimators.variance import notes
from shapmill.estimators.variance.designs import EFFECT, FIRST_ORDER, TOTAL_ORDER
from shapmill.estimators.variance.findings import Columns, Finding
from shapmill.estimators.variance.means import Indices
from shapmill.estimators.variance.rounds import Rounds
from shapmill.problems.effects.inputs import Inputs

_MEASURES = {"first_order": FIRST_ORDER, "total_order": TOTAL_ORDER}


def reduce_effects(
    table: Table, inputs: Inputs, seed: int, takes_seed: bool, tolerance: float | None = None
) -> Decomposition:
    """`tolerance` is what the latest run aimed for, so that a miss can be pointed out."""
    columns = Columns(table, Rounds(inputs, seed))
    findings = list(columns.findings())
    attributions = (
        _attribution(columns, output, findings[table.layout.columns[output.name]])
        for output in table.layout.outputs
    )
    return Decomposition(
        groups=inputs.grouping.groups,
        attributions=tuple(attributions),
        simulations=int(table.done.sum()),
        failed=int(table.failed.sum()),
        kind="variance",
        assumptions=tuple(notes.assumptions(inputs)),
        notes=tuple(notes.on_study(columns, findings, takes_seed, tolerance)),
    )


def _attribution(columns: Columns, output: Output, findings: Sequence[Finding]) -> Attribution:
    shown = (_shown(finding, len(columns.rounds.inputs.grouping.groups)) for finding in findings)
    variance, value, interval, share, share_interval = (
        np.stack(cells, axis=-1).reshape((*np.shape(cells[0]), *output.shape))
        for cells in zip(*shown, strict=True)
    )
    return Attribution(
        output=output,
        status="partial",
        baseline=np.full(output.shape, np.nan),
        counterfactual=np.full(output.shape, np.nan),
        total=variance,
        value=value[EFFECT],
        share=share[EFFECT],
        interval=_ends(interval, EFFECT),
        share_interval=_ends(share_interval, EFFECT),
        measures={name: share[at] for name, at in _MEASURES.items()},
        measure_intervals={name: _ends(share_interval, at) for name, at in _MEASURES.items()},
        notes=tuple(notes.on_output(columns, output, findings)),
    )


def _shown(finding: Finding, n_groups: int) -> Indices:
    if finding.estimate is not None:
        return finding.estimate
    ends = np.full((2, 3, n_groups), np.nan)
    variance = np.array(0.0 if finding.state == "constant" else np.nan)
    return Indices(variance, np.full_like(ends[0], variance), ends, ends[0], ends)


def _ends(interval: Floats, measure: int) -> Floats:
    return interval[:, measure].swapaxes(0, 1)
