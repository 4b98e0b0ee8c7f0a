"""Sharing a large file between runs without letting any of them write to it.

While a read lease is held on a file, Linux makes whoever opens it for writing wait. That leaves
time to kill the run and start it again with a copy of its own.
"""

import fcntl
import os
import signal
import sys
from pathlib import Path

_MOST_LEASES = 500  # each holds a file open


class Leases:
    def __init__(self) -> None:
        self._held: dict[str, int] = {}

    def take(self, name: str, file: Path) -> bool:
        """False where there are no leases: on macOS, and on most network file systems."""
        if sys.platform != "linux" or len(self._held) >= _MOST_LEASES:
            return False
        descriptor = os.open(file, os.O_RDONLY)
        try:
            # The default signal, SIGIO, would end this process. This one is ignored.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError:
            os.close(descriptor)
            return False
        self._held[name] = descriptor
        return True

    def wanted_for_writing(self) -> list[str]:
        return [
            name
            for name, descriptor in self._held.items()
            if fcntl.fcntl(descriptor, fcntl.F_GETLEASE) != fcntl.F_RDLCK
        ]

    def release(self, name: str) -> None:
        os.close(self._held.pop(name))

    def release_all(self) -> None:
        for name in list(self._held):
            self.release(name)
