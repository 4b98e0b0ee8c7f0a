"""Assumptions in words, one line each."""

import math
from collections import defaultdict
from collections.abc import Sequence

from shapmill.core.errors import listing
from shapmill.estimators.bounds.assumptions import FALLING, OPEN, RISING, Assumptions, Span

MAX_CONSTRAINT_LINES = 4  # more are summed up in one line

_SHAPES = {
    "supermodular": "Supermodular: a group adds at least as much when more groups are switched.",
    "submodular": "Submodular: a group adds at most as much when more groups are switched.",
    None: "No shape is assumed.",
}


def describe(
    assumptions: Assumptions, groups: Sequence[str], unlike: Assumptions | None = None
) -> list[str]:
    """Whatever differs from `unlike`, by default from assuming nothing."""
    unlike = Assumptions((OPEN,) * len(groups)) if unlike is None else unlike
    alike = defaultdict(list)
    for name, span, before in zip(groups, assumptions.steps, unlike.steps, strict=True):
        if span != before:
            alike[span].append(name)
    lines = [_step_line(span, names, len(groups)) for span, names in alike.items()]
    if assumptions.range != unlike.range:
        lines.append(f"The output is {span_in_words(assumptions.range)}.")
    if assumptions.shape != unlike.shape:
        lines.append(_SHAPES[assumptions.shape])
    added = assumptions.constraints[len(unlike.constraints) :]
    texts = list(dict.fromkeys(constraint.text for constraint in added))
    if len(texts) > MAX_CONSTRAINT_LINES:
        texts = [f"{len(texts):,} linear constraints, the first being {texts[0]}"]
    lines += texts
    if assumptions.slack != unlike.slack:
        lines.append(f"Each inequality may be missed by {assumptions.slack:g}.")
    return lines


def span_in_words(span: Span) -> str:
    least, most = (f"{end + 0.0:.12g}" for end in span)
    if span == OPEN:
        return "any amount"
    if span[1] == math.inf:
        return f"at least {least}"
    if span[0] == -math.inf:
        return f"at most {most}"
    return f"exactly {least}" if least == most else f"between {least} and {most}"


def _step_line(span: Span, names: Sequence[str], n_groups: int) -> str:
    several = "any group" if len(names) == n_groups else f"any of {listing(names)}"
    effects = {RISING: "never lowers the output", FALLING: "never raises the output"}
    effect = effects.get(span, f"adds {span_in_words(span)}")
    return f"Switching {names[0] if len(names) == 1 else several} {effect}."
