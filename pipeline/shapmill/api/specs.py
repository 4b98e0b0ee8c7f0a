"""A Spec from the arguments of Study, in any of the forms that they may take."""

import os
from pathlib import Path
from typing import Any

from shapmill.core import checks
from shapmill.core.errors import InputError
from shapmill.core.mixer import Parameters
from shapmill.problems.building import build_spec
from shapmill.problems.spec import COUNTERFACTUAL, Spec


def spec_from_arguments(
    baseline: Any,
    counterfactual: Any,
    scenarios: Any,
    groups: Any,
    compare: Any,
    replicates: Any,
    draws: Any,
) -> Spec:
    if baseline is None:
        raise InputError("The study has no baseline. Give every parameter's value in [baseline].")
    if (counterfactual is None) == (not scenarios):
        raise InputError(
            "The study needs either a counterfactual, with the values that change, or several "
            "scenarios, but not both."
        )
    sets = (
        {COUNTERFACTUAL: counterfactual} if not scenarios else checks.table(scenarios, "scenarios")
    )
    return build_spec(
        checks.table(baseline, "baseline"),
        {name: checks.table(changes, name) for name, changes in sets.items()},
        groups,
        compare,
        checks.whole_number(replicates, "replicates", least=1),
        {name: _draws(name, each) for name, each in checks.table(draws or {}, "draws").items()},
    )


def _draws(name: str, draws: Any) -> list[Parameters]:
    """From a file, a list of dicts, a DataFrame, or a dict of equally long columns."""
    if isinstance(draws, str | os.PathLike):
        from shapmill.tables.columns import read_columns

        draws = read_columns(Path(draws))
    if isinstance(draws, list | tuple):
        return [checks.table(draw, f"Each draw of {name}") for draw in draws]
    columns = checks.table(draws, f"The draws of {name}")
    try:
        lists = [c.tolist() if hasattr(c, "tolist") else list(c) for c in columns.values()]
        return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The draws of {name} must be equally long lists, one a parameter."
        ) from error
