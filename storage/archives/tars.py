"""List a tar in one pass, and make sure that it is all there."""

import io
import tarfile
from typing import IO, Any, cast

from soundshard.storage.archives.listing import (
    STORED,
    CorruptError,
    CutShortError,
    LimitError,
    Listing,
    Member,
    UnsupportedError,
    check_name,
)

_STEP_BYTES = 2**20
_MOST_HEADER_BYTES = 2**22  # for one member, with its long name and its extended attributes
_LONGEST_PADDING = 4 * 2**20


def is_tar(head: bytes) -> bool:
    try:
        return bool(tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace"))
    except tarfile.HeaderError:
        return False


def list_tar(file: IO[bytes], listing: Listing, read_all: bool) -> None:
    """With `read_all`, no byte is skipped, so that the checksum of a compressed stream counts."""
    forward = _ForwardReader(file, listing, read_all)
    try:
        tar: Any = tarfile.TarFile(fileobj=cast(Any, forward), encoding="utf-8")
        while info := tar.next():
            tar.members.clear()
            _add(info, forward, listing)
            forward.header_bytes = 0
    except (tarfile.TarError, ValueError, RecursionError):
        raise forward.fault() from None
    # tarfile takes any header that it cannot read for the end of the archive.
    if forward.latest != bytes(tarfile.BLOCKSIZE):
        raise forward.fault()
    end = forward.tell()
    while rest := forward.read_data(_STEP_BYTES):
        if rest.strip(b"\0"):
            raise CorruptError(f"there is a gap of zeros at byte {end:,} of the tar")
        if forward.tell() - end > _LONGEST_PADDING:  # a downloader reserved the space
            raise CutShortError


def _add(info: tarfile.TarInfo, file: "_ForwardReader", listing: Listing) -> None:
    listing.count()
    check_name(info.name)
    if info.size < 0:
        raise file.fault()
    if info.issparse():
        raise UnsupportedError("holds sparse files")
    if info.issym():
        listing.symbolic_link(info.name, info.linkname)
    elif info.islnk():
        listing.hard_link(info.name, info.linkname)
    elif info.isreg() and listing.wants_text(info.name, info.size):
        listing.keep(info.name, file.read_data(info.size))
    elif info.isreg():
        listing.add(info.name, Member(STORED, info.offset_data, info.size))


class _ForwardReader:
    """The file that `tarfile` reads. It never seeks back, and it notes how the reading ended."""

    def __init__(self, file: IO[bytes], listing: Listing, read_all: bool) -> None:
        self._file, self._listing, self._read_all = file, listing, read_all
        self._position = 0
        self._has_ended = False
        self.latest = b""  # what the last read gave
        self.header_bytes = 0  # read so far for the next member

    def fault(self) -> Exception:
        if self._has_ended:
            return CutShortError()
        return CorruptError(f"the header before byte {self._position:,} of the tar is malformed")

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        """`tarfile` calls this for headers. It would read one of any size into memory."""
        if size < 0:
            raise self.fault()
        self.header_bytes += size
        if self.header_bytes > _MOST_HEADER_BYTES:
            raise LimitError("has a member whose name and attributes take over 4 MiB")
        return self.read_data(size)

    def read_data(self, size: int) -> bytes:
        self.latest = self._file.read(size)
        self._position += len(self.latest)
        self._has_ended = len(self.latest) < size
        self._listing.check_size(self._position)
        return self.latest

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        if position < self._position:
            raise self.fault()
        if not self._read_all:
            self._position = self._file.seek(position)
        while self._position < position:
            if not self.read_data(min(_STEP_BYTES, position - self._position)):
                break
        return self._position
