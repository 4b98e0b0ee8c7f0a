"""One writer at a time."""

import fcntl
import json
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

import psutil

from shapmill.core.errors import InputError
from shapmill.store.files import STUDY, replace_file

_SILENCE_SECONDS = 60
# lockf cannot tell two holders in one process apart, and either would unlock both.
_held_here: dict[Path, object] = {}


class WriterLock:
    """A lock that the system drops when its process dies.

    Locks can be local to a node on network file systems, so the holder also leaves its host and
    pid in a file that it keeps touching.
    """

    def __init__(self, store: Path) -> None:
        self._store = store.resolve()
        if _held_here.setdefault(self._store, self) is not self:
            raise _refusal(store)
        try:
            self._acquire(store)
        except BaseException:
            del _held_here[self._store]
            raise

    def _acquire(self, store: Path) -> None:
        self._file = (store / STUDY / "lock").open("ab")
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            taken = False
        except (BlockingIOError, PermissionError):
            taken = True
        except OSError:  # a file system without locks
            taken = False
        if taken or current_writer(store):
            self._file.close()
            raise _refusal(store)
        holder = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "started": psutil.Process().create_time(),
            "inode": store.stat().st_ino,  # a copy of a live store has no writer
        }
        replace_file(_holder_file(store), json.dumps(holder).encode(), sync=False)

    def keep_alive(self) -> None:
        with suppress(OSError):
            os.utime(_holder_file(self._store))

    def release(self) -> None:
        _holder_file(self._store).unlink(missing_ok=True)
        self._file.close()
        del _held_here[self._store]


def current_writer(store: Path) -> str | None:
    """Who is writing to a store, if anyone."""
    try:
        holder = json.loads(_holder_file(store).read_bytes())
        if holder["host"] != socket.gethostname():
            alive = time.time() - _holder_file(store).stat().st_mtime < _SILENCE_SECONDS
        else:
            process = psutil.Process(holder["pid"])
            is_same = abs(process.create_time() - holder["started"]) < 1
            alive = is_same and process.status() != psutil.STATUS_ZOMBIE
        is_copy = holder["inode"] != store.stat().st_ino
    except (OSError, ValueError, KeyError, TypeError, psutil.Error):
        return None
    return f"process {holder['pid']} on {holder['host']}" if alive and not is_copy else None


def _holder_file(store: Path) -> Path:
    return store / STUDY / "writer.json"


def _refusal(store: Path) -> InputError:
    return InputError(
        f"{store} is already being written by {current_writer(store) or 'another run'}, and a "
        "store takes one writer at a time. Wait for that run or stop it; `status` and `report` "
        "work meanwhile."
    )
