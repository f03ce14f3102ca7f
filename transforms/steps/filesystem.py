"""Let Beam's own source and sink reach files through `storage`.

They gain its kept clients, its retries, its all-or-nothing writes and a faster deflate, and no
longer take a `[` in a folder's name for a pattern.
"""

import contextlib
import fnmatch
import posixpath
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

from apache_beam.io.filesystem import CompressionTypes, FileMetadata, FileSystem, MatchResult

from soundshard.configs.recipe import Compression
from soundshard.transforms import storage
from soundshard.transforms.work.shards import create_shard

COMPRESSION_TYPES: dict[Compression, str] = {
    "none": CompressionTypes.UNCOMPRESSED,
    "gzip": CompressionTypes.GZIP,
    "zlib": CompressionTypes.DEFLATE,
}
DENSE_TYPE = "audio/flac"  # as a sink's MIME type, says that little in its files will shrink

_PREFIX = "soundshard://"


def beam_path(path: str) -> str:
    return _PREFIX + quote(path.replace("://", ":", 1) if not storage.is_local(path) else path)


def real_path(path: str) -> str:
    plain = unquote(path.removeprefix(_PREFIX))
    return plain if plain.startswith("/") else plain.replace(":", "://", 1)


class _Writer:
    """Beam closes its writers by hand. One that is never closed leaves no file."""

    def __init__(self, path: str, compression: Compression, is_dense: bool) -> None:
        self._closing = contextlib.ExitStack()
        self._write = self._closing.enter_context(create_shard(path, compression, is_dense))
        self.close = self._closing.close

    def write(self, data: bytes) -> None:
        try:
            self._write(data)
        except OSError:
            with self._closing:  # discards the file, and words the error
                raise


class StorageFileSystem(FileSystem):
    """Beam finds this by its scheme, in any process that has imported it."""

    CHUNK_SIZE = 16  # files that one thread renames

    @classmethod
    def scheme(cls) -> str:
        return _PREFIX.removesuffix("://")

    def join(self, basepath: str, *paths: str) -> str:
        return posixpath.join(basepath, *paths)

    def split(self, path: str) -> tuple[str, str]:
        return posixpath.split(path)

    def mkdirs(self, path: str) -> None:
        """Folders are made as files are written."""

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

    def create(self, path: str, mime_type: Any = None, compression_type: Any = None) -> _Writer:
        names = {kind: name for name, kind in COMPRESSION_TYPES.items()}
        compression = names.get(compression_type, "none")
        return _Writer(real_path(path), compression, mime_type == DENSE_TYPE)

    def open(self, path: str, mime_type: Any = None, compression_type: Any = None) -> BinaryIO:
        return storage.reader(real_path(path))

    def copy(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        for source, target in zip(sources, targets, strict=True):
            storage.copy(real_path(source), real_path(target))

    def rename(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        for source, target in zip(sources, targets, strict=True):
            storage.move(real_path(source), real_path(target))

    def delete(self, paths: Sequence[str]) -> None:
        for path in map(real_path, paths):
            if storage.stat(path):
                storage.delete([path])
            else:
                storage.delete_tree(path)

    def exists(self, path: str) -> bool:
        return storage.stat(real_path(path)) is not None

    def metadata(self, path: str) -> FileMetadata:
        return FileMetadata(path, self.size(path))

    def size(self, path: str) -> int:
        return self._entry(path).size

    def checksum(self, path: str) -> str:
        return self._entry(path).stamp

    def last_updated(self, path: str) -> float:
        return 0.0  # Beam's value for "unknown"

    def _entry(self, path: str) -> storage.Entry:
        entry = storage.stat(real_path(path))
        if entry is None:
            raise FileNotFoundError(real_path(path))
        return entry
