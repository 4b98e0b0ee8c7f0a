"""What the keys of a study file mean."""

from pathlib import Path
from typing import Any

from shapmill.api import simulators
from shapmill.core import checks
from shapmill.core.errors import InputError
from shapmill.problems import rules

_KEYS = (
    *("simulator", "table", "baseline", "counterfactual", "scenarios", "compare", "groups"),
    *("draws", "derive", "assume", "cluster"),
    *rules.KEYS,
)


def study_arguments(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The arguments of Study that a study file stands for."""
    arguments = checks.table(document, "The study file", _KEYS)
    if ("simulator" in arguments) == ("table" in arguments):
        raise InputError(
            'The study file needs either a [simulator] table, with function = "model.py:simulate", '
            'or a first line such as table = "results.csv".'
        )
    keys = (*simulators.KEYS, "replicates")
    settings = checks.table(arguments.pop("simulator", {}), "[simulator]", keys)
    arguments["replicates"] = settings.pop("replicates", 1)
    arguments["simulate"] = (
        None if "table" in arguments else simulators.build_simulator(settings, folder)
    )
    if "table" in arguments:
        arguments["table"] = folder / str(arguments["table"])
    if "draws" in arguments:
        draws = checks.table(arguments["draws"], "[draws]").items()
        arguments["draws"] = {k: folder / v if isinstance(v, str) else v for k, v in draws}
    return {"baseline": None} | arguments
