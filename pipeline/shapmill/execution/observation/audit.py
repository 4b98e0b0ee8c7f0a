"""What Python code opens, launches and looks up, as the interpreter itself reports it."""

import importlib.util
import os
import shlex
import shutil
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from shapmill.core.modules import is_local

_QUOTING_SOURCE = {"tokenize", "linecache"}  # for a traceback or a warning


@dataclass
class Sightings:
    """What one call did, by absolute path."""

    read: set[str] = field(default_factory=set)  # before it wrote to them, if it did
    read_back: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    appended: set[str] = field(default_factory=set)
    created: set[str] = field(default_factory=set)
    named: set[str] = field(default_factory=set)  # in the arguments of a program that it launched
    perhaps_read: set[str] = field(default_factory=set)
    copied: dict[str, int] = field(default_factory=dict)  # the date of the copy that it read
    patterns: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    modules: dict[str, str] = field(default_factory=dict)  # each one's file
    took_whole_environment: bool = False
    launched_in: set[str] = field(default_factory=set)

    def launch(self, arguments: Any, folder: Any = None) -> None:
        home = _absolute(folder or ".")
        self.launched_in.add(home)
        self.took_whole_environment = True
        given = arguments if isinstance(arguments, list | tuple) else [arguments]
        words = [os.fsdecode(argument) for argument in given]
        for line in words[-1:] if len(words) == 1 or "-c" in words else ():
            with suppress(ValueError):
                words = [*words, *shlex.split(line)]
        names = {part for word in words for part in (word, word.partition("=")[2]) if part}
        names |= {found for word in words if word.isidentifier() and (found := shutil.which(word))}
        self.named |= {_absolute(Path(home, name).expanduser()) for name in names}

    def _open(self, path: Any, _mode: Any, flags: int) -> None:
        if isinstance(path, int) or sys._getframe(2).f_globals.get("__name__") in _QUOTING_SOURCE:
            return
        name = _absolute(path)
        if name.endswith(".pyc"):
            _drop_if_doubtful(name)
        elif flags & os.O_APPEND:
            self.appended.add(name)
            on_append(name)
        else:
            if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                (self.read_back if name in self.written else self.read).add(name)
            if flags & (os.O_WRONLY | os.O_RDWR):
                self._write(name)

    def _write(self, name: str) -> None:
        self.written.add(name)
        if not os.path.lexists(name):
            self.created.add(name)

    def _list(self, path: Any) -> None:
        is_import = str(sys._getframe(2).f_globals.get("__name__")).count("importlib")
        if not (isinstance(path, int) or is_import):
            self.patterns.add(_absolute(Path(os.fsdecode(path or "."), "*")))


_EVENTS: dict[str, Callable[..., None]] = {
    "open": Sightings._open,
    "os.listdir": Sightings._list,
    "os.scandir": Sightings._list,
    "os.rename": lambda seen, _old, new, *_: seen._write(_absolute(new)),
    "glob.glob": lambda seen, pattern, _: seen.patterns.add(_absolute(pattern)),
    "pathlib.Path.glob": lambda seen, path, pattern: seen.patterns.add(_absolute(path / pattern)),
    "subprocess.Popen": lambda seen, _, arguments, folder, _env: seen.launch(arguments, folder),
    "os.posix_spawn": lambda seen, _, arguments, _env: seen.launch(arguments),
    "os.system": Sightings.launch,
}
on_append: Callable[[str], None] = lambda _: None  # noqa: E731
_sightings: Sightings | None = None
_is_listening = False
_bystanders: Collection[int | None] = ()


@contextmanager
def listening(bystanders: Collection[int | None] = ()) -> Iterator[None]:
    """To every thread but the `bystanders`."""
    global _is_listening, _bystanders
    _install()
    before = _is_listening, _bystanders
    _is_listening, _bystanders = True, bystanders
    try:
        yield
    finally:
        _is_listening, _bystanders = before


@contextmanager
def deafened() -> Iterator[None]:
    """For shapmill's own work in the middle of a call."""
    global _is_listening
    before, _is_listening = _is_listening, False
    try:
        yield
    finally:
        _is_listening = before


def sightings() -> Sightings:
    """Those of the present call, to be added to."""
    global _sightings
    _sightings = _sightings or Sightings()
    return _sightings


def take_sightings() -> Sightings | None:
    global _sightings
    taken, _sightings = _sightings, None
    return taken


def is_heard() -> bool:
    return _is_listening and threading.get_ident() not in _bystanders


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if _is_listening and event in _EVENTS and is_heard():
        # An error here would become the simulator's. It will hear of a bad argument anyway.
        with suppress(OSError, TypeError, ValueError, RuntimeError):
            _EVENTS[event](sightings(), *arguments)


class _WatchedEnvironment(os._Environ[str]):
    def __getitem__(self, name: str) -> str:
        if is_heard() and isinstance(name, str):
            sightings().variables.add(name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        if is_heard():
            sightings().took_whole_environment = True
        return super().__iter__()


@cache
def _install() -> None:
    sys.addaudithook(_hear)
    if type(os.environ) is os._Environ:
        os.environ.__class__ = _WatchedEnvironment


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))  # noqa: PTH100


def _drop_if_doubtful(bytecode: str) -> None:
    """Python's cache misses an edit that keeps a file's size and falls in the same second."""
    source, cached = Path(importlib.util.source_from_cache(bytecode)), Path(bytecode)
    if cached.stat().st_mtime < source.stat().st_mtime + 1 and is_local(str(source)):
        cached.unlink()
