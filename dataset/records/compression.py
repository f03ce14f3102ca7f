"""Compress and decompress shards as TensorFlow does: one GZIP or ZLIB stream for a whole file.

ISA-L does the work. On audio it gives the size that zlib gives, many times faster.
"""

import contextlib
import struct
from collections.abc import Callable

import xxhash
from isal import isal_zlib

from soundshard.configs.recipe import Compression
from soundshard.core.errors import SoundshardError
from soundshard.dataset.records import framing

_WINDOW_BITS = {"zlib": 15, "gzip": 31}
_RAW_DEFLATE = -15
# ISA-L's output depends on where its input is cut, so it is always cut here.
_BLOCK = 2**16
_DENSE_BLOCK = 2**15
_ZEROS, _PROBE_EVERY = bytes(16), 2**12
_STORED = struct.Struct("<BHH")  # RFC 1951, 3.2.4

# Fixed headers: they hold no time stamp, and have the same first bytes as other writers' files.
_HEADERS = {"zlib": b"\x78\x9c", "gzip": b"\x1f\x8b\x08\0\0\0\0\0\0\xff"}


def sniff(head: bytes) -> Compression:
    """The compression of a TFRecord file, from its first bytes."""
    if len(head) < 2 or framing.is_header(head):
        return "none"
    if head.startswith(b"\x1f\x8b"):
        return "gzip"
    return "zlib" if head[0] & 0x0F == 8 and int.from_bytes(head[:2]) % 31 == 0 else "none"


class Compressor:
    """Passes what it is given to `write`, compressed. The same input gives the same bytes.

    Set `is_dense` for input that is compressed already, such as FLAC. Only its padding can shrink,
    so only blocks with a run of zeros are deflated. The others are stored, which is much faster.
    """

    def __init__(
        self, write: Callable[[bytes], object], compression: Compression, is_dense: bool = False
    ) -> None:
        self._store = write
        # As a check, the output is decompressed again and compared with the input.
        self._inflate = isal_zlib.decompressobj(_WINDOW_BITS[compression])
        self._given, self._inflated = xxhash.xxh3_64(), xxhash.xxh3_64()
        self._gzip, self._is_dense = compression == "gzip", is_dense
        self._block_bytes = _DENSE_BLOCK if is_dense else _BLOCK
        self._deflate = isal_zlib.compressobj(1, isal_zlib.DEFLATED, _RAW_DEFLATE)
        self._pending = b""
        self._checksum = 0 if self._gzip else 1
        self._size = 0
        self._write(_HEADERS[compression])

    def write(self, data: bytes) -> None:
        self._given.update(data)
        data, step = self._pending + data, self._block_bytes
        whole = len(data) // step * step
        self._pending = data[whole:]
        if whole:
            self._write(b"".join(self._pack(data[at : at + step]) for at in range(0, whole, step)))

    def finish(self) -> None:
        self._write(self._pack(self._pending) + self._deflate.flush())
        if self._gzip:
            self._write(struct.pack("<II", self._checksum, self._size & 0xFFFFFFFF))
        else:
            self._write(struct.pack(">I", self._checksum))
        if not self._inflate.eof or self._inflated.digest() != self._given.digest():
            raise SoundshardError(
                "A shard fails its checksum just after it was written. Run again."
            )

    def _write(self, data: bytes) -> None:
        self._store(data)
        with contextlib.suppress(isal_zlib.error):  # type: ignore[arg-type]  # `finish` will tell
            self._inflated.update(self._inflate.decompress(data))

    def _pack(self, block: bytes) -> bytes:
        update = isal_zlib.crc32 if self._gzip else isal_zlib.adler32
        self._checksum = update(block, self._checksum)
        self._size += len(block)
        if not self._is_dense:
            return self._deflate.compress(block)
        if not any(block.startswith(_ZEROS, at) for at in range(0, len(block), _PROBE_EVERY)):
            return _STORED.pack(0, len(block), len(block) ^ 0xFFFF) + block
        # A full flush ends on a byte and refers to nothing before it, so stored blocks may follow.
        return self._deflate.compress(block) + self._deflate.flush(isal_zlib.Z_FULL_FLUSH)


def decompressed(file: framing.Readable, compression: Compression) -> framing.Readable:
    return file if compression == "none" else _Decompressor(file, _WINDOW_BITS[compression])


class _Decompressor:
    def __init__(self, file: framing.Readable, window_bits: int) -> None:
        self._file = file
        self._inflate = isal_zlib.decompressobj(window_bits)

    def read(self, size: int, /) -> bytes:
        while not self._inflate.eof:
            compressed = self._inflate.unconsumed_tail or self._file.read(2**16)
            try:
                data = self._inflate.decompress(compressed, size)
            except isal_zlib.error as error:  # type: ignore[misc]  # its stub is wrong
                raise framing.DamagedStreamError(str(error)) from None
            if data:
                return data
            if not compressed and not self._inflate.eof:
                raise framing.DamagedStreamError("the file is cut short")
        return b""
