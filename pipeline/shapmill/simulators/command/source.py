"""A command as a simulator's source."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from shapmill.core.digest import digest
from shapmill.core.errors import InputError, listing
from shapmill.problems.parameters import changed_paths, dotted
from shapmill.problems.spec import Spec
from shapmill.simulators.command.call import CommandCall
from shapmill.simulators.command.command import Command
from shapmill.simulators.command.placeholders import (
    OUTPUTS,
    PARAMS,
    SEED,
    as_json,
    named_values,
    names_in,
    read_template,
)
from shapmill.simulators.observation import audit
from shapmill.simulators.observation.fingerprint import Fingerprint, files_fingerprint


@dataclass(frozen=True)
class CommandSource:
    command: Command
    folder: Path
    timeout: float | None = None

    def __post_init__(self) -> None:
        if OUTPUTS not in self._names and not self.command.outputs:
            raise InputError(
                'The command does not say where its outputs go. Pass it "{outputs}" as an '
                'argument, or name the file that it writes, as in outputs = "results.csv".'
            )

    @property
    def _templates(self) -> list[Path]:
        return [self.folder / name for name in self.command.templates]

    @cached_property
    def _names(self) -> set[str]:
        templates = map(read_template, self._templates)
        return {name for text in (*self.command.arguments, *templates) for name in names_in(text)}

    @property
    def import_folders(self) -> list[Path]:
        return []

    def record(self) -> dict[str, Any]:
        return self.command.settings()

    def fingerprint(self, search_path: Sequence[str]) -> Fingerprint:
        files = files_fingerprint(self._templates, search_path)
        return {"command": digest(self.command.settings())} | files

    def moved(self, folder: Path) -> Self:
        return replace(self, folder=folder)

    def load(self) -> Callable[..., Any]:
        audit.sightings().read.update(map(str, self._templates))
        with audit.deafened():
            call = CommandCall(self.command, self.folder, self.timeout)
        return call.seeded if SEED in self._names else call.unseeded

    def check_parameters(self, spec: Spec) -> None:
        """A change that never reached the command would be reported as having no effect."""
        sets = list(spec.parameter_sets().values())
        as_json(sets)
        for name in self._names & {PARAMS, OUTPUTS, SEED} & set(spec.baseline):
            raise InputError(
                f"{{{name}}} in the command could mean the parameter {name!r} or shapmill's own "
                f"{name}. Rename the parameter."
            )
        if PARAMS not in self._names:
            changed = {path for other in sets[1:] for path in changed_paths(sets[0], other)}
            self._check_reached(sorted(changed), spec)

    def _check_reached(self, paths: Iterable[tuple[str, ...]], spec: Spec) -> None:
        unseen = [
            dotted(path)
            for path in paths
            if self._names.isdisjoint(dotted(path[: n + 1]) for n in range(len(path)))
        ]
        if unseen:
            strays = self._names - {OUTPUTS, SEED, *named_values(spec.baseline)}
            near = get_close_matches(unseen[0], strays, n=1)
            hint = f" Is {{{near[0]}}} a misspelling?" if near else ""
            raise InputError(
                f"The command never gets {listing(unseen)}, which the study changes. Put "
                f"{{{unseen[0]}}} in an argument or a template, or pass {{params}}.{hint}"
            )
