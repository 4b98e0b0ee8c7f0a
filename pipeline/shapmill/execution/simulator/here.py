"""Loading a simulator into this process, and putting things back afterwards."""

import ctypes
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from shapmill.core.errors import InputError
from shapmill.core.modules import is_local
from shapmill.execution.simulator.caller import Caller, Job, load_error
from shapmill.execution.simulator.functions import NamedFunction
from shapmill.execution.simulator.objects import GivenFunction


@contextmanager
def loaded_here(job: Job) -> Iterator[Caller]:
    """The simulator, as a worker's child would have it."""
    simulator = job.simulator
    with ExitStack() as stack:
        if isinstance(simulator.source, NamedFunction):
            stack.enter_context(_fresh_modules(simulator.search_path))
        if isinstance(simulator.source, GivenFunction):
            stack.enter_context(simulator.source.running_here())
        stack.enter_context(_replaced(sys.path, [*simulator.search_path, *sys.path]))
        stack.enter_context(_replaced(sys.argv, sys.argv[:1]))
        stack.enter_context(chdir(simulator.folder))
        importlib.invalidate_caches()
        try:
            with printing_to_stderr():
                caller = Caller(job)
        except (Exception, SystemExit) as error:
            raise InputError(load_error(error)) from error
        yield caller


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
    set_aside, before = _remove_modules(folders), set(sys.modules)
    try:
        yield
    finally:
        for name in set(sys.modules) - before:
            if _is_users_source(sys.modules[name]):
                del sys.modules[name]
        sys.modules.update(set_aside)


def _remove_modules(folders: list[str]) -> dict[str, Any]:
    def is_in_folders(top: str) -> bool:
        return any(Path(folder, top + end).exists() for folder in folders for end in ("", ".py"))

    names = [name for name, module in list(sys.modules.items()) if _is_users_source(module)]
    theirs = (name for name in names if name != "__main__" and is_in_folders(name.split(".")[0]))
    return {name: sys.modules.pop(name) for name in theirs}


def _is_users_source(module: object) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and file.endswith(".py") and is_local(file)
