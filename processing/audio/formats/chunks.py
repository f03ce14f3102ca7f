"""AIFF, AU, CAF and Wave64. libsndfile reads them, but takes a cut-off file for a short one."""

import struct
from collections.abc import Iterator

from soundshard.processing.audio.formats import sndfile
from soundshard.processing.audio.formats.ffmpeg import open_with_ffmpeg
from soundshard.processing.audio.source import Source
from soundshard.processing.audio.stream import (
    Stream,
    require_bytes,
    require_header,
    truncated,
    undecodable,
)

_MOST_CHUNKS = 10_000
_UNSET_32 = 2**32 - 1
_UNSET_64 = 2**63 - 1  # or more
_PLAIN_CAF = (b"lpcm", b"ulaw", b"alaw")


def open_aiff(source: Source) -> Stream:
    start, size = _find(b"SSND", _chunks(source, 12, ">4sI", alignment=2))
    if size != _UNSET_32:
        require_bytes(start + size, source.size)
    stream = sndfile.open_file(source)
    common, _ = _find(b"COMM", _chunks(source, 12, ">4sI", alignment=2))
    frames = int.from_bytes(require_header(source, common + 2, 4))
    if size != _UNSET_32 and stream.frames is not None and stream.frames < frames < _UNSET_32:
        raise truncated(f"it holds {stream.frames:,} of {frames:,} samples")
    return stream


def open_au(source: Source) -> Stream:
    header = require_header(source, 0, 24)
    start, size = struct.unpack_from(">II" if header.startswith(b".") else "<II", header, 4)
    require_bytes(start if size == _UNSET_32 else start + size, source.size)
    return sndfile.open_file(source)


def open_caf(source: Source) -> Stream:
    start, size = _find(b"data", _chunks(source, 8, ">4sQ", alignment=1))
    if size < _UNSET_64:
        require_bytes(start + size, source.size)
        if source.read(28, 4) in _PLAIN_CAF:
            return sndfile.open_file(source)
    return open_with_ffmpeg(source, "caf", "This kind of CAF")


def open_wave64(source: Source) -> Stream:
    start, size = _find(b"data", _chunks(source, 40, "<4s12xQ", alignment=8, counted=24))
    if start + size < _UNSET_64:
        require_bytes(start + size, source.size)
    return sndfile.open_file(source)


def _chunks(
    source: Source, position: int, header: str, alignment: int, counted: int = 0
) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's name, start and size. The stated size includes `counted` bytes of header."""
    header_bytes = struct.calcsize(header)
    for _ in range(_MOST_CHUNKS):
        name, size = struct.unpack(header, require_header(source, position, header_bytes))
        start, size = position + header_bytes, max(0, size - counted)
        yield name, start, size
        position = start + size + -size % alignment


def _find(wanted: bytes, chunks: Iterator[tuple[bytes, int, int]]) -> tuple[int, int]:
    for name, start, size in chunks:
        if name == wanted:
            return start, size
    raise undecodable("no samples were found among its chunks")
