"""Write one shard, with its hash, its part of the index and the sums of its features."""

import functools
import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from soundshard import storage
from soundshard.configs.recipe import Recipe
from soundshard.dataset.encoding.recipes import stored_audio
from soundshard.dataset.record import Record, to_table
from soundshard.dataset.records import framing
from soundshard.dataset.records.compression import Compressor
from soundshard.dataset.records.moments import Moments, wants_moments
from soundshard.storage.ahead import map_ahead
from soundshard.storage.intact import force_to_disk, stamp_if_intact
from soundshard.storage.local import read_ranges
from soundshard.transforms.work import blocks, status
from soundshard.transforms.work.blocks import Block, BlockFile, OpenFile
from soundshard.transforms.work.job import Job, RecordFile
from soundshard.transforms.work.shuffle import ExpectedShards, ShardTask

FOLDER = "written"

WriteFrame = Callable[["_Output", bytes], None]  # writes a record's bytes as a TFRecord


def write_shard(job: Job, task: ShardTask, file: OpenFile, write_frame: WriteFrame) -> None:
    """Write the shard of one task. Its bytes depend only on its records and the recipe."""
    shard = _indexed(job, task, file.path)
    for old in job.plan.splits[task.split].published:
        # A shard that would come out the same is not written.
        if old.contents == shard.contents and (stamp := stamp_if_intact(old.path, old)):
            shard = msgspec.structs.replace(old, stamp=stamp, index=shard.index, rows=shard.rows)
            break
    else:
        _write(job, task, shard, _Output(file, job.recipe(task.split)), write_frame)
    blocks.save(job.path(FOLDER, str(task.number)), shard)
    if job.plan.frees_work:
        _free_work(job)


def _indexed(job: Job, task: ShardTask, path: str) -> RecordFile:
    """Write the shard's part of the index, which needs only the references to its records."""
    compression = job.recipe(task.split).output.compression
    shard = RecordFile(split=task.split, path=path, compression=compression)
    contents, offset = xxhash.xxh3_128(compression.encode()), 0
    with BlockFile(job.path("index", blocks.unique_name())) as file:
        for records in _parts(task):
            lines = (
                f"{r.fingerprint} {r.part} {r.length} {r.crc} {r.audio_digest}\n" for r in records
            )
            contents.update("".join(lines).encode())
            table = to_table(records)
            framed_lengths = (record.length + framing.OVERHEAD for record in records)
            *starts, offset = np.cumsum([offset, *framed_lengths])
            table = table.set_column(table.schema.names.index("offset"), "offset", pa.array(starts))
            shard.index.append(file.save_table(table))
            shard.rows += np.array(table["row"], "<u4").tobytes()
            shard.records += len(records)
    shard.contents = contents.hexdigest()
    return shard


def _write(
    job: Job, task: ShardTask, shard: RecordFile, output: "_Output", write_frame: WriteFrame
) -> None:
    recipe, worker = job.recipe(task.split), status.own(job)
    shard.moments = Moments() if wants_moments(recipe) else None
    for records in _parts(task):
        for data in _fetch(records):
            write_frame(output, data)
            if shard.moments is not None:
                shard.moments.add_record(data, recipe.output.features)
            worker.count(status.Phase.WRITE)
    shard.bytes, shard.sha256 = output.close()
    _in_background("forcing").submit(force_to_disk, shard.path)  # or publishing would wait


class _Output:
    """Compresses what it is given, if the recipe says so, and hashes what that gives."""

    def __init__(self, file: OpenFile, recipe: Recipe) -> None:
        self._file, self._sha256, self._compressor = file, hashlib.sha256(), None
        if recipe.output.compression != "none":
            is_dense = stored_audio(recipe) == "flac" and not recipe.features
            self._compressor = Compressor(self._store, recipe.output.compression, is_dense)
        self.write = self._compressor.write if self._compressor else self._store

    def close(self) -> tuple[int, str]:
        if self._compressor:
            self._compressor.finish()
        self._file.close()
        return self._file.size, self._sha256.hexdigest()

    def _store(self, data: bytes) -> None:
        self._sha256.update(data)
        self._file.write(data)


def _parts(task: ShardTask) -> Iterator[list[Record]]:
    return (_bucket(block)[first:end] for block, first, end in task.ranges if first < end)


@storage.build_cache(maxsize=2)
def _bucket(block: Block) -> list[Record]:
    return block.load(list[Record])


def _fetch(records: list[Record]) -> Iterator[bytes]:
    """The bytes of the records. They are checked, or the sink would frame damaged ones as valid."""
    places = [Block(record.file, record.offset, record.length, record.crc) for record in records]
    if all(map(storage.is_local, {place.file for place in places})):
        return map(Block.checked, places, read_ranges([place.range for place in places]))
    return map_ahead(Block.read, places)


def _free_work(job: Job) -> None:
    """Free the work files that only the shards written so far have needed."""
    waiting = _not_freed(job)
    for number in list(waiting):
        if not storage.stat(job.path(FOLDER, str(number))):  # another worker is on it
            break
        _in_background("freeing").submit(storage.delete, waiting.pop(number, []))


@storage.build_cache(maxsize=1)
def _not_freed(job: Job) -> dict[int, list[str]]:
    """By task, the work files that this process has yet to delete. Callers remove entries."""
    return blocks.load(job.path("shards"), ExpectedShards).frees


@functools.cache
def _in_background(purpose: str) -> ThreadPoolExecutor:
    """A thread for slow work on local files. Publishing repeats whatever fails or is missed here.

    It holds no state and needs no settings, so all builds in a process share it.
    """
    return ThreadPoolExecutor(1)
