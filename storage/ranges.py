"""Read an object on a store as a seekable file, by requests for ranges of it."""

import re
from collections.abc import Callable
from typing import NamedTuple

from soundshard.storage.base import SeekableFile, StorageError
from soundshard.storage.retries import TransientError

_FIRST_BLOCK = 2**16
_GROWTH = 8
_LARGEST_BLOCK = 2**25


class Reply(NamedTuple):
    """What one request brought. A store may ignore the range and send the whole object."""

    data: bytes
    start: int
    object_size: int
    version: str

    def holds(self, position: int) -> bool:
        return 0 <= position - self.start < len(self.data)


def reply_of(data: bytes, content_range: str | None, version: str) -> Reply:
    """Make a `Reply` from a body and its Content-Range header."""
    span = re.fullmatch(r"bytes (\d+)-(-?\d+)/(\d+)", content_range or "")
    if not span:
        return Reply(data, 0, len(data), version)
    first, last, size = map(int, span.groups())
    if len(data) < last + 1 - first:
        raise TransientError("the reply was cut short")
    return Reply(data, first, size, version)


def remote_file(path: str, fetch: Callable[[int, int], Reply]) -> SeekableFile:
    """A file that fetches a small block after a seek, and growing blocks while it is read in order.

    Each block is a finished request, so no connection idles while the caller works, and a
    fault costs one block. The first block is kept, since decoders return to the header.
    """
    first = latest = fetch(0, _FIRST_BLOCK)

    def read_at(position: int, wanted: int) -> memoryview:
        nonlocal latest
        if not (latest.holds(position) or first.holds(position)):
            is_in_order = position == latest.start + len(latest.data)
            ahead = min(len(latest.data) * _GROWTH, _LARGEST_BLOCK) if is_in_order else _FIRST_BLOCK
            reply = fetch(position, max(wanted, ahead))
            if (reply.version, reply.object_size) != (first.version, first.object_size):
                raise StorageError(f"{path} changed while it was being read. Run again.")
            latest = reply
        reply = latest if latest.holds(position) else first
        return memoryview(reply.data)[position - reply.start :][:wanted]

    return SeekableFile(first.object_size, read_at)
