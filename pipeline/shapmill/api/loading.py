"""The object that a study file describes."""

from pathlib import Path
from typing import TYPE_CHECKING

from shapmill.api.study import Study
from shapmill.api.toml_files import read_toml

if TYPE_CHECKING:
    from shapmill.api.effects import Effects


def load_study(path: Path) -> "Study | Effects":
    """A file with uncertain inputs asks for their effects."""
    if "inputs" in read_toml(path.expanduser()):
        from shapmill.api.effects import Effects  # loads SciPy, which a Study may never need

        return Effects.from_file(path)
    return Study.from_file(path)
