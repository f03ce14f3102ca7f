"""FLAC's frame headers (RFC 9639, 9.1), which give the true length and show a change of format.

A frame does not state its size, so headers are found by their sync code and checksum, and told
from chance look-alikes by their numbers.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from soundshard.processing.audio.source import Source
from soundshard.processing.audio.stream import changing_format, damaged

LONGEST_HEADER = 16
_SHORTEST_HEADER = 6
_SCAN_BYTES = 2**20

_RATES = (0, 88200, 176400, 192000, 8000, 16000, 22050, 24000, 32000, 44100, 48000, 96000)
_RATE_FIELDS = {12: (1, 1000), 13: (2, 1), 14: (2, 10)}  # bytes, and hertz for each unit
_DEPTHS = {0: 0, 1: 8, 2: 12, 4: 16, 5: 20, 6: 24, 7: 32}
_LENGTHS = (0, 192, 576, 1152, 2304, 4608, 0, 0, *(256 << shift for shift in range(8)))
_LENGTH_FIELDS = {6: 1, 7: 2}


class Format(NamedTuple):
    """In a frame header, a rate or depth of zero defers to STREAMINFO."""

    rate: int
    channels: int
    depth: int


class Frame(NamedTuple):
    """What one frame's header says."""

    format: Format
    number: int  # of the frame, or of its first sample where lengths vary
    length: int


def frame_header(head: bytes) -> Frame | None:
    if len(head) < _SHORTEST_HEADER or head[0] != 0xFF or head[1] & 0xFE != 0xF8 or head[3] & 1:
        return None
    length_code, rate_code = divmod(head[2], 16)
    channel_code, depth = head[3] >> 4, _DEPTHS.get(head[3] >> 1 & 7)
    leading_ones = 8 - (head[4] ^ 0xFF).bit_length()  # the number is coded like UTF-8
    if not length_code or rate_code == 15 or channel_code > 10 or depth is None:
        return None
    length_at = 4 + max(1, leading_ones)
    rate_at = length_at + _LENGTH_FIELDS.get(length_code, 0)
    rate_bytes, rate_unit = _RATE_FIELDS.get(rate_code, (0, 0))
    end = rate_at + rate_bytes + 1
    if leading_ones in (1, 8) or end > len(head) or _crc8(head[:end]):
        return None

    number = head[4] & 0x7F >> leading_ones
    for byte in head[5:length_at]:
        number = number << 6 | byte & 0x3F
    length = _LENGTHS[length_code] or int.from_bytes(head[length_at:rate_at]) + 1
    rate = int.from_bytes(head[rate_at : end - 1]) * rate_unit if rate_bytes else _RATES[rate_code]
    return Frame(Format(rate, channel_code + 1 if channel_code < 8 else 2, depth), number, length)


# The first 128 headers are mostly six bytes long, and the same in every file of a corpus.
_short_header = functools.lru_cache(maxsize=2048)(frame_header)


def candidates(source: Source, start: int) -> Iterator[tuple[int, Frame]]:
    """Everything from `start` on that reads as a frame header, with its position."""
    for base in range(start, source.size, _SCAN_BYTES):
        chunk = source.read(base, _SCAN_BYTES + LONGEST_HEADER)
        octets = np.frombuffer(chunk, np.uint8)
        ones = np.flatnonzero(octets[:-1][:_SCAN_BYTES] == 0xFF)
        for at in ones[octets[ones + 1] & 0xFE == 0xF8].tolist():
            short = _short_header(chunk[at : at + _SHORTEST_HEADER])
            if frame := short or frame_header(chunk[at : at + LONGEST_HEADER]):
                yield base + at, frame


def walk(source: Source, start: int, first: Frame, stated: int, fixed: bool) -> tuple[int, int]:
    """Count the samples in the frames that follow on from `first`, and find the last frame.

    Where the total is `stated` and lengths are `fixed`, only the last frame may be short.
    """
    last, last_at, total = first, start, first.length
    other_format: Frame | None = None  # since the last frame, a header of another format
    out_of_order = 0  # and how many of the same format had an unexpected number
    for position, frame in candidates(source, start + 1):
        if frame.format != first.format:
            if (
                other_format
                and other_format.format == frame.format
                and _follows(other_format, frame)
            ):
                raise changing_format()
            other_format = frame
        elif _follows(last, frame):
            if not (stated and fixed) or frame.length in (first.length, stated - total):
                last, last_at, total = frame, position, total + frame.length
                other_format, out_of_order = None, 0
        elif (out_of_order := out_of_order + 1) > 1:
            break
    # Audio data can look like a header by chance. Allow one such if the length is as stated.
    allowed = 1 if total == stated else 0
    if out_of_order > allowed:
        raise damaged(f"its FLAC frames are out of order after byte {last_at:,}")
    if other_format and total != stated and _follows(last, other_format):
        raise changing_format()
    return total, last_at


def ends_with_frame(tail: bytes) -> bool:
    """Whether `tail`, which starts a frame, ends with that frame's CRC-16.

    The polynomial is (x + 1)(x¹⁵ + x + 1), and x¹⁵ᵏ = xᵏ + 1 for k a power of two, so a few folds
    of one long integer replace a loop over every byte.
    """
    rest = int.from_bytes(tail)
    if rest.bit_count() % 2:
        return False
    while rest >> 15:
        k = 1 << ((rest.bit_length() - 1) // 15).bit_length() - 1
        high = rest >> 15 * k
        rest ^= high << 15 * k ^ high << k ^ high
    return rest == 0


def _follows(earlier: Frame, later: Frame) -> bool:
    return later.number - earlier.number in (1, earlier.length)


def _crc8(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc = _crc8_of_byte(crc ^ byte)
    return crc


@functools.cache
def _crc8_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc << 1 ^ (0x107 if crc & 0x80 else 0)
    return crc
