"""Tell a file's format from its first bytes. A format is one module and one line in the table."""

import re
from collections.abc import Callable

from soundshard.core import drops
from soundshard.processing.audio.formats import (
    chunks,
    containers,
    flac,
    flac_frames,
    mp4,
    mpeg,
    mpeg_frames,
    ogg,
    sphere,
    tags,
    wav,
)
from soundshard.processing.audio.source import Source
from soundshard.processing.audio.stream import Stream, truncated, undecodable

_HEAD_BYTES = 32

_FORMATS: dict[bytes, Callable[[Source], Stream]] = {
    rb"(RIFF|RIFX|RF64|BW64)....WAVE": wav.open_wav,
    rb"fLaC": flac.open_flac,
    rb"OggS": ogg.open_ogg,
    rb"NIST_1A\s": sphere.open_sphere,
    rb"FORM....AIF[FC]": chunks.open_aiff,
    rb"\.snd|dns\.": chunks.open_au,
    rb"caff\x00\x01": chunks.open_caf,
    rb"riff\x2e\x91\xcf\x11": chunks.open_wave64,
    rb"....(ftyp|moov|mdat)|\x00\x00\x00\x08wide": mp4.open_mp4,
    rb"\x1a\x45\xdf\xa3": containers.open_matroska,
    rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11": containers.open_asf,
    rb"wvpk": containers.open_wavpack,
    rb"#!AMR": containers.open_amr,
    rb"Creative Voice File\x1a": containers.open_voc,
    rb"\x0b\x77": containers.open_ac3,
}
_SIGNATURES = [(re.compile(pattern, re.DOTALL), opener) for pattern, opener in _FORMATS.items()]


def open_stream(source: Source) -> Stream:
    if not source.size:
        raise drops.reject("empty", "The file is empty.")
    start = tags.skip_id3(source, 0)
    if start >= source.size:
        raise truncated("it ends with its ID3 tag")
    if start:
        source = source.part(start, source.size)
    head = source.read(0, _HEAD_BYTES)
    for signature, opener in _SIGNATURES:
        if signature.match(head):
            return opener(source)
    # The rest have no signature, only frames that follow one another.
    if flac_frames.frame_header(head):
        return flac.open_flac(source)
    if containers.is_adts(source):
        return containers.open_adts(source)
    if mpeg_frames.find_frames(source, 0) is None:
        raise undecodable(f"it is in no known audio format (it starts {head[:12]!r})")
    return mpeg.open_mpeg(source)
