"""Making sure that nothing a simulator started outlives its worker."""

import os
import signal
from contextlib import suppress
from typing import NoReturn

MARK = "SHAPMILL_CHILD"  # an environment variable, and so inherited by all that a child starts


def kill_descendants(ancestor: int) -> None:
    import psutil

    with suppress(psutil.Error):
        for process in psutil.Process(ancestor).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()


def kill_tree(leader: int) -> None:
    """Kill a process group, and those of its leader's descendants that have left it."""
    kill_descendants(leader)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def kill_marked(mark: str) -> None:
    """Kill what has left both the group and the tree, as a daemon does, but kept the mark."""
    import psutil

    spared = (os.getpid(), os.getpgrp())  # the watchdog has yet to walk the tree from its leader
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid not in spared and process.environ().get(MARK) == mark:
                process.kill()


def exit_when_closed(watched: int) -> NoReturn:
    """The watchdog of a process that runs no simulator itself, for which a thread will do."""
    os.read(watched, 1)
    kill_descendants(os.getpid())
    os._exit(0)


def watch(watched: int) -> None:
    """Kill this process and all that it starts once the other end of a pipe is closed.

    The watchdog is a process, since a simulator stuck in compiled code would starve a thread. It
    is forked twice, so that a simulator which waits for all its children does not wait for it.
    """
    leader = os.getpid()
    if middle := os.fork():
        os.waitpid(middle, 0)
        os.close(watched)
        return
    try:
        if not os.fork():
            os.dup2(watched, 0)
            os.closerange(1, 1 << 16)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            os.read(0, 1)
            kill_marked(os.environ[MARK])
            kill_tree(leader)
    finally:
        os._exit(0)
