"""Get records' bytes back from the work files, in shuffled order, without waiting for each."""

from concurrent.futures import Future, ThreadPoolExecutor

from soundshard.configs.errors import SoundshardError
from soundshard.transforms import storage
from soundshard.transforms.records import framing
from soundshard.transforms.storage.local import will_read
from soundshard.transforms.work.order import Order
from soundshard.transforms.work.references import Reference

_AHEAD = 8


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


class Fetcher:
    """Gives one shard's records, one at a time as Beam's sink asks, and starts on the next few."""

    def __init__(self, work: str, order: Order, shard: int) -> None:
        self.order, self.shard = order, shard
        self.positions = range(order.bounds[shard], order.bounds[shard + 1])
        self._work = work
        self._threads = None if storage.is_local(work) else ThreadPoolExecutor(_AHEAD)
        self._pending: dict[int, Future[bytes]] = {}
        for position in self.positions[:_AHEAD]:
            self._start_on(position)

    def take(self, position: int) -> bytes:
        pending = self._pending.pop(position, None)
        if position + _AHEAD in self.positions:
            self._start_on(position + _AHEAD)
        return pending.result() if pending else fetch(self._work, self.order.reference(position))

    def _start_on(self, position: int) -> None:
        reference = file, offset, length, _ = self.order.reference(position)
        if self._threads is None:
            will_read(f"{self._work}/{file}", offset, length + framing.OVERHEAD)
        elif len(self._pending) < _AHEAD:
            # A runner that reorders a shard's positions fills this up, and so turns it off.
            self._pending[position] = self._threads.submit(fetch, self._work, reference)
