"""Taking the author's folders out of what simulations say, since stores get shared."""

import os
import re
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from shapmill.core.modules import library_folders

FAILED_RUNS = "shapmill-failed"  # in the study's folder
SCRATCH_PREFIX = "shapmill-run-"  # of a worker's copy of that
MOST_PARENTS = 2  # a file further from the study than that is unlikely to move with it
_STUDY = "<study>"
_ANY_FOLDER = r"(?:/[\w.+-]+)*"
_LIBRARY = rf"{_ANY_FOLDER}/(?:site|dist)-packages|{_ANY_FOLDER}/lib/python3\.\d+"


def portable(data: Any, simulator: dict[str, Any]) -> Any:
    """Text, or JSON with text in it, whose paths start at the study's folder or at a library's."""
    if isinstance(data, dict):
        return {key: portable(value, simulator) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [portable(value, simulator) for value in data]
    if not (isinstance(data, str) and os.sep in data and simulator.get("search_path")):
        return data
    for start, short in _starts(simulator["search_path"][0]):
        data = start.sub(partial(_shortened, short), data)
    return data


def with_kept_directory(message: str, simulator: dict[str, Any]) -> str:
    """A failed command's directory is there to be visited, from wherever the user is."""
    text, _, place = message.partition(f"{_STUDY}/")
    found = Path(simulator.get("folder") or os.devnull, place)
    return f"{text}{found}" if place and os.path.lexists(found) else message


@lru_cache(maxsize=4)
def _starts(folder: str) -> list[tuple[re.Pattern[str], str]]:
    """How a path may start, with what is to stand for that."""
    home, own = Path(os.environ.get("HOME", os.sep)), re.escape(folder)
    copy = rf"{_ANY_FOLDER}/{SCRATCH_PREFIX}\w+"
    starts = {
        "|".join([_LIBRARY, *map(re.escape, library_folders())]): "",
        f"{own}(?=/{FAILED_RUNS})": _STUDY,
        rf"{own}|{copy}/(?:run|tree(?:/[^/\n]+){{0,9}}?/{re.escape(Path(folder).name)})": "",
    }
    for level, parent in enumerate(Path(folder).parents[:MOST_PARENTS], start=1):
        if len(parent.parts) > 2:
            starts[re.escape(str(parent))] = "/".join([os.pardir] * level)
    if len(home.parts) > 1:
        starts.setdefault(re.escape(str(home)), "~")
    return [
        (re.compile(rf"(?<![\w./-])(?:{start})(?![\w.-]*[\w-])(/(?=[\w.]))?"), short)
        for start, short in starts.items()
    ]


def _shortened(start: str, found: re.Match[str]) -> str:
    goes_on = found[1] is not None
    return (start and f"{start}/") if goes_on else (start or os.curdir)
