"""The frames of MPEG audio, whose count is the only trustworthy measure of an MP3's length."""

import array
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from soundshard.processing.audio.formats import tags
from soundshard.processing.audio.source import Source
from soundshard.processing.audio.stream import changing_format, damaged, truncated

_RATES = {3: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
_KILOBITS = {  # by whether it is MPEG-1, and layer
    (True, 1): (32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 1): (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    (False, 2): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    (False, 3): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
# Layer I is not searched for: quiet 16-bit samples look too much like it.
_SYNC = re.compile(rb"\xff[\xe2\xe3\xf2-\xf5\xfa-\xfd]")
_FRAMES_TO_BE_SURE = 4
_SEARCH_BYTES = 2**18
_SCAN_BYTES = 2**20
_HARMLESS_TAIL_BYTES = 2**13
_DECODER_DELAY = 529
_XING_FIELDS = ((1, 4), (2, 4), (4, 100), (8, 4))  # flag and size: frames, bytes, table, quality


class Format(NamedTuple):
    """What all frames of a run have in common. `frame_length` is in samples."""

    rate: int
    channels: int
    layer: int
    frame_length: int


class Info(NamedTuple):
    """What an encoder wrote into a first frame that holds no sound. Zero stands for unstated."""

    frames: int = 0
    size: int = 0
    delay: int = 0
    padding: int = 0


class Run(NamedTuple):
    """Consecutive frames. The recording is `length` of their samples, after `skipped` others."""

    format: Format
    bounds: "array.array[int]"  # where each frame starts, and where the last one ends
    skipped: int
    length: int


@functools.lru_cache(maxsize=1024)
def frame_header(head: bytes) -> tuple[Format, int] | None:
    """The format and the frame's size in bytes."""
    if len(head) < 4 or head[0] != 0xFF or head[1] < 0xE0:
        return None
    version, layer = head[1] >> 3 & 3, 4 - (head[1] >> 1 & 3)
    bitrate_code, rate_code, padded = head[2] >> 4, head[2] >> 2 & 3, head[2] >> 1 & 1
    if version == 1 or layer == 4 or bitrate_code in (0, 15) or rate_code == 3:
        return None
    rate = _RATES[version][rate_code]
    length = 384 if layer == 1 else 576 if layer == 3 and version != 3 else 1152
    slot = 4 if layer == 1 else 1
    size = length * 125 * _KILOBITS[version == 3, layer][bitrate_code - 1] // rate
    return Format(rate, 1 if head[3] >= 0xC0 else 2, layer, length), (size // slot + padded) * slot


def find_frames(source: Source, start: int) -> int | None:
    """The first place at or soon after `start` where several frames follow one another."""
    if _starts_several_frames(source, start, at_start=start == 0):
        return start
    for match in _SYNC.finditer(source.read(start, _SEARCH_BYTES)):
        if _starts_several_frames(source, start + match.start(), at_start=False):
            return start + match.start()
    return None


def _starts_several_frames(source: Source, position: int, at_start: bool) -> bool:
    """A file that starts with a frame may also end before there have been several."""
    formats = set()
    for count in range(_FRAMES_TO_BE_SURE):
        head = source.read(position, 4)
        if not (header := frame_header(head)):
            return at_start and count > 0 and (len(head) < 4 or head.startswith(b"TAG"))
        formats.add(header[0])
        position += header[1]
    return len(formats) == 1


def runs(source: Source) -> Iterator[Run]:
    """One run, or one for each of several files that were joined with their tags."""
    start = find_frames(source, 0)
    while start is not None:
        format, bounds = _walk(source, start)
        end = bounds[-1]
        if end == start:
            raise truncated("it ends within its first MPEG frame")
        run, complete = _trimmed(source, format, bounds)
        yield run
        tagged = source.read(end, 16).startswith(tags.SIGNATURES)
        after_id3v1 = end + 128 * (source.read(end, 3) == b"TAG")
        start = find_frames(source, tags.skip_id3(source, after_id3v1))
        more = start is not None or source.size - end > _HARMLESS_TAIL_BYTES
        if more and not tagged and not complete:
            raise damaged(f"there is no MPEG frame at byte {end:,}")


def _walk(source: Source, position: int) -> tuple[Format, "array.array[int]"]:
    first = frame_header(source.read(position, 4))
    assert first is not None
    bounds = array.array("q", [position])
    base, chunk = position, b""
    while True:
        if position + 4 > base + len(chunk):
            base, chunk = position, source.read(position, _SCAN_BYTES)
        header = frame_header(chunk[position - base : position - base + 4])
        if header is None or position + header[1] > source.size:
            return first[0], bounds
        if header[0] != first[0]:
            if _starts_several_frames(source, position, at_start=True):
                raise changing_format()
            return first[0], bounds
        position += header[1]
        bounds.append(position)


def _trimmed(source: Source, format: Format, bounds: "array.array[int]") -> tuple[Run, bool]:
    """The run without what its encoder added, and whether it has just the frames it promises."""
    size = bounds[-1] - bounds[0]
    stated = info = read_info(source, bounds[0], format)
    while info and len(bounds) > 1:  # a remuxed file can have two
        del bounds[0]
        info = read_info(source, bounds[0], format)
    count = len(bounds) - 1
    length = count * format.frame_length
    if stated is None:
        return Run(format, bounds, 0, length), False
    # Some encoders count the frame that holds the count.
    has_all_bytes = stated.size <= size
    fewest = stated.frames - 1 if has_all_bytes else stated.frames
    if count < fewest:
        if find_frames(source, bounds[-1]) is not None:
            raise damaged(f"there is no MPEG frame at byte {bounds[-1]:,}")
        raise truncated(f"its header promises {stated.frames:,} MP3 frames and {count:,} are there")
    complete = count <= stated.frames
    end = min(length, length - stated.padding) if complete else length
    return Run(format, bounds, stated.delay, max(0, end - stated.delay)), complete


def read_info(source: Source, position: int, format: Format) -> Info | None:
    """The Xing, Info or VBRI header in the frame at `position`, with LAME's gapless fields."""
    if format.layer != 3:
        return None
    frame = source.read(position, 192)
    if frame[36:40] == b"VBRI":
        return Info(int.from_bytes(frame[50:54]), int.from_bytes(frame[46:50]))
    side_bytes = ((9, 17), (17, 32))[format.frame_length == 1152][format.channels - 1]
    for at in (4 + side_bytes, 6 + side_bytes):  # writers disagree about leaving room for a CRC
        if frame[at : at + 4] in (b"Xing", b"Info"):
            return _xing(frame[at + 4 :])
    return None


def _xing(body: bytes) -> Info:
    flags, at = int.from_bytes(body[:4]), 4
    fields = []
    for flag, size in _XING_FIELDS:
        present = size if flags & flag else 0
        fields.append(int.from_bytes(body[at : at + present]))
        at += present
    has_lame_fields = any(body[at : at + 1])
    delay, padding = divmod(int.from_bytes(body[at + 21 : at + 24]) * has_lame_fields, 2**12)
    return Info(fields[0], fields[1], delay + _DECODER_DELAY, padding - _DECODER_DELAY)
