"""Loading a simulator into this process, and putting things back afterwards."""

import ctypes
import importlib
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout

from shapmill.core.errors import InputError
from shapmill.simulators.caller import load_error
from shapmill.simulators.functions import NamedFunction, is_users_source, remove_modules
from shapmill.simulators.simulator import Simulator

# The working directory, the modules and stdout belong to the whole process.
_turn = threading.RLock()


@contextmanager
def surroundings_of(simulator: Simulator) -> Iterator[None]:
    """Those that a worker's child would give it."""
    with _turn, ExitStack() as stack:
        if isinstance(simulator.source, NamedFunction):
            stack.enter_context(_fresh_modules(simulator.search_path))
        stack.enter_context(_replaced(sys.path, [*simulator.search_path, *sys.path]))
        stack.enter_context(_replaced(sys.argv, sys.argv[:1]))
        stack.enter_context(chdir(simulator.folder))
        importlib.invalidate_caches()
        yield


@contextmanager
def loading() -> Iterator[None]:
    try:
        with printing_to_stderr():
            yield
    except (Exception, SystemExit) as error:
        raise InputError(load_error(error)) from error


@contextmanager
def printing_to_stderr() -> Iterator[None]:
    """Stdout is for results, so turn away even what compiled code and subprocesses print."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(original, 1)
        os.close(original)


@contextmanager
def _replaced(items: list[str], replacement: list[str]) -> Iterator[None]:
    original, items[:] = list(items), replacement
    try:
        yield
    finally:
        items[:] = original


@contextmanager
def _fresh_modules(folders: list[str]) -> Iterator[None]:
    """The user's modules are read anew and left behind: another study may have a `helpers` too."""
    set_aside, before = remove_modules(folders), set(sys.modules)
    try:
        yield
    finally:
        for name in set(sys.modules) - before:
            if is_users_source(sys.modules[name]):
                del sys.modules[name]
        sys.modules.update(set_aside)
