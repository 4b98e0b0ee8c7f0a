"""One writer at a time, even where locks do not reach from one node to another."""

import errno
import fcntl
import json
import os
import shutil
import socket
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from shapmill.core.errors import InputError, RunError
from shapmill.store.files import STUDY, content_of, make_directory, patiently, sync_directory

_SILENCE_SECONDS = 60
_DRAFTS = ".drafts-"
# lockf cannot tell two holders in one process apart, and either would unlock both.
_held_here: dict[Path, object] = {}


class WriterLock:
    """A lock that the system drops when its process dies, and the only way to change a store.

    Locks can be local to a node on network file systems, so the holder also leaves its host and
    pid in a file that it keeps touching. One that falls silent is displaced, and may yet wake. So
    every change is a rename from or into the holder's own folder, which its successor deletes.
    """

    def __init__(self, store: Path) -> None:
        self._store = store.resolve()
        self._drafts = self._store / STUDY / f"{_DRAFTS}{uuid.uuid4().hex}"
        if _held_here.setdefault(self._store, self) is not self:
            raise _refusal(store)
        try:
            self._acquire(store)
        except BaseException:
            del _held_here[self._store]
            raise
        self._is_released = threading.Event()
        threading.Thread(target=self._show_life, name="shapmill-lock", daemon=True).start()

    def _acquire(self, store: Path) -> None:
        self._file = patiently(lambda: (store / STUDY / "lock").open("ab"))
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
        try:
            self._displace_others()
            self.put(_holder_file(self._store), [json.dumps(holder).encode()], sync=False)
        except BaseException:
            self._file.close()
            raise

    def _displace_others(self) -> None:
        """Of two that come at once, at least one sees the other."""
        self._drafts.mkdir()
        for other in set(self._drafts.parent.glob(f"{_DRAFTS}*")) - {self._drafts}:
            with suppress(FileNotFoundError):
                self.remove(other)

    def put(self, path: Path, parts: Sequence[bytes], sync: bool = True) -> None:
        """After a crash at any moment the file is either as it was or complete."""
        draft = self._drafts / "draft"

        def write() -> None:
            with draft.open("wb", buffering=2**20) as file:
                file.writelines(parts)
                if sync:
                    file.flush()
                    os.fsync(file.fileno())
            make_directory(path.parent)
            draft.replace(path)

        self._while_held(write)
        if sync:
            sync_directory(path.parent)

    def remove(self, path: Path) -> None:
        """A file or a folder."""
        bin_ = self._drafts / uuid.uuid4().hex
        self._while_held(bin_.mkdir)
        self._while_held(lambda: path.rename(bin_ / path.name))
        shutil.rmtree(bin_, ignore_errors=True)

    def _show_life(self) -> None:
        while not self._is_released.wait(_SILENCE_SECONDS / 6):
            with suppress(OSError):
                os.utime(self._drafts)  # which is gone if the holder is now another
                os.utime(_holder_file(self._store))

    def _while_held(self, action: Callable[[], object]) -> None:
        try:
            patiently(action)
        except OSError as error:
            is_held = os.path.exists(self._drafts)  # noqa: PTH110  (Path's raises if it is stale)
            if is_held or error.errno not in (errno.ENOENT, errno.ESTALE):
                raise
            raise RunError(
                f"This run no longer holds {self._store}, and has stopped without touching it. "
                "Another run took it over while this one was silent, or it was moved."
            ) from None

    def release(self) -> None:
        self._is_released.set()
        with suppress(OSError):  # it may be a successor's
            _holder_file(self._store).rename(self._drafts / "holder")
        shutil.rmtree(self._drafts, ignore_errors=True)
        self._file.close()
        del _held_here[self._store]


def current_writer(store: Path) -> str | None:
    """Who is writing to a store, if anyone."""
    try:
        holder = json.loads(content_of(_holder_file(store)))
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
