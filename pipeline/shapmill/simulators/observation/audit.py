"""What Python code opens, launches and looks up, as the interpreter itself reports it."""

import glob
import hashlib
import importlib.util
import os
import random
import re
import shlex
import shutil
import stat
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from shapmill.core.modules import is_local

_UNHEARD_READERS = {__name__, "tokenize", "linecache"}  # those two quote source, in a traceback
_ASKING_FOR_OTHERS = ("genericpath", "pathlib")
_system_stat = os.stat


@dataclass
class Sightings:
    """What one call did, by absolute path."""

    read: set[str] = field(default_factory=set)  # before it wrote to them, if it did
    read_back: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    appended: set[str] = field(default_factory=set)
    created: set[str] = field(default_factory=set)
    filled: dict[str, str] = field(default_factory=dict)  # the digest of what it renamed to each
    named: set[str] = field(default_factory=set)  # in the arguments of a program that it launched
    perhaps_read: set[str] = field(default_factory=set)
    copied: dict[str, int] = field(default_factory=dict)  # the date of the copy that it read
    patterns: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)  # variables that a copy has yet to fetch
    modules: dict[str, str] = field(default_factory=dict)  # each one's file
    databases: set[str] = field(default_factory=set)
    took_whole_environment: bool = False
    took_entropy: bool = False  # as a generator does that is given no seed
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
        self.mention(words)
        names = possible_paths(words)
        names |= {found for word in words if word.isidentifier() and (found := shutil.which(word))}
        self.named |= {_absolute(Path(home, name).expanduser()) for name in names}

    def mention(self, arguments: Iterable[str]) -> None:
        """The environment variables that a shell would expand in these."""
        self.variables.update(re.findall(r"\$\{?([A-Za-z_]\w*)", " ".join(arguments)))

    def _connect(self, database: Any) -> None:
        name = os.fsdecode(database).removeprefix("file:").partition("?")[0]
        if name not in ("", ":memory:"):
            self.databases.add(_absolute(name))

    def _load_library(self, name: Any) -> None:
        if name and os.sep in os.fsdecode(name):
            self.read.add(_absolute(name))

    def _open(self, path: Any, mode: str | None, flags: int) -> None:
        opener = sys._getframe(2).f_globals.get("__name__")
        is_walking = opener == "shutil" and mode is None  # by names relative to a descriptor
        if isinstance(path, int) or opener in _UNHEARD_READERS or is_walking:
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

    def _rename(self, draft: Any, path: Any, *_: Any) -> None:
        """A cache is looked for, and then put in place whole."""
        name = _absolute(path)
        is_filling = name not in self.written and (
            name in self.read or glob.escape(name) in self.patterns
        )
        self._write(name)
        if is_filling:
            self.filled[name] = content_digest(draft)

    def _write(self, name: str) -> None:
        self.filled.pop(name, None)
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
    "os.rename": Sightings._rename,
    "glob.glob": lambda seen, pattern, _: seen.patterns.add(_absolute(pattern)),
    "pathlib.Path.glob": lambda seen, path, pattern: seen.patterns.add(_absolute(path / pattern)),
    "subprocess.Popen": lambda seen, _, arguments, folder, _env: seen.launch(arguments, folder),
    "os.posix_spawn": lambda seen, _, arguments, _env: seen.launch(arguments),
    "os.system": Sightings.launch,
    "sqlite3.connect": Sightings._connect,
    "ctypes.dlopen": Sightings._load_library,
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
    before = _is_listening, _bystanders, os.stat, vars(random)["_urandom"]
    _is_listening, _bystanders = True, bystanders
    os.stat, vars(random)["_urandom"] = _stat, _urandom  # the interpreter reports neither
    try:
        yield
    finally:
        _is_listening, _bystanders, os.stat, vars(random)["_urandom"] = before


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


def possible_paths(arguments: Iterable[str]) -> set[str]:
    """Each argument, and the value in one such as `--data=PATH`."""
    return {part for each in arguments for part in (each, each.partition("=")[2]) if part}


def content_digest(path: str) -> str:
    """Of every byte, and empty for what is no file."""
    with suppress(OSError):
        if stat.S_ISREG(_system_stat(path).st_mode):
            with open(path, "rb") as file:  # noqa: PTH123  (pathlib would be heard)
                return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if _is_listening and event in _EVENTS and is_heard():
        # An error here would become the simulator's. It will hear of a bad argument anyway.
        with suppress(OSError, TypeError, ValueError, RuntimeError):
            _EVENTS[event](sightings(), *arguments)


def _stat(path: Any, **options: Any) -> os.stat_result:
    """A model may do one thing or another as a file is there or not."""
    if is_heard() and not (isinstance(path, int) or options.get("dir_fd")) and _is_asked_by_user():
        with suppress(OSError, TypeError, ValueError):
            sightings().patterns.add(glob.escape(_absolute(path)))
    return _system_stat(path, **options)


def _is_asked_by_user() -> bool:
    frame = sys._getframe(2)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_ASKING_FOR_OTHERS):
        frame = frame.f_back
    # By names alone, since looking at the file would lead back here.
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    is_installed = "-packages" in frame.f_code.co_filename
    return not (is_installed or package == "shapmill" or package in sys.stdlib_module_names)


def _urandom(count: int) -> bytes:
    if is_heard():
        sightings().took_entropy = True
    return os.urandom(count)


class _WatchedEnvironment(os._Environ[str]):
    def __getitem__(self, name: str) -> str:
        if is_heard() and isinstance(name, str):
            seen = sightings()
            # Copying the whole environment is no use of each variable.
            if name not in seen.listed:
                seen.variables.add(name)
            seen.listed.discard(name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        if is_heard():
            sightings().took_whole_environment = True
            sightings().listed.update(super().__iter__())
        return super().__iter__()


@cache
def _install() -> None:
    sys.addaudithook(_hear)
    for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        abilities.update([_stat] * (_system_stat in abilities))
    if type(os.environ) is os._Environ:
        os.environ.__class__ = _WatchedEnvironment


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))  # noqa: PTH100


def _drop_if_doubtful(bytecode: str) -> None:
    """Python's cache misses an edit that keeps a file's size and falls in the same second."""
    source, cached = Path(importlib.util.source_from_cache(bytecode)), Path(bytecode)
    if cached.stat().st_mtime < source.stat().st_mtime + 1 and is_local(str(source)):
        cached.unlink()
