"""Choose splits and shards, and read a shard of the version that was opened.

Later versions give new shards the old names, so every read checks that it got the expected shard.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soundshard import storage
from soundshard.core.errors import SoundshardError, UsageError, closest, quoted
from soundshard.dataset import history
from soundshard.dataset.following import VersionFileLocator
from soundshard.dataset.model import Dataset, Shard, Split
from soundshard.dataset.records import framing
from soundshard.dataset.records.compression import decompressed

REMEDY = "Build again to rewrite it."


class IndexedRecord(NamedTuple):
    """What the index says about a record of a shard."""

    number: int
    offset: int
    length: int
    crc: int


class ShardFile(NamedTuple):
    """One shard of one version of the dataset in `folder`, wherever builds move it."""

    folder: str
    version: int
    split: Split
    shard: Shard
    locator: VersionFileLocator

    @property
    def path(self) -> str:
        return storage.join(self.folder, self.shard.path)

    @property
    def is_seekable(self) -> bool:
        return self.split.compression == "none"

    def fault(self, what: str) -> SoundshardError:
        """The error for a damaged shard. It names the file that was read."""
        path = self.locator.last_seen(self.shard).path
        if path.startswith(storage.join(self.folder, history.FOLDER)):
            return SoundshardError(
                f"{path} ({self.shard.path} of version {self.version}){what}. "
                "Restore it from a backup, or read another version."
            )
        return SoundshardError(f"{path}{what}. {REMEDY}")

    def check_exists(self) -> None:
        if not any(storage.stat(each.path) for each in self.locator.attempts(self.shard)):
            raise self.fault(" is missing")

    def check_size(self) -> None:
        for location in self.locator.attempts(self.shard):
            entry = storage.stat(location.path)
            if entry and entry.size == self.shard.bytes:
                return
        if entry is None:
            raise self.fault(" is missing")
        raise self.fault(f" has {entry.size:,} bytes instead of {self.shard.bytes:,}")

    def read(self, wanted: Sequence[IndexedRecord]) -> list[bytes]:
        """Records of an uncompressed shard, in ascending order, by reading one range."""
        first, end = wanted[0].offset, wanted[-1].offset + wanted[-1].length
        for location in self.locator.attempts(self.shard):
            try:
                block = storage.read(location.path, first + framing.HEADER_BYTES, end - first)
            except FileNotFoundError:
                fault = " is missing"
                continue
            records = []
            for number, offset, length, crc in wanted:
                data = block[offset - first : offset - first + length]
                if framing.checksum(data) != crc:
                    fault = f": record {number:,} is damaged"
                    break
                records.append(data)
            else:
                return records
        raise self.fault(fault)

    def frames(self, crcs: Sequence[int] | None = None) -> Iterator[framing.Frame]:
        """Every record, checked against `crcs`. Without those, dataset.json must list it here."""
        done = 0
        error: SoundshardError | None = None
        for location in self.locator.attempts(self.shard):
            try:
                with storage.reader(location.path) as file:
                    # This is asked after opening, since an open file cannot be swapped unnoticed.
                    if crcs is None and self.locator.look_up_again(self.shard) != location:
                        continue
                    frames = framing.read_frames(decompressed(file, self.split.compression))
                    for frame in itertools.islice(frames, done, self.shard.records):
                        if crcs is not None and frame.crc != crcs[done]:
                            raise framing.DamagedRecordError(f"record {done:,} is damaged")
                        done += 1
                        yield frame
                if done == self.shard.records:
                    return
                error = self.fault(" has too few records")
            except FileNotFoundError:  # on a store, a move also ends a read that is under way
                error = self.fault(" is missing")
            except storage.StorageError as failure:
                error = failure
            except framing.DamagedRecordError as damage:
                error = self.fault(f": {damage}")
        raise error or self.fault(" is missing")


class ShardPart(NamedTuple):
    """Some records of one shard. `wanted` is a mask over the records after the first `skip`."""

    file: ShardFile
    skip: int
    wanted: NDArray[np.bool_]

    @property
    def records(self) -> int:
        return int(np.count_nonzero(self.wanted))


def choose_splits(dataset: Dataset, names: str | Sequence[str] | None) -> dict[str, Split]:
    """The splits of these names, in this order. None means all."""
    if names is None:
        return dataset.splits
    wanted = [names] if isinstance(names, str) else list(names)
    known = ", ".join(map(quoted, dataset.splits))
    if not wanted:
        raise UsageError(f"Name at least one split. The dataset has {known}.")
    for name in wanted:
        if name not in dataset.splits:
            hint = closest(str(name), dataset.splits)
            raise UsageError(
                f"There is no split {quoted(str(name))}. The dataset has {known}.{hint}"
            )
    return {name: dataset.splits[name] for name in wanted}


def files_of(folder: str, splits: Mapping[str, Split], version: int) -> list[ShardFile]:
    locator = VersionFileLocator(folder, version)
    return [
        ShardFile(folder, version, split, shard, locator)
        for split in splits.values()
        for shard in split.shards
    ]


def parts_of(files: Sequence[ShardFile], places: NDArray[np.int64]) -> list[ShardPart]:
    """Divide ascending positions in stored order among the shards that hold them."""
    parts, start = [], 0
    for file in files:
        first, last = places.searchsorted([start, start + file.shard.records])
        if first < last:
            wanted = np.zeros(places[last - 1] + 1 - places[first], bool)
            wanted[places[first:last] - places[first]] = True
            parts.append(ShardPart(file, int(places[first]) - start, wanted))
        start += file.shard.records
    return parts
