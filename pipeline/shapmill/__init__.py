"""Group Shapley decompositions of expensive simulators."""

from importlib import import_module
from typing import TYPE_CHECKING

from shapmill.core.errors import InputError, RunError, ShapmillError
from shapmill.core.version import __version__

if TYPE_CHECKING:
    from shapmill.api.effects import Effects
    from shapmill.api.prediction import Prediction
    from shapmill.api.reporting import decompose, report
    from shapmill.api.study import Study
    from shapmill.reports.result import Result
    from shapmill.simulators.command.command import Command

__all__ = [
    "Command",
    "Effects",
    "InputError",
    "Prediction",
    "Result",
    "RunError",
    "ShapmillError",
    "Study",
    "__version__",
    "decompose",
    "report",
]

# Loaded on first use, so that `shapmill --help` and each worker's child start at once.
_HOMES = {
    "Command": "simulators.command.command",
    "Effects": "api.effects",
    "Prediction": "api.prediction",
    "Result": "reports.result",
    "Study": "api.study",
    "decompose": "api.reporting",
    "report": "api.reporting",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'shapmill' has no attribute {name!r}")
    return getattr(import_module(f"shapmill.{_HOMES[name]}"), name)
