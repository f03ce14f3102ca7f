"""Beam's own source and sink, which reach files through `storage`.

They gain its kept clients, its retries and its all-or-nothing writes, and no longer take a `[` in a
folder's name for a pattern.
"""

import fnmatch
import functools
import posixpath
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

from soundshard.transforms.quiet_beam import beam  # isort: skip

from apache_beam.io.filesystem import FileMetadata, FileSystem, MatchResult

from soundshard import storage
from soundshard.transforms.work.blocks import OpenFile, unique_name
from soundshard.transforms.work.job import Job
from soundshard.transforms.work.shards import Frame, write_shard
from soundshard.transforms.work.shuffle import Task

_PREFIX = "soundshard://"


def read_lines(job: Job, name: str) -> beam.io.ReadFromText:
    return beam.io.ReadFromText(beam_path(job.path(name)), coder=_LineCoder(job), validate=False)


def write_to_tfrecord(job: Job) -> beam.io.WriteToTFRecord:
    """The sink, made to take a whole shard at a time.

    Fed single records, it would pass them all through one worker to fill its shards evenly, and
    leave their order to the runner. It deals elements out in turn, so with one element for each
    shard, every shard gets a file, and the sink frames its records in our order.
    """
    prefix = beam_path(storage.join(job.staging, "shard"))
    write = beam.io.WriteToTFRecord(prefix, num_shards=max(1, job.plan.shards))
    sink: Any = write._sink
    frame = functools.partial(type(sink).write_encoded_record, None)
    sink.write_record = functools.partial(_write_task, job, frame)
    return write


def _write_task(job: Job, frame: Frame, file: OpenFile, task: Task) -> None:
    """Not a closure: unpickling the sink must import this module, or Beam finds no file system."""
    if file.is_closed:  # there are more shards than the estimate said
        file = OpenFile(storage.join(job.staging, unique_name()))
    write_shard(job, task, file, frame)
    file.close()


def beam_path(path: str) -> str:
    return _PREFIX + quote(path.replace("://", ":", 1) if not storage.is_local(path) else path)


def real_path(path: str) -> str:
    plain = unquote(path.removeprefix(_PREFIX))
    return plain if plain.startswith("/") else plain.replace(":", "://", 1)


class _LineCoder(beam.coders.BytesCoder):
    """Unpickling this sets up storage on a worker that has run none of our steps yet."""

    def __init__(self, job: Job) -> None:
        self._job = job


class StorageFileSystem(FileSystem):
    """Beam finds this by its scheme, in any process that has imported it.

    It moves and deletes nothing. Publishing names the shards and clears up, so a store copies each
    once, and a cluster may redo the sink's closing steps as often as it likes.
    """

    CHUNK_SIZE = 2**20  # files that one thread renames

    @classmethod
    def scheme(cls) -> str:
        return _PREFIX.removesuffix("://")

    def join(self, basepath: str, *paths: str) -> str:
        return posixpath.join(basepath, *paths)

    def split(self, path: str) -> tuple[str, str]:
        return posixpath.split(path)

    def has_dirs(self) -> bool:
        return False

    def match(self, patterns: Sequence[str], limits: Any = None) -> list[MatchResult]:
        return [MatchResult(pattern, list(self._matching(pattern))) for pattern in patterns]

    def _matching(self, pattern: str) -> Iterator[FileMetadata]:
        if "*" in pattern:
            files = self._list(posixpath.dirname(pattern))
            yield from (file for file in files if fnmatch.fnmatchcase(file.path, pattern))
        elif entry := storage.stat(real_path(pattern)):
            yield FileMetadata(pattern, entry.size)

    def _list(self, dir_or_prefix: str) -> Iterator[FileMetadata]:
        for entry in storage.children(real_path(dir_or_prefix)).files:
            yield FileMetadata(beam_path(entry.path), entry.size)

    def create(self, path: str, mime_type: Any = None, compression_type: Any = None) -> OpenFile:
        (file := OpenFile(real_path(path))).write()  # the sink expects even an empty one
        return file

    def open(self, path: str, mime_type: Any = None, compression_type: Any = None) -> BinaryIO:
        return storage.reader(real_path(path))

    def _leave(self, *_: Any) -> None:
        pass

    def _unused(self, *_: Any) -> None:
        raise NotImplementedError("neither ReadFromText nor WriteToTFRecord asks this")

    mkdirs = rename = delete = _leave
    copy = exists = metadata = size = checksum = last_updated = _unused
