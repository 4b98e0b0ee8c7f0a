"""The commands that only read a store: `status`, `report` and `plot`."""

import sys
import time
from argparse import Namespace
from pathlib import Path

from shapmill.analysis.analysis import Scope
from shapmill.api import reporting
from shapmill.api.diagnostics import diagnostic_lines
from shapmill.api.kinds import mixer_of
from shapmill.api.options import Options
from shapmill.api.status import failure_lines, progress_lines
from shapmill.cli.options import report_options
from shapmill.core.messages import say
from shapmill.reports.result import Result
from shapmill.store.lock import current_writer

_WATCH_SECONDS = 2
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def status(options: Namespace) -> None:
    store = store_of(options)
    if options.watch:
        _watch(store, report_options(options))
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
            caption=options.caption,
            label=options.label,
        )
    )


def plot(options: Namespace) -> None:
    _result(options).plot(options.file, kind=options.kind)
    say(f"Wrote {options.file}.")


def store_of(options: Namespace) -> Path:
    """A study file stands for its default store."""
    store: Path = options.store
    return store.with_suffix(".zarr") if store.suffix == ".toml" and store.is_file() else store


def _result(options: Namespace) -> Result:
    asked = report_options(options)
    return reporting.report_of(store_of(options), asked, options.output, is_fleeting=True)


def _watch(store: Path, options: Options) -> None:
    """Show the table each time that it changes, until the run ends."""
    shown = None
    while True:
        started, is_live = time.monotonic(), current_writer(store) is not None
        snapshot = reporting.read(store)
        if (state := (len(snapshot.table.status), is_live)) != shown:
            scope = Scope(is_brief=is_live, store=None if is_live else str(store))
            result = Result(
                reporting.decomposition_of(
                    snapshot.manifest, snapshot.table, options, scope, is_fleeting=True
                )
            )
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
