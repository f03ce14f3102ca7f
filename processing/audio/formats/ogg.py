"""Ogg. We check every page first, because decoders skip bad pages and stop after one link.

An Ogg file can be a chain of complete streams, one after another. Each is called a link.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from soundshard.processing.audio.formats import sndfile
from soundshard.processing.audio.formats.ffmpeg import open_with_ffmpeg
from soundshard.processing.audio.source import Source
from soundshard.processing.audio.stream import (
    Stream,
    damaged,
    require_bytes,
    require_header,
    truncated,
    undecodable,
)

_HEADER = struct.Struct("<4sxB8xII4sB")
_FIRST, _LAST = 2, 4
_LONGEST_PAGE = 65_307
_SNDFILE_CODECS = (b"\x01vorbis", b"OpusHead")
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class _Page(NamedTuple):
    flags: int
    track: int
    number: int
    body: bytes
    size: int
    samples: int  # from the start to this page's end; 0 in a header, negative if no packet ends
    continues: bool  # its last packet goes on in the next page


def open_ogg(source: Source) -> Stream:
    links = list(_links(source))
    if all(plain for _, plain, _ in links):
        stream = sndfile.open_chain([link for link, _, _ in links])
    else:
        stream = open_with_ffmpeg(source, "ogg", "Ogg with anything but Vorbis or Opus in it")
    stream.is_unended = not all(is_ended for _, _, is_ended in links)
    return stream


def _links(source: Source) -> Iterator[tuple[Source, bool, bool]]:
    """Each link of the chain, whether it is one track that libsndfile reads, and if it ends."""
    start = position = samples = 0
    next_numbers: dict[int, int] = {}
    plain, ends_with_packet = True, False
    while next_numbers or source.read(position, 4) == b"OggS":
        if position == source.size:
            # A recorder that is stopped leaves no end mark. The encoder rejects such a file if its
            # transcript may go on for longer.
            if not ends_with_packet:
                raise truncated("its last Ogg page is not marked as the last")
            yield source.part(start, position), plain, False
            return
        page = _page(source, position)
        if page.flags & _FIRST:
            plain = position == start and page.body.startswith(_SNDFILE_CODECS)
        elif next_numbers.get(page.track) != page.number:
            raise damaged(f"an Ogg page is missing before byte {position:,}")
        next_numbers[page.track] = page.number + 1
        position += page.size
        ends_with_packet = page.samples > 0 and not page.continues
        # Decoders would stop at the length that the last page states.
        if plain and page.flags & _LAST and 0 <= page.samples < samples:
            raise undecodable(f"its last page states {page.samples:,} of over {samples:,} samples")
        samples = 0 if page.flags & _LAST else max(samples, page.samples)
        if page.flags & _LAST:
            del next_numbers[page.track]
        if not next_numbers:
            yield source.part(start, position), plain, True
            start = position
    if b"OggS" in source.read(position, 2 * _LONGEST_PAGE):
        raise damaged(f"there is no Ogg page at byte {position:,}")


def _page(source: Source, position: int) -> _Page:
    header = require_header(source, position, _HEADER.size)
    magic, flags, track, number, checksum, segments = _HEADER.unpack(header)
    if magic != b"OggS":
        raise damaged(f"there is no Ogg page at byte {position:,}")
    lacing = require_header(source, position + _HEADER.size, segments)
    size = _HEADER.size + segments + sum(lacing)
    require_bytes(position + size, source.size)
    body = source.read(position + _HEADER.size + segments, sum(lacing))
    if _checksum(b"".join([header[:22], bytes(4), header[26:], lacing, body])) != checksum:
        raise damaged(f"the Ogg page at byte {position:,} fails its checksum")
    samples = int.from_bytes(header[6:14], "little", signed=True)
    return _Page(flags, track, number, body, size, samples, lacing.endswith(b"\xff"))


def _checksum(page: bytes) -> bytes:
    """Ogg's CRC is zlib's with every bit order reversed and neither end inverted."""
    mirrored = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return mirrored.to_bytes(4).translate(_MIRRORED)
