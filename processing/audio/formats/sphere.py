"""NIST SPHERE, the format of TIMIT and of the telephone corpora."""

import functools
import io
import re
import wave
from collections.abc import Iterator

import numpy as np

from soundshard.core.errors import MissingExtraError, quoted
from soundshard.processing.audio.formats.ffmpeg import open_with_ffmpeg
from soundshard.processing.audio.formats.raw import RawStream, SampleFormat
from soundshard.processing.audio.source import Source
from soundshard.processing.audio.stream import (
    Block,
    SequentialStream,
    Stream,
    damaged,
    require_bytes,
    require_header,
    truncated,
    undecodable,
)

_PREAMBLE_BYTES = 16
_LONGEST_HEADER = 2**20
_BLOCK_SAMPLES = 2**17
_FIELD = re.compile(r"^(\w+) +-\w+ +(\S+)", re.MULTILINE)
_NUMBER = re.compile(r"([0-9]{1,18})(\.0*)?")
_SUBTYPES = {
    ("pcm", 1): "PCM_S8",
    ("pcm", 2): "PCM_16",
    ("pcm", 3): "PCM_24",
    ("pcm", 4): "PCM_32",
    ("ulaw", 1): "ULAW",
    ("mu-law", 1): "ULAW",
    ("alaw", 1): "ALAW",
}


def open_sphere(source: Source) -> Stream:
    start = _number(require_header(source, 0, _PREAMBLE_BYTES)[8:].decode("latin-1").strip())
    if start > _LONGEST_HEADER:
        raise undecodable("its SPHERE header is absurdly long")
    header = require_header(source, 0, start).partition(b"end_head")[0]
    fields = dict(_FIELD.findall(header.decode("latin-1")))
    coding = fields.get("sample_coding", "pcm").lower()
    frames = _number(fields.get("sample_count", "0"))
    if coding.startswith("pcm,embedded-shorten"):
        return open_with_ffmpeg(source, "nistsphere", "Shortened SPHERE", frames)

    channels = _number(fields.get("channel_count", "1"))
    rate = _number(fields.get("sample_rate", ""))
    if re.match("(u|mu-)law,embedded-shorten", coding):
        blocks = functools.partial(_unshortened, source, channels, frames)
        return SequentialStream(rate, channels, frames or None, blocks(), restart=blocks)
    width = _number(fields.get("sample_n_bytes", "2" if coding == "pcm" else "1"))
    if (coding, width) not in _SUBTYPES:
        raise undecodable(
            f"its SPHERE coding, {quoted(coding)}, is not read; convert it with sph2pipe"
        )
    end = start + frames * channels * width if frames else source.size
    require_bytes(end, source.size)
    endian = "LITTLE" if fields.get("sample_byte_format", "01").startswith("0") else "BIG"
    return RawStream(
        source.part(start, end), SampleFormat(rate, channels, _SUBTYPES[coding, width], endian)
    )


def _unshortened(source: Source, channels: int, frames: int) -> Iterator[Block]:
    """The mu-law of Switchboard and CALLHOME. FFmpeg's decoder of Shorten lacks it."""
    try:
        import desphere
    except ImportError:
        raise MissingExtraError("Shortened mu-law SPHERE", "sphere") from None
    try:
        converted = desphere.transcode_bytes(source.read(0, source.size))
    except desphere.DesphereError as error:
        raise damaged(f"its Shorten stream is faulty ({error})") from None
    with wave.open(io.BytesIO(converted)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, channels)
    if len(samples) < frames:
        raise truncated(f"it ends after {len(samples):,} of {frames:,} samples")
    yield from np.array_split(samples, 1 + samples.size // _BLOCK_SAMPLES)


def _number(text: str) -> int:
    if match := _NUMBER.fullmatch(text):
        return int(match[1])
    raise undecodable("a number in its SPHERE header is missing or malformed")
