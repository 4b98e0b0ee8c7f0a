"""The commands that only read a store: `status`, `report` and `plot`."""

import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from shapmill.api import reporting
from shapmill.api.diagnostics import diagnostic_lines
from shapmill.api.kinds import mixer_of
from shapmill.api.status import failure_lines, progress_lines
from shapmill.api.toml_files import read_section
from shapmill.core.errors import InputError
from shapmill.core.messages import say
from shapmill.reports.result import Result
from shapmill.store.lock import current_writer

_WATCH_SECONDS = 2
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def status(options: Namespace) -> None:
    store = store_of(options)
    if options.watch:
        _watch(store, assumptions_of(options))
        return
    snapshot = reporting.read(store)
    lines = [
        *progress_lines(store, snapshot),
        *diagnostic_lines(snapshot.table, mixer_of(snapshot.manifest), options.all),
        *failure_lines(store, snapshot, options.all),
    ]
    print("\n".join(lines))


def report(options: Namespace) -> None:
    result = _result(options)
    sys.stdout.write(
        result.render(
            options.format,
            detail=options.detail,
            output=options.output,
            caption=options.caption,
            label=options.label,
        )
    )


def plot(options: Namespace) -> None:
    _result(options).plot(options.file, kind=options.kind, output=options.output)
    say(f"Wrote {options.file}.")


def store_of(options: Namespace) -> Path:
    """A study file stands for its default store."""
    store: Path = options.store
    return store.with_suffix(".zarr") if store.suffix == ".toml" and store.is_file() else store


def assumptions_of(options: Namespace) -> dict[str, Any] | None:
    return read_section(options.assume, "assume") if options.assume else None


def _result(options: Namespace) -> Result:
    derive = {}
    for definition in options.derive or ():
        name, equals, formula = definition.rpartition("=")
        if equals and not name.strip():
            raise InputError(f"--derive takes NAME=FORMULA, not {definition!r}.")
        derive[name.strip() or formula.strip()] = formula
    groups = read_section(options.groups, "groups") if options.groups else None
    return reporting.report(
        store_of(options), assumptions_of(options), groups=groups, derive=derive or None
    )


def _watch(store: Path, assume: dict[str, Any] | None) -> None:
    """Show the table each time that it changes, until the run ends."""
    shown = None
    while True:
        started, is_live = time.monotonic(), current_writer(store) is not None
        snapshot = reporting.read(store)
        if (state := (len(snapshot.table.status), is_live)) != shown:
            result = reporting.result_of(snapshot.manifest, snapshot.table, is_live, assume=assume)
            start = _CLEAR_SCREEN if sys.stdout.isatty() else ""
            print(
                start + "\n".join(progress_lines(store, snapshot)),
                result,
                sep="\n\n",
                end="\n\n",
                flush=True,
            )
            shown = state
        if not is_live:
            return
        # Watching must not take a core from the run.
        time.sleep(max(_WATCH_SECONDS, 4 * (time.monotonic() - started)))
