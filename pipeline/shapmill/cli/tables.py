"""The commands for models run by hand: `next`, `import` and `export`."""

import csv
import json
import sys
from argparse import Namespace

from shapmill.api.exporting import export_table
from shapmill.api.study import Study
from shapmill.api.suggesting import next_coalitions
from shapmill.api.tables import import_table
from shapmill.cli.options import names_in, report_options
from shapmill.cli.reading import store_of
from shapmill.core import checks
from shapmill.core.encoding import encode
from shapmill.core.errors import listing
from shapmill.core.messages import say
from shapmill.core.spreadsheet import as_text
from shapmill.core.units import counted


def suggest(options: Namespace) -> None:
    count = checks.whole_number(options.count, "--count", least=1)
    found = next_coalitions(store_of(options), count, report_options(options))
    if options.format == "json":
        print(json.dumps([encode(vars(each)) for each in found], indent=1))
    elif not found:
        say("No coalition is missing.")
    elif options.format == "csv":
        rows = [["coalition", *found[0].parameters]]
        rows += [[each.coalition, *each.parameters.values()] for each in found]
        cells = ([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        csv.writer(sys.stdout, lineterminator="\n").writerows(cells)
    else:
        for each in found:
            lacking = f" (lacks {listing(each.lacks)})" if each.lacks else ""
            print(each.coalition + " (has failed before)" * each.has_failed + lacking)
            if each.parameters:
                print("  " + ", ".join(f"{k} = {v!r}" for k, v in each.parameters.items()))


def load(options: Namespace) -> None:
    groups = names_in(options.groups) if options.groups else None
    analysis = Study.from_file(options.study).analysis if options.study else None
    added = import_table(options.table, options.store, groups, analysis)
    say(f"Added {counted(added, 'simulation')} to {options.store}.")


def export(options: Namespace) -> None:
    count = export_table(store_of(options), options.file)
    say(f"Wrote {counted(count, 'simulation')} to {options.file}.")
