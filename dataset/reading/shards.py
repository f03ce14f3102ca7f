"""Choose splits and shards, and stream a shard as it was when its dataset was opened.

A rebuild gives new shards the old names, so every read checks that it got the expected shard.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soundshard import storage
from soundshard.core.errors import SoundshardError, UsageError, closest, quoted
from soundshard.dataset.model import Dataset, Shard, Split, open_dataset
from soundshard.dataset.records import framing
from soundshard.dataset.records.compression import decompressed

REMEDY = "Build again to rewrite it."
REPLACED = "was replaced by a build after the dataset was opened. Open the dataset again."


class ShardFile(NamedTuple):
    """One shard of the dataset in `folder`."""

    folder: str
    split: Split
    shard: Shard

    @property
    def path(self) -> str:
        return storage.join(self.folder, self.shard.path)

    @property
    def is_seekable(self) -> bool:
        return self.split.compression == "none"

    def location(self) -> str:
        """Where the file is now. This differs from `path` until a build has moved it there."""
        return self.shard.location(self.folder)

    def check_current(self) -> None:
        """Raise if the published dataset does not list this shard any more."""
        splits = open_dataset(self.folder).splits.values()
        if not any(_is_same(shard, self.shard) for split in splits for shard in split.shards):
            raise SoundshardError(f"{self.path} {REPLACED}")

    def fault(self, what: str) -> SoundshardError:
        """The error for a damaged shard. Raises another if a rebuild is the cause."""
        self.check_current()
        return SoundshardError(f"{self.path}{what}. {REMEDY}")

    def check_size(self) -> None:
        # Twice, because a build may move the file between the two calls.
        entry = storage.stat(self.location()) or storage.stat(self.location())
        if entry is None:
            raise self.fault(" is missing")
        if entry.size != self.shard.bytes:
            raise self.fault(f" has {entry.size:,} bytes instead of {self.shard.bytes:,}")

    def read(self, offset: int, length: int) -> bytes:
        """A range of bytes. The caller must check them against the index."""
        for _ in range(2):  # it may be moved between the two calls
            try:
                return storage.read(self.location(), offset, length)
            except FileNotFoundError:
                continue
        raise self.fault(" is missing")

    def frames(self, crcs: Sequence[int] | None = None) -> Iterator[framing.Frame]:
        """Every record, checked against `crcs`. Without those, dataset.json must list the shard."""
        done = 0
        for is_last_try in (False, True):
            try:
                with storage.reader(self.location()) as file:
                    if crcs is None:  # after opening, since an open file cannot be swapped
                        self.check_current()
                    frames = framing.read_frames(decompressed(file, self.split.compression))
                    for frame in itertools.islice(frames, done, self.shard.records):
                        if crcs is not None and frame.crc != crcs[done]:
                            raise self.damaged(done)
                        done += 1
                        yield frame
                break
            except FileNotFoundError:  # on a store, a move also ends a read that is under way
                if is_last_try:
                    raise self.fault(" is missing") from None
            except storage.StorageError:
                self.check_current()
                if is_last_try:
                    raise
            except framing.DamagedRecordError as error:
                raise self.fault(f": {error}") from None
        if done < self.shard.records:
            raise self.fault(" has too few records")

    def damaged(self, number: int) -> SoundshardError:
        return self.fault(f": record {number:,} is damaged")


class ShardPart(NamedTuple):
    """Some records of one shard. `wanted` is a mask over the records after the first `skip`."""

    file: ShardFile
    skip: int
    wanted: NDArray[np.bool_]

    @property
    def records(self) -> int:
        return int(np.count_nonzero(self.wanted))


def _is_same(one: Shard, other: Shard) -> bool:
    return (one.path, one.sha256) == (other.path, other.sha256)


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


def files_of(folder: str, splits: Mapping[str, Split]) -> list[ShardFile]:
    return [ShardFile(folder, split, shard) for split in splits.values() for shard in split.shards]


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
