"""A sleeping copy of this process, which forks for each call that must start afresh."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

import psutil

from shapmill.simulators.child.channel import Inbox, send
from shapmill.simulators.child.watchdog import exit_when_closed, kill_tree

Work = Callable[[Any, Callable[..., None]], None]  # given a request, and a way to send messages


class Spare:
    def __init__(self, work: Work) -> None:
        their_watched, self._watched = os.pipe()
        their_requests, self._requests = os.pipe()
        self._replies, their_replies = os.pipe()
        with warnings.catch_warnings(action="ignore"):  # of threads, which `is_safe` is about
            middle = os.fork()
        if not middle:
            try:
                # Twice, so that a simulator which waits for all its children does not wait for it.
                with warnings.catch_warnings(action="ignore"):
                    is_spare = not os.fork()
                if is_spare:
                    self.close()
                    _serve(work, their_watched, their_requests, their_replies)
            finally:
                os._exit(0)
        # A fork has none of its parent's other threads. BLAS has just stopped its own for that.
        self.is_safe = psutil.Process().num_threads() <= threading.active_count()
        with suppress(ChildProcessError):
            os.waitpid(middle, 0)
        for descriptor in (their_watched, their_requests, their_replies):
            os.close(descriptor)
        self._inbox = Inbox(self._replies)

    def run(self, request: Any, patience: float) -> Generator[Any, None, None]:
        """The fork's messages, from ("calling", pid) to ("ended", exit code) if all goes well."""
        deadline, fork = time.monotonic() + patience, None
        try:
            with suppress(BrokenPipeError):
                send(self._requests, request)
            while not self._inbox.is_closed and time.monotonic() < deadline:
                for message in self._inbox.receive(1):
                    fork = {"calling": message[1], "ended": None}.get(message[0], fork)
                    yield message
                    if message[0] == "ended":
                        return
        finally:
            if fork:
                kill_tree(fork)
                with suppress(ProcessLookupError):
                    os.kill(fork, signal.SIGKILL)
                self._skip_to_end()

    def close(self) -> None:
        for descriptor in (self._watched, self._requests, self._replies):
            os.close(descriptor)

    def _skip_to_end(self) -> None:
        while not self._inbox.is_closed:
            if any(kind == "ended" for kind, *_ in self._inbox.receive(1)):
                return


def _serve(work: Work, watched: int, requests: int, replies: int) -> None:
    for number in (signal.SIGINT, signal.SIGHUP):  # the original decides what those mean
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=exit_when_closed, args=[watched], daemon=True).start()
    inbox = Inbox(requests)
    while not inbox.is_closed:
        for (request,) in inbox.receive(60):
            _relay(work, request, replies)
    exit_when_closed(watched)


def _relay(work: Work, request: Any, replies: int) -> None:
    """Only whole messages are passed on, since a fork that is killed may leave half of one."""
    ours, theirs = os.pipe()
    with warnings.catch_warnings(action="ignore"):
        fork = os.fork()
    if not fork:
        try:
            work(request, lambda *message: send(theirs, *message))
        finally:
            os._exit(0)
    os.close(theirs)
    send(replies, "calling", fork)
    inbox, ended = Inbox(ours), (0, 0)
    while True:
        has_ended = bool(ended[0])  # a process that it started may keep the pipe open
        for message in inbox.receive(0 if has_ended else 0.1):
            send(replies, *message)
        if has_ended:
            break
        ended = os.waitpid(fork, 0 if inbox.is_closed else os.WNOHANG)
    os.close(ours)
    send(replies, "ended", os.waitstatus_to_exitcode(ended[1]))
