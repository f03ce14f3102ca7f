"""Get records' bytes back from the work files, in shuffled order, without waiting for each."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from soundshard.configs.errors import SoundshardError
from soundshard.transforms import storage
from soundshard.transforms.records import framing
from soundshard.transforms.storage.local import will_read
from soundshard.transforms.work.references import Reference

_AHEAD = 8

# A reference, and the one that the same shard will want a little later.
Step = tuple[Reference, Reference | None]


class DamagedWorkError(SoundshardError):
    pass


def fetch(work: str, reference: Reference) -> bytes:
    """A record's bytes, checked: a sink would frame damaged ones as valid."""
    file, offset, length, crc = reference
    try:
        data = storage.read(f"{work}/{file}", offset + framing.HEADER_BYTES, length)
    except FileNotFoundError:
        data = b""
    if len(data) != length or framing.checksum(data) != crc:
        raise DamagedWorkError(
            f"{work}/{file}: the record at byte {offset:,} is damaged or gone. "
            "Run the same command again to make it anew."
        )
    return data


def steps(shard: Sequence[Reference]) -> Iterator[Step]:
    for later, reference in enumerate(shard, _AHEAD):
        yield reference, shard[later] if later < len(shard) else None


class Fetcher:
    """Beam's sink asks for one record at a time, so each request says what will come later."""

    def __init__(self, work: str) -> None:
        self._work = work
        self._threads = None if storage.is_local(work) else ThreadPoolExecutor(_AHEAD)
        self._pending: dict[Reference, Future[bytes]] = {}

    def take(self, reference: Reference, later: Reference | None) -> bytes:
        pending = self._pending.pop(reference, None)
        if later and self._threads is None:
            file, offset, length, _ = later
            will_read(f"{self._work}/{file}", offset, length + framing.OVERHEAD)
        elif later and self._threads and len(self._pending) < _AHEAD:
            # A runner that reorders a shard's references fills this up, and so turns it off.
            self._pending[later] = self._threads.submit(fetch, self._work, later)
        return pending.result() if pending else fetch(self._work, reference)
