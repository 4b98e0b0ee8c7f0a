"""Taking this machine's folders out of what simulations say, since stores get shared."""

import os
import re
from dataclasses import replace
from pathlib import Path

from shapmill.core.modules import library_folders
from shapmill.core.tasks import Diagnostics, Failure
from shapmill.execution.command.study_files import FAILED_RUNS, SCRATCH_PREFIX


class RelativePaths:
    """Paths start at the simulator's folder, a worker's copy of that, or a library folder."""

    def __init__(self, folder: str) -> None:
        known = {folder, os.path.realpath(folder), *library_folders()} - {os.sep}
        name = re.escape(Path(folder).name)
        copy = rf"(?:/[\w.+-]+)*/{SCRATCH_PREFIX}\w+/(?:run|tree(?:/[^/\n]+){{0,9}}?/{name})"
        folders = "|".join([copy, *map(re.escape, sorted(known, key=len, reverse=True))])
        # A failed command's directory is there to be visited, from wherever the user is.
        self._start = re.compile(rf"(?<![\w./-])(?:{folders})/(?!{FAILED_RUNS}\b)(?=[\w.])")

    def in_failure(self, failure: Failure) -> Failure:
        return replace(
            failure,
            message=self._in_text(failure.message),
            traceback=self._in_text(failure.traceback),
            warnings=list(map(self._in_text, failure.warnings)),
            output_tail=self._in_text(failure.output_tail),
        )

    def in_diagnostics(self, said: Diagnostics) -> Diagnostics:
        warnings = tuple(map(self._in_text, said.warnings))
        return said if warnings == said.warnings else replace(said, warnings=warnings)

    def _in_text(self, text: str) -> str:
        return self._start.sub("", text) if os.sep in text else text
