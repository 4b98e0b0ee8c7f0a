"""Studies whose results were made elsewhere, and come as a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shapmill.analysis.analysis import Analysis
from shapmill.api.importing import add_table, stored_study
from shapmill.api.kinds import analysis_of
from shapmill.api.reporting import result_of
from shapmill.api.resuming import StorePath
from shapmill.core.errors import InputError, listing
from shapmill.core.messages import say
from shapmill.problems.mixes import switch_names
from shapmill.problems.spec import Spec
from shapmill.reports.result import Result


def spec_of_table(path: Path, groups: Any) -> Spec:
    """For a table that comes without parameters, and perhaps without its groups' names."""
    from shapmill.tables.reading import read_table

    if groups is None:
        groups = read_table(path).groups
        say(f"Taking the groups to be {listing(groups)}.")
        if all("@" in group for group in groups):
            say("If these are groups of scenarios, import with --study to compare the scenarios.")
    return Spec.of_names(groups)


def run_table(path: Path, store: StorePath | None, analysis: Analysis) -> Result:
    manifest, table, _ = add_table(path, store, analysis, is_source=True)
    return result_of(manifest, table, store)


def import_table(
    path: Path, store: Path, groups: Sequence[str] | None = None, analysis: Analysis | None = None
) -> int:
    """Add a table's rows to a new or existing store. Returns how many were new or filled in."""
    if analysis is None and (snapshot := stored_study(store)):
        analysis = analysis_of(snapshot.manifest)
    analysis = analysis or Analysis(spec_of_table(path, groups))
    names = switch_names(analysis.spec)
    if groups is not None and set(groups) != set(names):
        raise InputError(
            f"The groups are {listing(names)}, not {listing(groups)}. Leave out --groups."
        )
    return add_table(path, store, analysis)[2]
