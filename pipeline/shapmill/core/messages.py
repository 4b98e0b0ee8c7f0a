"""What a run has to tell its user. It goes to the logger "shapmill", and from there to stderr."""

import logging
import sys
from contextlib import suppress


class _Stderr(logging.Handler):
    """Whichever stream is stderr at the time, since notebooks and tests replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a closed terminal is no reason to stop a week's run
            print(self.format(record), file=sys.stderr, flush=True)


_LOGGER = logging.getLogger("shapmill")
_LOGGER.setLevel(_LOGGER.level or logging.INFO)
_LOGGER.addHandler(_Stderr())
_LOGGER.propagate = False  # else `logging.basicConfig()` would show each message twice


def say(message: str, level: int = logging.INFO) -> None:
    # Not through `log`: a simulator in this process may have turned all logging off, and the
    # records that are made during its call count as its own warnings.
    if level >= _LOGGER.getEffectiveLevel():
        _LOGGER.callHandlers(logging.LogRecord(_LOGGER.name, level, "", 0, message, None, None))


def warn(message: str) -> None:
    """Of lost work, or of something that the user should see to."""
    say(message, logging.WARNING)
