"""Tags that people put before and after audio of any format."""

from soundshard.processing.audio.source import Source

SIGNATURES = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")

_ID3_HEADER_BYTES = 10
_ID3_HAS_FOOTER = 0x10


def skip_id3(source: Source, offset: int) -> int:
    """The position after any ID3v2 tags that start at `offset`."""
    while True:
        header = source.read(offset, _ID3_HEADER_BYTES)
        if not header.startswith(b"ID3") or len(header) < _ID3_HEADER_BYTES:
            return offset
        size = 0
        for byte in header[6:]:
            size = size << 7 | byte & 0x7F
        offset += size + _ID3_HEADER_BYTES * (2 if header[5] & _ID3_HAS_FOOTER else 1)
