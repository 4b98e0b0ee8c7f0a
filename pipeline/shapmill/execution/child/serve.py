"""The child's own program: load the simulator once, then run each batch that arrives."""

import faulthandler
import os
import pickle
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from shapmill.core.tasks import Failure, Tasks
from shapmill.execution.child.channel import Inbox, send, tail
from shapmill.execution.simulator.caller import Caller, load_error

# A driver killed while using a shared cluster cannot say that it is done.
_IDLE_SECONDS = 3600


def serve(requests: int, replies: int, stacks: int) -> None:
    for descriptor in (requests, replies, stacks):
        os.set_inheritable(descriptor, False)
    faulthandler.enable(stacks)
    faulthandler.register(signal.SIGUSR2, stacks, all_threads=False)
    with suppress(OSError):  # when memory runs out, let the kernel pick us and not the driver
        Path("/proc/self/oom_score_adj").write_text("1000")
    output, messages = os.dup(1), _messages(Inbox(requests))
    for setup in messages:
        try:
            caller = _load(replies, *setup)
        except BaseException as error:
            send(replies, "broken", load_error(error))
            return
        send(replies, "files", caller.files.news())
        send(replies, "ready", caller.takes_seed)
        for tasks, deadline in messages:
            _run(caller, tasks, deadline, replies, output)


def _messages(inbox: Inbox) -> Iterator[Any]:
    idle_since = time.monotonic()
    while not inbox.is_closed and time.monotonic() - idle_since < _IDLE_SECONDS:
        for message in inbox.receive(60):
            yield message
            idle_since = time.monotonic()


def _load(replies: int, folder: str, search_path: list[str], packed_job: bytes) -> Caller:
    with suppress(OSError):  # a function sent by value needs no shared file system
        os.chdir(folder)
    sys.path[:0] = search_path
    del sys.argv[1:]
    return Caller(pickle.loads(packed_job), lambda text: send(replies, "warning", text))


def _run(caller: Caller, tasks: Tasks, deadline: float, replies: int, output: int) -> None:
    previous = None
    for ending, values, seconds, count in caller.outcomes(tasks):
        if isinstance(ending, Failure) and not ending.output_tail:
            ending = replace(ending, output_tail=tail(output))
        if os.lseek(output, 0, os.SEEK_END):
            os.ftruncate(output, 0)
        if news := caller.files.news():
            send(replies, "files", news)
        send(replies, "outcome", None if ending is previous else ending, values, seconds, count)
        previous = ending
        if time.monotonic() > deadline:
            break
    send(replies, "end")
