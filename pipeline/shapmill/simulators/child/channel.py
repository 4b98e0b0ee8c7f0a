"""Messages between processes, over pipes. Large arrays go from memory to memory without a copy."""

import fcntl
import os
import pickle
import select
import struct
from contextlib import suppress
from typing import Any

import numpy as np

_LENGTH = struct.Struct("<q")  # of a pickle, or negated, of an array that belongs to the next one
_PIPE_BYTES = 2**20  # the most that a pipe holds, and the least for an array to go by itself
_TAIL_BYTES = 4000


def packed(message: Any) -> tuple[bytes, list[memoryview]]:
    """A pickle, and the large arrays that it needs as `buffers`."""
    arrays: list[memoryview] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if (array := buffer.raw()).nbytes > _PIPE_BYTES:
            arrays.append(array)
        return array.nbytes <= _PIPE_BYTES

    return pickle.dumps(message, protocol=5, buffer_callback=is_small), arrays


def send(descriptor: int, *message: Any) -> None:
    content, arrays = packed(message)
    for array in arrays:
        with suppress(OSError, AttributeError):  # only Linux can, and only up to a user's quota
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        _write(descriptor, _LENGTH.pack(-array.nbytes))
        _write(descriptor, array)
    _write(descriptor, _LENGTH.pack(len(content)) + content)


def _write(descriptor: int, content: bytes | memoryview) -> None:
    rest = memoryview(content)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


class Inbox:
    """Never blocks on half a message, which is what a crash can leave."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        self._buffer = bytearray()
        self._arrays: list[memoryview] = []
        self._unfilled: memoryview | None = None  # the end of the last of those
        self.is_closed = False

    def receive(self, timeout: float) -> list[Any]:
        """The messages that the next bytes complete, waiting up to `timeout` for those."""
        while not self.is_closed and self._poll.poll(max(timeout, 0) * 1000):
            if not self._unfilled:
                content = os.read(self._descriptor, _PIPE_BYTES)
                self.is_closed = not content
                self._buffer += content
                return self._complete_messages()
            count = os.readv(self._descriptor, [self._unfilled])
            self.is_closed, self._unfilled, timeout = not count, self._unfilled[count:] or None, 0
        return []

    def _complete_messages(self) -> list[Any]:
        messages, start = [], 0
        while len(self._buffer) >= (body := start + _LENGTH.size):
            length = _LENGTH.unpack_from(self._buffer, start)[0]
            if length < 0:
                start = body + self._begin_array(-length, self._buffer[body : body - length])
            elif len(self._buffer) >= body + length:
                start, arrays, self._arrays = body + length, self._arrays, []
                messages.append(pickle.loads(self._buffer[body:start], buffers=arrays))
            else:
                break
        del self._buffer[:start]
        return messages

    def _begin_array(self, length: int, beginning: bytearray) -> int:
        array = np.empty(length, dtype=np.uint8).data  # numpy asks for huge pages
        array[: len(beginning)] = beginning
        self._arrays.append(array)
        self._unfilled = array[len(beginning) :] or None
        return len(beginning)


def tail(descriptor: int) -> str:
    """The end of what has been written to a file."""
    start = max(0, os.fstat(descriptor).st_size - _TAIL_BYTES)
    return os.pread(descriptor, _TAIL_BYTES, start).decode(errors="replace")
