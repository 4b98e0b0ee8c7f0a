"""Running a program to its end, and leaving none of its processes behind."""

import codecs
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from shapmill.core.errors import InputError, suggest
from shapmill.simulators.child.watchdog import kill_tree
from shapmill.simulators.command.janitor import Janitor

_LOOK_EVERY_SECONDS = 0.1
_LOG_CHARACTERS = 2**20
_MARK = "SHAPMILL_RUN_DIRECTORY"


class Ending(NamedTuple):
    exit_code: int | None  # None if it was stopped
    log: str  # the end of what it printed
    seconds: float


def launch(
    arguments: list[str], folder: Path, janitor: Janitor, should_stop: Callable[[float], bool]
) -> Ending:
    """What it prints is passed on to stderr. `should_stop` is given the seconds that it has run."""
    start = time.monotonic()
    with _start(arguments, folder) as process:
        assert process.stdout
        log = _Log(process.stdout.fileno())
        try:
            janitor.watch(process.pid)
            while process.poll() is None and not should_stop(time.monotonic() - start):
                if log.is_open:
                    log.follow(_LOOK_EVERY_SECONDS)
                else:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_LOOK_EVERY_SECONDS)
        finally:
            exit_code = process.returncode
            _kill(process, folder)
            janitor.watch(None)
        if log.is_open:
            log.follow(0)
    return Ending(exit_code, log.text, time.monotonic() - start)


def find_program(name: str, folder: Path, shown_as: Path) -> str:
    """A name without a slash is looked for on PATH, and then in the folder."""
    if "/" not in name and (installed := shutil.which(name)):
        return installed
    file, shown = folder / Path(name).expanduser(), shown_as / Path(name).expanduser()
    if shutil.which(file):
        return str(file)
    if file.is_file():
        raise InputError(
            f"{shown} is not executable. Run chmod +x on it, or start the command with the "
            "program that runs it."
        )
    if " " in name:
        raise InputError(f"There is no program {name!r}. Give each argument as an item of its own.")
    if "/" in name:
        near = [each.name for each in file.parent.glob("*") if shutil.which(each)]
        hint = suggest(file.name, near) if near else "Compile it first, or say how under `build`."
        raise InputError(f"The program {shown} does not exist. {hint}")
    raise InputError(
        f"The program {name!r} is not on the PATH of {os.uname().nodename}. Install it, load its "
        "module, or give its full path."
    )


def _start(arguments: list[str], folder: Path) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            arguments,
            cwd=folder,
            env=os.environ | {"PWD": str(folder), _MARK: str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise InputError(
            f"{Path(arguments[0]).name} cannot be started: {error.strerror}. A script needs a "
            "first line such as #!/bin/sh, and Unix line endings."
        ) from None


def _kill(process: subprocess.Popen[bytes], folder: Path) -> None:
    if process.returncode is not None:  # a straggler could write into the next run's files
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        return
    kill_tree(process.pid)
    for other in psutil.process_iter():  # a daemon has left the tree, but keeps its environment
        with suppress(psutil.Error):
            if other.environ().get(_MARK) == str(folder):
                other.kill()
    process.wait()


class _Log:
    def __init__(self, descriptor: int) -> None:
        self.text, self.is_open = "", True
        self._descriptor = descriptor
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)

    def follow(self, seconds: float) -> None:
        if self._poll.poll(seconds * 1000):
            content = os.read(self._descriptor, _LOG_CHARACTERS)
            self.is_open = bool(content)
            text = self._decoder.decode(content)
            self.text += text
            if len(self.text) > 2 * _LOG_CHARACTERS:
                self.text = self.text[-_LOG_CHARACTERS:]
            with suppress(OSError, ValueError):  # a closed terminal is no fault of the simulation
                sys.stderr.write(text)
                sys.stderr.flush()
