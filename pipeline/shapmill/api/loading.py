"""The object that a study file describes."""

from pathlib import Path

from shapmill.api.study import Study


def load_study(path: Path) -> Study:
    return Study.from_file(path)
