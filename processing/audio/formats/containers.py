"""Containers that FFmpeg reads. It takes a cut-off file for a short one, so sizes are checked."""

import struct

from soundshard.processing.audio.formats import tags
from soundshard.processing.audio.formats.ffmpeg import open_with_ffmpeg
from soundshard.processing.audio.source import Source
from soundshard.processing.audio.stream import Stream, damaged, require_bytes, require_header

_MATROSKA_OPEN_ENDED = (0x18538067, 0x1F43B675)  # a segment and a cluster
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_HEADER_BYTES = 2**16
_ADTS_HEADER_BYTES = 7


def open_matroska(source: Source) -> Stream:
    """A live recording states no size for its segment or clusters, so the walk enters those."""
    position = 0
    while position < source.size:
        name, name_bytes = _ebml_number(source, position)
        size, size_bytes = _ebml_number(source, position + name_bytes)
        position += name_bytes + size_bytes
        marker = 1 << 7 * size_bytes
        if name in _MATROSKA_OPEN_ENDED and size == 2 * marker - 1:
            continue
        position += size - marker
        require_bytes(position, source.size)
        if name == _MATROSKA_OPEN_ENDED[0]:
            break
    return open_with_ffmpeg(source, "matroska", "WebM or Matroska")


def _ebml_number(source: Source, position: int) -> tuple[int, int]:
    """Its value, with the bit that marks its length still set, and that length."""
    length = 9 - require_header(source, position, 1)[0].bit_length()
    if length > 8:
        raise damaged(f"there is no Matroska element at byte {position:,}")
    return int.from_bytes(require_header(source, position, length)), length


def open_asf(source: Source) -> Stream:
    properties = source.read(0, _ASF_HEADER_BYTES).partition(_ASF_FILE_PROPERTIES)[2]
    is_broadcast = int.from_bytes(properties[72:73]) & 1
    if not is_broadcast:
        require_bytes(int.from_bytes(properties[24:32], "little"), source.size)
    return open_with_ffmpeg(source, "asf", "WMA")


def open_wavpack(source: Source) -> Stream:
    (frames,) = struct.unpack("<I", require_header(source, 12, 4))
    position = 0
    while source.read(position, 4) == b"wvpk":
        position += 8 + int.from_bytes(require_header(source, position + 4, 4), "little")
    require_bytes(position, source.size)
    return open_with_ffmpeg(source, "wv", "WavPack", frames if frames < 2**32 - 1 else 0)


def open_amr(source: Source) -> Stream:
    return open_with_ffmpeg(source, "amr", "AMR")


def open_voc(source: Source) -> Stream:
    """Blocks follow the header, each with a type and a size, until one of type 0."""
    position = int.from_bytes(require_header(source, 20, 2), "little")
    while (header := source.read(position, 4))[:1] not in (b"", b"\0"):
        position += 4 + int.from_bytes(header[1:], "little")
    require_bytes(position, source.size)
    return open_with_ffmpeg(source, "voc", "VOC")


def open_ac3(source: Source) -> Stream:
    return open_with_ffmpeg(source, "ac3", "AC-3")


def is_adts(source: Source) -> bool:
    first = _adts_frame_bytes(source, 0)
    return bool(first and _adts_frame_bytes(source, first))


def open_adts(source: Source) -> Stream:
    position = 0
    while size := _adts_frame_bytes(source, position):
        position = tags.skip_id3(source, position + size)
    require_bytes(position, source.size)
    rest = source.read(position, 16)
    if rest and not rest.startswith(tags.SIGNATURES):
        raise damaged(f"there is no AAC frame at byte {position:,}")
    return open_with_ffmpeg(source.part(0, position), "aac", "AAC")


def _adts_frame_bytes(source: Source, position: int) -> int:
    header = int.from_bytes(source.read(position, _ADTS_HEADER_BYTES))
    size = header >> 13 & 0x1FFF
    return size if header >> 40 & 0xFFF6 == 0xFFF0 and size > _ADTS_HEADER_BYTES else 0
