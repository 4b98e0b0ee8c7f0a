"""Digests of all that a simulator is known to depend on, so that two models are never mixed.

A fingerprint maps keys such as "command", "file PATH" and "variable NAME" to digests, separated by
spaces, any one of which shows the thing unchanged. The word UNSURE among them means that a change
may well leave the results as they were, and so is tested rather than refused.
"""

import glob
import os
import platform
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from shapmill.core.modules import library_folders, locate
from shapmill.simulators.observation.contents import (
    MISSING,
    path_digest,
    short_digest,
)
from shapmill.simulators.observation.environment import variable_digest
from shapmill.simulators.observation.programs import files_in_reach, variables_in_reach
from shapmill.store.portable import MOST_PARENTS

Fingerprint = dict[str, str]
FILE, LISTING, PACKAGE = "file ", "list of files matching ", "package "
ENVIRONMENT = "environment variable "
FOR_PROGRAMS = "list of files that its programs could look for"
UNSURE = "unsure"


class Change(NamedTuple):
    key: str
    how: str
    is_sure: bool

    def __str__(self) -> str:
        return f"the {self.key} {self.how}"


def agree(one: str, other: str) -> bool:
    return bool(set(one.split()) & set(other.split()) - {UNSURE})


def is_sure(digest: str) -> bool:
    return not digest.endswith(UNSURE)


def sure(digest: str) -> str:
    return digest.removesuffix(f" {UNSURE}")


def unsure(digest: str) -> str:
    return f"{digest} {UNSURE}" if is_sure(digest) else digest


def file_name(path: Path, search_path: Sequence[str]) -> str:
    """A name that outlives a move of the study's folder. A module's starts where it is imported."""
    path = Path(os.path.normpath(path.absolute()))
    # Not sys.path, which a simulator may extend in ways that the driver never sees.
    entries = (*library_folders(), *search_path) if path.suffix == ".py" else ()
    home = max(filter(path.is_relative_to, entries), key=len, default=search_path[0])
    name = Path(os.path.relpath(path, home))
    is_far = name.parts.count("..") > min(MOST_PARENTS, len(Path(home).parts) - 2)
    return str(path if is_far and name.parts[0] == ".." else name)


def files_fingerprint(paths: Iterable[Path], search_path: Sequence[str]) -> Fingerprint:
    return {FILE + file_name(p, search_path): path_digest(p, is_declared=True) for p in paths}


def look_up(key: str, search_path: Sequence[str], known: str = "") -> str | None:
    """The present digest of something that a run was seen to use. Knowing it saves time."""
    if key.startswith(FILE):
        name = key.removeprefix(FILE)
        homes = [*search_path, *sys.path] if name.endswith(".py") else [*search_path]
        places = (Path(home, name) for home in homes)
        if (place := next(filter(os.path.exists, places), None)) is None:
            return MISSING
        quick = path_digest(place, is_quick=True)
        return quick if agree(quick, known) else path_digest(place)
    if key.startswith(LISTING):
        names = glob.glob(key.removeprefix(LISTING), root_dir=search_path[0], recursive=True)  # noqa: PTH207
        return short_digest(repr(sorted(names)))
    if key.startswith(PACKAGE):
        return _package_digest(key.removeprefix(PACKAGE), search_path)
    if key.startswith(ENVIRONMENT):
        return variable_digest(key.removeprefix(ENVIRONMENT))
    return {"function": MISSING, "command": MISSING}.get(key)


def for_programs(keys: Iterable[str], search_path: Sequence[str]) -> tuple[str, list[str]]:
    """The digest of FOR_PROGRAMS, and the keys of the variables that those could look up."""
    names = [key.removeprefix(FILE) for key in keys if key.startswith(FILE)]
    listed = unsure(short_digest(repr(sorted(files_in_reach(names, search_path)))))
    return listed, [ENVIRONMENT + name for name in variables_in_reach(names, search_path)]


def _package_digest(name: str, search_path: Sequence[str]) -> str:
    if name == "python":
        return platform.python_version()
    if (spec := locate(name, search_path)) is None:
        return MISSING
    places = spec.submodule_search_locations or [spec.origin or ""]
    return short_digest(" ".join(path_digest(Path(place)) for place in places))


def compare(
    stored: Fingerprint, current: Fingerprint, search_path: Sequence[str]
) -> tuple[Fingerprint, list[Change]]:
    """The fingerprint as it is now, and how it differs.

    `current` has what is known before any call. What earlier runs saw in use is looked up again.
    """
    if FOR_PROGRAMS in stored:
        listed, variables = for_programs(stored, search_path)
        stored = dict.fromkeys(variables, unsure(MISSING)) | stored
        current = current | {FOR_PROGRAMS: listed}
    now = dict(current)
    changes = [
        Change(key, "was not watched before", is_sure=False)
        for key in current
        if key.startswith(FILE) and key not in stored
    ]
    for key, before in stored.items():
        if (found := current.get(key) or look_up(key, search_path, before)) is None:
            continue
        is_certain = is_sure(found) and (
            is_sure(before) or (key.startswith(FILE) and key in current)
        )
        # Data beside the study's folder may have stayed behind when that was moved.
        is_certain &= not (found == MISSING and key.startswith(FILE + os.pardir + os.sep))
        if agree(before, found):
            now[key] = max(before, found, key=lambda digests: len(digests.split()))
        else:
            now[key] = found if is_certain else unsure(found)
            changes.append(
                Change(key, "has gone" if found == MISSING else "has changed", is_certain)
            )
    return now, changes
