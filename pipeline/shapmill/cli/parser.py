"""The commands and their options. Nothing slow is imported, so that --help is instant."""

from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Callable
from pathlib import Path

from shapmill.core.version import __version__

_FORMATS = ("text", "json", "csv", "markdown", "latex", "html")
_AddCommand = Callable[[str, str, str], ArgumentParser]


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="shapmill",
        description="How much of the change in each outcome is due to each group of parameters.",
        epilog="Start with: shapmill init roy demo && shapmill run demo/study.toml",
    )
    parser.add_argument("--version", action="version", version=f"shapmill {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(name: str, handler: str, summary: str) -> ArgumentParser:
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        command.set_defaults(handler=handler)
        return command

    _add_running(add)
    _add_reading(add)
    _add_tables(add)
    return parser


def _add_running(add: _AddCommand) -> None:
    init = add("init", "examples:init", "copy an example study into a folder")
    init.add_argument("example", metavar="EXAMPLE", nargs="?", help="leave out to list them")
    init.add_argument(
        "folder", metavar="DIR", nargs="?", type=Path, help="default: the example's name"
    )

    check = add(
        "check", "running:check", "validate a study, run both endpoints and estimate the cost"
    )
    run = add("run", "running:run", "run a study, or resume it, and print its table")
    for command in (check, run):
        study = command.add_argument("study", metavar="STUDY", type=Path, help="a study file")
        study.required = command is check  # --reuse may have taken it for one more store
        command.add_argument(
            "--workers", metavar="N", type=int, help="default: one a core; 0 runs in this process"
        )
        command.add_argument("--seed", metavar="N", type=int, help="default: the store's, or 0")
        command.add_argument(
            "--cluster", metavar="FILE", type=Path, help="a file with a [cluster] table"
        )
    run.add_argument(
        "--store", metavar="PATH", type=Path, help="default: the study's path with .zarr"
    )
    run.add_argument(
        "--budget", metavar="N", type=int, help="estimate from at most N simulations in all"
    )
    run.add_argument(
        "--tolerance",
        metavar="X",
        type=float,
        help="stop when every error is below X times the sum of absolute values",
    )
    run.add_argument(
        "--until-ranked", action="store_true", help="stop when bounds settle the ranking"
    )
    run.add_argument(
        "--method",
        metavar="NAME",
        help="sample by kernel or permutation; a store keeps it until told 'default'",
    )
    _add_rules(run)
    run.add_argument(
        "--retry-failed", action="store_true", help="rerun the simulations that failed"
    )
    run.add_argument(
        "--reuse",
        metavar="STORE",
        type=Path,
        nargs="+",
        action="append",
        default=[],
        help="take the results that apply from other stores",
    )
    run.add_argument(
        "--accept-changes",
        action="store_true",
        help="resume after an edit, if stored results pass being run again",
    )
    run.add_argument("--format", choices=_FORMATS, default="text")

    replay = add("replay", "running:replay", "run one coalition in the foreground")
    replay.add_argument("store", metavar="STORE", type=Path)
    replay.add_argument(
        "coalition", metavar="COALITION", help="such as Labour+Trade, baseline, all, or a mask"
    )
    replay.add_argument(
        "--draw", metavar="N", type=int, help="default: the first that failed, or 0"
    )
    replay.add_argument("--debug", action="store_true", help="open the debugger where it raises")


def _add_reading(add: _AddCommand) -> None:
    status = add("status", "reading:status", "show a store's progress, failures and warnings")
    report = add("report", "reading:report", "print the table from whatever is finished")
    plot = add("plot", "reading:plot", "draw the table as a PNG, PDF or SVG file")
    upcoming = add("next", "tables:suggest", "list the missing coalitions that are worth most")
    for command in (status, report, plot, upcoming):
        command.add_argument("store", metavar="STORE", type=Path)
        command.add_argument(
            "--assume", metavar="FILE", type=Path, help="a file with an [assume] table"
        )
        _add_rules(command)
    status.add_argument("--watch", action="store_true", help="follow a live run, with its table")
    status.add_argument("--all", action="store_true", help="show every failure and warning in full")
    report.add_argument("--format", choices=_FORMATS, default="text")
    report.add_argument(
        "--detail", action="store_true", help="add one-at-a-time effects and interactions"
    )
    report.add_argument("--caption", metavar="TEXT", help="for --format latex")
    report.add_argument("--label", metavar="KEY", help="for --format latex")
    plot.add_argument("file", metavar="FILE", type=Path)
    plot.add_argument("--kind", help="waterfall, bars, bounds, paths, interactions or convergence")
    for command in (report, plot):
        command.add_argument(
            "--join", metavar="A,B", action="append", help="show these groups as one"
        )
        command.add_argument(
            "--no-estimate", action="store_true", help="give only exact values and bounds"
        )
        command.add_argument(
            "--output", metavar="NAME", action="append", help="only this output; may be repeated"
        )
        command.add_argument(
            "--groups", metavar="FILE", type=Path, help="a file with a coarser [groups] table"
        )
        command.add_argument(
            "--derive",
            metavar="NAME=FORMULA",
            action="append",
            help="add an output, such as 'growth=log(gdp)'",
        )
    upcoming.add_argument("--count", "-n", metavar="N", type=int, default=10, help="default: 10")
    upcoming.add_argument("--format", choices=("text", "csv", "json"), default="text")


def _add_rules(command: ArgumentParser) -> None:
    rules = command.add_argument_group("which orders count")
    rules.add_argument(
        "--after", metavar="B=A", action="append", help="those that switch B after A"
    )
    rules.add_argument("--order", metavar="A,B,C", help="that one order")
    rules.add_argument(
        "--hold",
        metavar="C=baseline",
        action="append",
        help="those of the other groups, with C at its baseline or counterfactual",
    )
    rules.add_argument(
        "--feasible-orders",
        action=BooleanOptionalAction,
        help="those that meet no failed or undefined coalition",
    )


def _add_tables(add: _AddCommand) -> None:
    load = add("import", "tables:load", "add a CSV, TSV or xlsx table of results to a store")
    load.add_argument("table", metavar="TABLE", type=Path)
    load.add_argument("--store", metavar="PATH", type=Path, required=True, help="new or existing")
    load.add_argument(
        "--groups", metavar="A,B,C", help="default: the store's, or read from the table"
    )
    load.add_argument(
        "--study", metavar="STUDY", type=Path, help="match parameter columns against this study"
    )

    export = add("export", "tables:export", "write a store's results as a CSV, TSV or xlsx table")
    export.add_argument("store", metavar="STORE", type=Path)
    export.add_argument("file", metavar="FILE", type=Path)
