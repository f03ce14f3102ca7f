"""M4A, MP4 and MOV. FFmpeg decodes them, once their boxes have been measured against the file."""

import struct
from collections.abc import Iterator

from soundshard.processing.audio.formats.ffmpeg import open_with_ffmpeg
from soundshard.processing.audio.source import Source
from soundshard.processing.audio.stream import Stream, require_bytes, require_header, truncated

_CONTENT = (b"moov", b"mdat", b"moof")
_PARENTS = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"moof", b"traf")
_DEEPEST = 8
_COUNT_AT = {b"stsz": 8, b"stz2": 8, b"trun": 4}
_ENTRIES_PER_BYTE = 4  # old QuickTime files list every sample of ADPCM


def open_mp4(source: Source) -> Stream:
    seen = set()
    for name, start, end in _boxes(source, 0, source.size):
        if name in _CONTENT:
            seen.add(name)
            require_bytes(end, source.size)
            _check_counts(source, name, start, end, _DEEPEST)
    if not seen >= {b"moov", b"mdat"}:
        raise truncated("it lacks its index (moov) or its samples (mdat)")
    return open_with_ffmpeg(source, "mov", "M4A")


def _boxes(source: Source, position: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Each box's name, and where its contents start and claim to end."""
    while position + 8 <= end:
        size, name = struct.unpack(">I4s", require_header(source, position, 8))
        start = position + 8
        if size == 1:
            size, start = int.from_bytes(require_header(source, start, 8)), start + 8
        position = position + size if size >= 8 else end  # zero stands for all the rest
        yield name, start, position


def _check_counts(source: Source, name: bytes, start: int, end: int, depth: int) -> None:
    """FFmpeg allocates an index entry for every packet that is claimed: gigabytes, if asked."""
    if name in _COUNT_AT:
        count = int.from_bytes(source.read(start + _COUNT_AT[name], 4))
        if count > _ENTRIES_PER_BYTE * source.size:
            raise truncated(f"its index promises {count:,} packets in {source.size:,} bytes")
    elif name in _PARENTS and depth:
        for child, child_start, child_end in _boxes(source, start, end):
            _check_counts(source, child, child_start, min(child_end, end), depth - 1)
