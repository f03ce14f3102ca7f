"""FLAC: by dr_flac where it is 16-bit and in memory, else by libsndfile or FFmpeg."""

from collections.abc import Iterator
from typing import NamedTuple

from soundshard.core import drops
from soundshard.processing.audio import drlibs
from soundshard.processing.audio.formats import flac_frames, sndfile
from soundshard.processing.audio.formats.ffmpeg import open_with_ffmpeg
from soundshard.processing.audio.formats.flac_frames import Format, Frame
from soundshard.processing.audio.source import Source
from soundshard.processing.audio.stream import (
    Block,
    Stream,
    damaged,
    require_header,
    truncated,
    undecodable,
)

_SNDFILE_DEPTHS = (8, 16, 24)
_STREAMINFO_END = 42
_LONGEST_FRAME = 2**22
_TAIL_BYTES = 2**17
_STORED_METADATA_BYTES = 2**14  # room for the usual 8 KiB of padding, but not for a picture
_PADDING, _SEEK_TABLE, _COMMENTS = 1, 3, 4
_SEEK_POINT_BYTES = 18


class _Header(NamedTuple):
    format: Format
    frames: int = 0  # zero where unstated
    fixed: bool = False  # all frames but the last have one length
    size: int = 0
    plain: bool = False  # every reader accepts it, so a record can store the file as it is


def open_flac(source: Source) -> Stream:
    header = _read_header(source) if source.read(0, 4) == b"fLaC" else None
    start = header.size if header else 0
    if header and start == source.size and not header.frames:
        raise drops.reject("empty", "The file holds no samples.")
    head = source.read(start, flac_frames.LONGEST_HEADER)
    first = flac_frames.frame_header(head)
    if first is None:
        if len(head) < flac_frames.LONGEST_HEADER:
            raise truncated("it ends before its first FLAC frame")
        raise damaged("no FLAC frame follows its header")
    header = header or _Header(first.format)
    if any(own not in (0, stated) for own, stated in zip(first.format, header.format, strict=True)):
        raise damaged("its FLAC header and its first frame disagree about the format")
    return _FlacStream(source, header, first)


class _FlacStream(Stream):
    def __init__(self, source: Source, header: _Header, first: Frame) -> None:
        self._source, self._header, self._first = source, header, first
        # A range of a long file should not cost a pass over all of it.
        self._last_at = self._stated_last_frame() if source.data is None else None
        self._has_checked_frames = self._last_at is None
        frames = self._walk() if self._has_checked_frames else header.frames
        super().__init__(header.format.rate, header.format.channels, frames)
        self._total = frames
        self._fallback: Stream | None = None
        if not header.size or header.format.depth not in _SNDFILE_DEPTHS:
            name = f"{header.format.depth}-bit FLAC" if header.size else "FLAC without a header"
            self._fallback = open_with_ffmpeg(source, "flac", name, frames)

    def read(self, start: int, stop: int | None) -> Iterator[Block]:
        if not self._has_checked_frames and (start, stop) == (0, None):
            self._walk()
        data, header = self._source.data, self._header
        wanted = min(stop or self._total, self._total) - start
        fast = start == 0 and header.format.depth == 16 and self._fallback is None
        try:
            if data and fast:
                yield from self._read_fast(data, wanted)
            else:
                if self._fallback is None:
                    self._fallback = sndfile.SeekingStream(
                        sndfile.Reader(self._source), self._total
                    )
                yield from self._fallback.read(start, stop)
        except drops.DropError:
            if self._ends_with_frame():
                raise damaged("a FLAC frame is malformed or fails its checksum") from None
            raise truncated("its last FLAC frame is incomplete") from None
        if wanted == header.frames and header.plain and self._first.number == 0:
            # Zeros after the last frame would leave its CRC intact.
            self.flac = data if data and data[-1] and self._ends_with_frame() else None

    def _read_fast(self, data: bytes, wanted: int) -> Iterator[Block]:
        """dr_flac skips a bad frame silently, so decode to the end and count the samples."""
        decoded = 0
        for block in drlibs.flac_blocks(data, self._total, self.block_frames):
            if decoded < wanted and len(block):
                yield block[: wanted - decoded]
            decoded += len(block)
        if decoded < self._total:
            raise undecodable("frames are missing")

    def _walk(self) -> int:
        header = self._header
        total, self._last_at = flac_frames.walk(
            self._source, header.size, self._first, header.frames, header.fixed
        )
        self._has_checked_frames = True
        if total < header.frames:
            raise truncated(
                f"its header promises {header.frames:,} samples and {total:,} are there"
            )
        if total > header.frames > 0:
            raise damaged(f"it holds {total:,} samples and its header says {header.frames:,}")
        return total

    def _stated_last_frame(self) -> int | None:
        """Where the frame is that completes the stated length, if it is the file's last."""
        header, first = self._header, self._first
        tail = max(header.size, self._source.size - _TAIL_BYTES)
        found = None
        for position, frame in flac_frames.candidates(self._source, tail):
            if frame.format == first.format:
                before = frame.number * (first.length if header.fixed else 1)
                found = position if before + frame.length == header.frames else None
        return found

    def _ends_with_frame(self) -> bool:
        return flac_frames.ends_with_frame(self._source.read(self._last_at or 0, _LONGEST_FRAME))


def _read_header(source: Source) -> _Header:
    info = require_header(source, 0, _STREAMINFO_END)
    if info[4] & 0x7F or info[5:8] != b"\x00\x00\x22":
        raise damaged("it does not start with FLAC's STREAMINFO")
    fields = int.from_bytes(info[18:26])
    stated = Format(fields >> 44, (fields >> 41 & 7) + 1, (fields >> 36 & 31) + 1)
    fixed = info[8:10] == info[10:12]
    position, is_last, plain = _STREAMINFO_END, info[4] > 0x7F, fixed and stated.depth == 16
    while not is_last:
        block = require_header(source, position, 4)
        is_last, kind, size = block[0] > 0x7F, block[0] & 0x7F, int.from_bytes(block[1:])
        position += 4 + size
        plain = plain and position <= _STORED_METADATA_BYTES
        plain = plain and _is_plain(kind, source.read(position - size, size))
    return _Header(stated, fields & 2**36 - 1, fixed, position, plain)


def _is_plain(kind: int, block: bytes) -> bool:
    """No checksum covers metadata, and libFLAC gives up on a block that is malformed."""
    if kind != _COMMENTS:
        return kind == _PADDING or (kind == _SEEK_TABLE and len(block) % _SEEK_POINT_BYTES == 0)
    at = 4 + int.from_bytes(block[:4], "little")  # past the encoder's name
    comments = int.from_bytes(block[at : at + 4], "little")
    at += 4
    for _ in range(min(comments, len(block))):
        at += 4 + int.from_bytes(block[at : at + 4], "little")
    return at == len(block)
