"""Turn what cannot be read in place into one plain tar."""

import bz2
import contextlib
import lzma
import tarfile
from collections import Counter
from collections.abc import Callable, Iterator
from typing import IO, Any

from isal import igzip
from isal.igzip_lib import IsalError

from soundshard.core.errors import MissingExtraError, SoundshardError
from soundshard.storage.archives.listing import (
    CorruptError,
    CutShortError,
    RepeatedNameError,
    UnsupportedError,
    too_large,
)
from soundshard.storage.archives.ranges import Ranges

_STEP_BYTES = 2**20
_7Z_HEADER_BYTES = 32
_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    "bzip2": bz2.open,
    "xz": lzma.open,
    "gzip": igzip.open,
}

Write = Callable[[bytes], object]


def unpack(kind: str, packed: Ranges, write: Write, most_bytes: int) -> None:
    written = 0

    def write_within_limit(data: bytes) -> None:
        nonlocal written
        written += len(data)
        if written > most_bytes:
            raise too_large(most_bytes)
        write(data)

    if kind == "7z":
        _convert_7z(packed, write_within_limit, most_bytes)
        return
    for piece in decompressed(kind, packed):
        write_within_limit(piece)


def decompressed(kind: str, packed: Ranges) -> Iterator[bytes]:
    try:
        with _OPENERS[kind](packed.open()) as file:
            while piece := file.read(_STEP_BYTES):
                yield piece
    except EOFError:
        raise CutShortError from None
    except (OSError, lzma.LZMAError, IsalError):  # type: ignore[misc]  # its stub has no class
        raise CorruptError(f"its {kind} stream is malformed or fails its checksum") from None


def _convert_7z(packed: Ranges, write: Write, most_bytes: int) -> None:
    try:
        import py7zr
    except ImportError:
        raise MissingExtraError("Reading a 7z archive", "7z") from None

    # The directory comes last, and the first header says where.
    head = packed.read(12, 16)
    offset, size = int.from_bytes(head[:8], "little"), int.from_bytes(head[8:], "little")
    if _7Z_HEADER_BYTES + offset + size > packed.size:
        raise CutShortError
    with _explained_7z(py7zr.exceptions), py7zr.SevenZipFile(packed.open()) as archive:
        if archive.needs_password():
            raise UnsupportedError("is encrypted")
        if any(file.is_symlink for file in archive.files):
            raise UnsupportedError("is a 7z archive with links")
        files = [(f.filename, f.uncompressed) for f in archive.list() if not f.is_directory]
        if sum(size for _, size in files) > most_bytes:
            raise too_large(most_bytes)
        for name, count in Counter(name for name, _ in files).items():
            if count > 1:
                raise RepeatedNameError(name)
        writer: Any = _TarWriter(dict(files), write)
        archive.extractall(factory=writer)
        writer.finish()


@contextlib.contextmanager
def _explained_7z(errors: Any) -> Iterator[None]:
    try:
        yield
    except errors.PasswordRequired:
        raise UnsupportedError("is encrypted") from None
    except errors.UnsupportedCompressionMethodError:
        raise UnsupportedError("is compressed by a rare method") from None
    except SoundshardError:
        raise
    except (errors.ArchiveError, lzma.LZMAError, EOFError, KeyError):
        raise CorruptError("its 7z stream is malformed or fails its checksum") from None


class _TarWriter:
    """Takes what py7zr extracts, and writes it as a tar.

    py7zr extracts one file after another, so this object serves as its factory and as each file.
    """

    def __init__(self, sizes: dict[str, int], write: Write) -> None:
        self._sizes, self._write = sizes, write
        self._size = 0

    def create(self, name: str) -> "_TarWriter":
        info = tarfile.TarInfo(name)
        info.size = self._sizes[name]
        self._write(bytes(-self._size % tarfile.BLOCKSIZE) + info.tobuf())
        self._size = info.size
        return self

    def write(self, data: bytes) -> int:
        self._write(data)
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        return 0

    def seekable(self) -> bool:
        return False

    def close(self) -> None:
        pass

    def finish(self) -> None:
        self._write(bytes(-self._size % tarfile.BLOCKSIZE + 2 * tarfile.BLOCKSIZE))
