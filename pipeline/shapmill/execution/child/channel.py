"""Messages between a worker and its child, over pipes."""

import os
import pickle
import select
import struct
from typing import Any

_LENGTH = struct.Struct("<Q")
_TAIL_BYTES = 4000


def send(descriptor: int, *message: Any) -> None:
    content = pickle.dumps(message, protocol=5)
    rest = memoryview(_LENGTH.pack(len(content)) + content)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


class Inbox:
    """Never blocks on half a message, which is what a crash can leave."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        self._buffer = bytearray()
        self.is_closed = False

    def receive(self, timeout: float) -> list[Any]:
        """The messages that the next bytes complete, waiting up to `timeout` for those."""
        if self._poll.poll(max(timeout, 0) * 1000):
            content = os.read(self._descriptor, 1 << 20)
            self.is_closed = not content
            self._buffer += content
        messages, start = [], 0
        while len(self._buffer) >= (body := start + _LENGTH.size):
            stop = body + _LENGTH.unpack_from(self._buffer, start)[0]
            if len(self._buffer) < stop:
                break
            messages.append(pickle.loads(self._buffer[body:stop]))
            start = stop
        del self._buffer[:start]
        return messages


def tail(descriptor: int) -> str:
    """The end of what has been written to a file."""
    start = max(0, os.fstat(descriptor).st_size - _TAIL_BYTES)
    return os.pread(descriptor, _TAIL_BYTES, start).decode(errors="replace")
