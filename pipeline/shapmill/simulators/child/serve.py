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
from functools import partial
from pathlib import Path
from typing import Any

from shapmill.core.errors import InputError
from shapmill.core.tasks import Diagnostics, Failure, Tasks
from shapmill.simulators.caller import Outcome, load_error, printed_warnings
from shapmill.simulators.child.channel import Inbox, send, tail
from shapmill.simulators.child.endings import users_stack
from shapmill.simulators.isolation.folders import PrivateFolder
from shapmill.simulators.isolation.host import Host
from shapmill.simulators.isolation.measures import Isolation
from shapmill.simulators.observation import audit
from shapmill.simulators.observation.observer import Observer

# A driver killed while using a shared cluster cannot say that it is done.
_IDLE_SECONDS = 3600
_MOST_SEARCHED_BYTES = 2**22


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
            host, private = _load(replies, *setup)
        except BaseException as error:
            send(replies, "broken", load_error(error))
            return
        send(replies, "observed", host.observer.outbox.take())
        send(replies, "ready", host.caller.takes_seed)
        try:
            for batch in messages:
                _run(host, private, replies, (output, stacks), *batch)
        except InputError as error:
            send(replies, "broken", str(error))


def _run(
    host: Host,
    private: PrivateFolder | None,
    replies: int,
    records: tuple[int, int],
    tasks: Tasks,
    deadline: float,
    isolation: Isolation,
) -> None:
    previous, left, is_late = None, len(tasks), False
    outbox, (output, stacks) = host.observer.outbox, records
    for outcome in host.outcomes(tasks, isolation):
        ending, left = outcome.ending, left - outcome.tasks
        if isinstance(ending, Failure):
            ending = _with_evidence(ending, output, stacks)
        if os.lseek(output, 0, os.SEEK_END):
            outcome = _with_printed_warnings(outcome, output)
            os.ftruncate(output, 0)
        if private:
            private.publish()
        if outbox.has_news:
            send(replies, "observed", outbox.take())
        send(replies, "outcome", None if ending is previous else ending, *outcome[1:])
        previous = ending
        if is_late := time.monotonic() > deadline:
            break
    send(replies, "end", not left or is_late)  # else it has been used, and cannot fork


def _messages(inbox: Inbox) -> Iterator[Any]:
    idle_since = time.monotonic()
    while not inbox.is_closed and time.monotonic() - idle_since < _IDLE_SECONDS:
        for message in inbox.receive(60):
            yield message
            idle_since = time.monotonic()


def _load(
    replies: int,
    search_path: list[str],
    began: float,
    is_private: bool,
    is_python: bool,
    job: bytes,
) -> tuple[Host, PrivateFolder | None]:
    private = PrivateFolder(Path(search_path[0])) if is_private else None
    if private:
        search_path = list(map(private.moved, search_path))
        audit.on_append = private.share
    with suppress(OSError):  # a function sent by value needs no shared file system
        os.chdir(search_path[0])
    sys.path[:0] = search_path
    del sys.argv[1:]
    observer = Observer(search_path, began, is_python)
    with audit.listening():
        unpacked, restoration = pickle.loads(job)
    if private:
        unpacked = replace(unpacked, simulator=unpacked.simulator.moved(search_path))
    return Host(unpacked, observer, restoration, partial(send, replies)), private


def _with_printed_warnings(outcome: Outcome, output: int) -> Outcome:
    """Those of compiled code and of programs. What was logged has been both noted and printed."""
    said = outcome.diagnostics or Diagnostics()
    noted = [" ".join(text.rpartition(": ")[2].split()) for text in said.warnings]
    lines = printed_warnings(os.pread(output, _MOST_SEARCHED_BYTES, 0).decode(errors="replace"))
    more = tuple(dict.fromkeys(line for line in lines if not any(text in line for text in noted)))
    return (
        outcome._replace(diagnostics=replace(said, warnings=said.warnings + more))
        if more
        else outcome
    )


def _with_evidence(failure: Failure, output: int, stacks: int) -> Failure:
    stack = users_stack(stacks)  # of a fork that crashed
    os.ftruncate(stacks, 0)
    return replace(
        failure,
        traceback=failure.traceback or stack,
        output_tail=failure.output_tail or tail(output),
    )
