"""What any process does in a folder, which shows what compiled code and programs open.

Only Linux can say. Elsewhere there is never any news.
"""

import ctypes
import os
import struct
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from shapmill.simulators.command.study_files import is_users_folder

_READ = 0x1 | 0x10  # inotify's IN_ACCESS, and IN_CLOSE_NOWRITE for a file that is only mapped
_MODIFIED = 0x2
_CREATED = 0x80 | 0x100  # IN_MOVED_TO and IN_CREATE
_IS_FOLDER = 0x40000000
_EVENT = struct.Struct("iIII")
_MOST_FOLDERS = 1000  # a notebook's folder may be a whole home directory


class Activity(NamedTuple):
    read: set[str]
    written: set[str]
    created: set[str]


class FolderWatch:
    def __init__(self, folder: str | None) -> None:
        self._libc = ctypes.CDLL(None)
        self._folders: dict[int, str] = {}
        self._descriptor = -1
        if folder and hasattr(self._libc, "inotify_init1"):
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            self._watch(folder)

    @property
    def can_see(self) -> bool:
        return bool(self._folders)

    def news(self) -> Activity:
        activity = Activity(set(), set(), set())
        with suppress(BlockingIOError):
            while self._folders:
                self._parse(os.read(self._descriptor, 1 << 16), activity)
        return activity

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor, self._folders = -1, {}

    def _parse(self, events: bytes, activity: Activity) -> None:
        stop = 0
        while stop < len(events):
            watch, kind, _, length = _EVENT.unpack_from(events, stop)
            start, stop = stop + _EVENT.size, stop + _EVENT.size + length
            if not length or watch not in self._folders:
                continue
            path = self._folders[watch] + os.sep + os.fsdecode(events[start:stop].rstrip(b"\0"))
            if kind & _CREATED:
                activity.created.add(path)
            if kind & (_CREATED | _MODIFIED):
                activity.written.add(path)
            if kind & _IS_FOLDER and kind & _CREATED and is_users_folder(path):
                activity.read.add(path)  # what happened inside it went unseen
                self._watch(path)
            elif kind & _READ and not kind & _IS_FOLDER:
                activity.read.add(path)

    def _watch(self, top: str) -> None:
        waiting = deque([top])
        while waiting and len(self._folders) < _MOST_FOLDERS:
            folder, kinds = waiting.popleft(), _READ | _MODIFIED | _CREATED
            watch = self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), kinds)
            if watch >= 0 and watch not in self._folders:
                self._folders[watch] = folder
                with suppress(OSError), os.scandir(folder) as entries:
                    waiting += (e.path for e in entries if e.is_dir() and is_users_folder(e.path))
