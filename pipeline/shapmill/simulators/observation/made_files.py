"""The files that simulations have made in earlier runs, so that none passes for an input.

The list is kept beside Python's own cache, since it belongs to the folder and not to one store.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from shapmill.simulators.observation.paths import date_of


class MadeFiles:
    def __init__(self, folder: str | None) -> None:
        """With no folder, nothing is kept."""
        self._folder = folder or os.devnull
        self._file = Path(self._folder, "__pycache__", "shapmill-made.jsonl")
        dates = {}
        with suppress(OSError, ValueError, TypeError):
            dates = dict(map(json.loads, self._file.read_text().splitlines()))
        # One that has been edited since is the user's own.
        self.names = {name for name, date in dates.items() if date and date == self._date(name)}
        if len(self.names) < len(dates):
            self._write(self.names, "w")

    def add(self, names: set[str]) -> None:
        if names:
            self._write(names, "a")

    def _date(self, name: str) -> float:
        return date_of(os.path.join(self._folder, name))  # noqa: PTH118

    def _write(self, names: Iterable[str], mode: str) -> None:
        with suppress(OSError):  # a folder that cannot be written to has no such files
            self._file.parent.mkdir(exist_ok=True)
            with self._file.open(mode) as file:
                file.writelines(json.dumps([name, self._date(name)]) + "\n" for name in names)
