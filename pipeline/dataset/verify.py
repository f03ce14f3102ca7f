"""Read a whole dataset back and check it against what was published."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from soundshard.configs.errors import SoundshardError, listed, quoted
from soundshard.configs.recipe import Compression
from soundshard.pipeline.cores import usable_cores
from soundshard.pipeline.dataset import ownership
from soundshard.pipeline.dataset.model import Dataset, File, Shard, open_dataset
from soundshard.pipeline.dataset.published import Published, sha256_of
from soundshard.transforms import storage
from soundshard.transforms.records import framing
from soundshard.transforms.records.compression import decompressed
from soundshard.transforms.storage.ahead import map_ahead
from soundshard.transforms.storage.hashing import HashingReader


@dataclass(frozen=True)
class Verified:
    shards: int
    records: int
    bytes: int


def verify(out: str | os.PathLike[str]) -> Verified:
    """Check every hash, checksum and count. Raises SoundshardError, naming all that is at fault."""
    folder = storage.absolute(out)
    published = Published(folder, open_dataset(folder))
    dataset, expected = published.dataset, _indexed_records(published)
    shards = [(s, split.compression) for split in dataset.splits.values() for s in split.shards]

    def check(item: tuple[Shard, Compression]) -> str | None:
        return _shard_fault(folder, *item, expected.get(item[0].path, []))

    faults = [
        *map_ahead(check, shards, usable_cores() if storage.is_local(folder) else 8),
        *map_ahead(lambda file: _file_fault(folder, file), dataset.files),
        *_count_faults(dataset),
        *_strays(published),
    ]
    if problems := list(filter(None, faults)):
        raise SoundshardError(
            f"{folder} is damaged:\n{listed(problems)}\nBuild again to rewrite what is damaged."
        )
    records, size = sum(s.records for s, _ in shards), sum(s.bytes for s, _ in shards)
    return Verified(len(shards), records, size)


def _indexed_records(published: Published) -> dict[str, list[tuple[str, int]]]:
    """Each shard's ids and checksums, in order. A damaged index is reported as a file."""
    records = defaultdict(list)
    if published.index:
        columns = map(published.index.column, ("shard", "id", "crc"))
        for shard, record_id, crc in zip(*columns, strict=True):
            records[shard].append((record_id, crc))
    return records


def _shard_fault(
    folder: str, shard: Shard, compression: Compression, expected: list[tuple[str, int]]
) -> str | None:
    count = 0
    try:
        with storage.reader(storage.join(folder, shard.path)) as file:
            hashing = HashingReader(file)
            for frame in framing.read_frames(decompressed(hashing, compression)):
                if count < len(expected) and frame.crc != expected[count][1]:
                    return (
                        f"{shard.path}: record {count:,} at byte {frame.offset:,} is not "
                        f"{quoted(expected[count][0])}, which the index has there."
                    )
                count += 1
            sha256 = hashing.finish()
    except FileNotFoundError:
        return f"{shard.path} is missing."
    except framing.DamagedRecordError as error:
        known = f" Its id is {quoted(expected[count][0])}." if count < len(expected) else ""
        return f"{shard.path}: {error}.{known}"
    if count != shard.records:
        return f"{shard.path} holds {count:,} records, not {shard.records:,}."
    if sha256 != shard.sha256:
        return f"{shard.path} does not have the SHA-256 that dataset.json gives."
    return None


def _file_fault(folder: str, file: File) -> str | None:
    try:
        is_sound = sha256_of(storage.join(folder, file.path)) == file.sha256
    except FileNotFoundError:
        return f"{file.path} is missing."
    return None if is_sound else f"{file.path} does not have the SHA-256 that dataset.json gives."


def _count_faults(dataset: Dataset) -> Iterator[str]:
    for name, split in dataset.splits.items():
        if (held := sum(shard.records for shard in split.shards)) != split.records:
            yield f"dataset.json gives {name} {split.records:,} records, but its shards {held:,}."
    counts = dataset.counts
    if counts.rows != counts.kept + counts.filtered + counts.rejected:
        yield "dataset.json: the kept, filtered and rejected rows do not add up to all rows."
    if counts.kept != sum(split.counts.kept for split in dataset.splits.values()):
        yield "dataset.json: the splits' kept rows do not add up to all kept rows."


def _strays(published: Published) -> Iterator[str]:
    patterns = [split.pattern for split in published.dataset.splits.values()]
    for name in ownership.foreign_files(published.folder, (), published, patterns):
        yield f"{name} is not part of the dataset, but a reader would take it for a shard."
