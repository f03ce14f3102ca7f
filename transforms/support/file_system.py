"""The file system through which Beam's own source and sink reach `storage`.

With it they share a build's clients, retries and all-or-nothing writes, and they do not take a `[`
in a folder's name for a pattern.
"""

import fnmatch
import posixpath
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

from soundshard.transforms.support.quiet_beam import beam  # isort: skip

from apache_beam.io.filesystem import FileMetadata, MatchResult

from soundshard import storage
from soundshard.storage.context import Storage, with_id
from soundshard.transforms.work.blocks import OpenFile

_PREFIX = "soundshard://"
_LOCAL = "file"


def beam_path(files: Storage, path: str) -> str:
    """Gives soundshard://ID/file/FOLDER/NAME, or for a store soundshard://ID/s3/BUCKET/KEY.

    Beam tells a file system nothing but the path, so the path carries the id of the `Storage`.
    The source or sink must hold that `Storage`, so that it exists on the worker.
    """
    location = _LOCAL + path if storage.is_local(path) else path.replace("://", "/", 1)
    return f"{_PREFIX}{files.id}/{quote(location)}"


def _resolve(path: str) -> tuple[Storage, str]:
    """The reverse of `beam_path`."""
    storage_id, scheme, rest = unquote(path.removeprefix(_PREFIX)).split("/", 2)
    return with_id(storage_id), f"/{rest}" if scheme == _LOCAL else f"{scheme}://{rest}"


class StorageFileSystem(beam.io.filesystem.FileSystem):
    """Beam finds this by its scheme, in any process that has imported it.

    It moves and deletes nothing, because publishing gives the shards their names and clears up.
    So a store copies each shard only once, and a cluster can safely repeat the sink's last steps.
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
            listed = self._list(posixpath.dirname(pattern))
            yield from (file for file in listed if fnmatch.fnmatchcase(file.path, pattern))
            return
        files, path = _resolve(pattern)
        if entry := files.call(storage.stat, path):
            yield FileMetadata(pattern, entry.size)

    def _list(self, dir_or_prefix: str) -> Iterator[FileMetadata]:
        files, folder = _resolve(dir_or_prefix)
        for entry in files.call(storage.children, folder).files:
            yield FileMetadata(beam_path(files, entry.path), entry.size)

    def create(self, path: str, mime_type: Any = None, compression_type: Any = None) -> OpenFile:
        files, real_path = _resolve(path)
        file = OpenFile(real_path)
        files.call(file.write)  # creates it, since the sink expects even an empty file to exist
        return file

    def open(self, path: str, mime_type: Any = None, compression_type: Any = None) -> BinaryIO:
        files, real_path = _resolve(path)
        return files.call(storage.reader, real_path)

    def _do_nothing(self, *_: Any) -> None:
        pass

    def _unused(self, *_: Any) -> None:
        raise NotImplementedError("neither ReadFromText nor WriteToTFRecord asks this")

    mkdirs = rename = delete = _do_nothing
    copy = exists = metadata = size = checksum = last_updated = _unused
