"""Files that a simulator holds open, which a fork would share with its original."""

import os
from contextlib import suppress

import psutil


class OpenFiles:
    def __init__(self) -> None:
        self._files = []
        with suppress(psutil.Error, OSError):
            # Only Linux gives the mode and the position.
            self._files = [
                f for f in psutil.Process().open_files() if f.fd > 2 and hasattr(f, "mode")
            ]

    @property
    def are_written(self) -> bool:
        return any(file.mode != "r" for file in self._files)

    def detach(self, is_rerun: bool) -> None:
        """In a fork: read from a position of its own, and let no rerun add to the output."""
        for file in self._files:
            if file.mode == "r" or (is_rerun and file.mode in ("w", "a")):
                with suppress(OSError):
                    if not os.path.samestat(os.fstat(file.fd), os.stat(file.path)):  # noqa: PTH116
                        continue
                    if file.mode == "r":
                        own = os.open(file.path, os.O_RDONLY)
                    else:
                        own = os.open(os.devnull, os.O_WRONLY)
                    os.lseek(own, file.position, os.SEEK_SET)
                    os.dup2(own, file.fd)
                    os.close(own)
