"""The entry point: every expected error becomes one message and an exit status."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from shapmill.cli.parser import build_parser
from shapmill.core.errors import InputError, ShapmillError


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115  (closed by `2>&-`)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        module, _, function = options.handler.partition(":")
        status = getattr(import_module(f"shapmill.cli.{module}"), function)(options)
        sys.stdout.flush()
        return int(status or 0)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ShapmillError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError | PermissionError) else 1
