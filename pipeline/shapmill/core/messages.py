"""What a run has to tell its user."""

import sys
from contextlib import suppress


def say(message: str) -> None:
    with suppress(OSError):  # a closed terminal is no reason to stop a week's run
        print(message, file=sys.stderr, flush=True)
