"""Decoding by FFmpeg, through the av extra.

FFmpeg is told which demuxer to use and is allowed no protocol, so it cannot take a file for a
playlist or follow a reference out of it.
"""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from soundshard.core.errors import MissingExtraError
from soundshard.processing.audio.source import CallbackFile, Source
from soundshard.processing.audio.stream import (
    Block,
    SequentialStream,
    Stream,
    changing_format,
    damaged,
    truncated,
    undecodable,
)

_BLOCK_SAMPLES = 2**17
_WITH_TIMESTAMPS = ("matroska", "mov", "mp4", "ogg")
_JITTER_SECONDS = 0.1
_LONGEST_GAP_SECONDS = 3600
_STRICT = {"err_detect": "crccheck+explode"}


class _DecodedFrame(NamedTuple):
    """One decoded frame, in the decoder's own sample type."""

    block: Block
    rate: int
    file_seconds: float | None

    @property
    def format(self) -> tuple[object, ...]:
        return self.rate, self.block.shape[1], self.block.dtype


def open_with_ffmpeg(source: Source, demuxer: str, name: str, frames: int = 0) -> Stream:
    """`name` is the format's name in messages. A file with fewer than `frames` is cut off."""
    try:
        import av  # noqa: F401
    except ImportError:
        raise MissingExtraError(name, "av") from None
    # Take the format from a decoded frame, because HE-AAC doubles the rate in its header.
    pieces = _pieces(source, demuxer)
    first = next(pieces, None)
    if first is None:
        raise undecodable("FFmpeg finds no sound in it")
    return SequentialStream(
        first.rate,
        first.block.shape[1],
        frames or round((first.file_seconds or 0) * first.rate) or None,
        decoder=_blocks(itertools.chain([first], pieces), first, frames),
        restart=lambda: _blocks(_pieces(source, demuxer), first, frames),
    )


def _blocks(pieces: Iterator[_DecodedFrame], first: _DecodedFrame, frames: int) -> Iterator[Block]:
    held: list[Block] = []
    decoded = given = 0
    for piece in pieces:
        if piece.format != first.format:
            raise changing_format()
        held.append(piece.block)
        decoded += len(piece.block)
        if (decoded - given) * piece.block.shape[1] >= _BLOCK_SAMPLES:
            yield _scaled(np.concatenate(held))
            held, given = [], decoded
    if decoded < frames:
        raise truncated(f"it ends after {decoded:,} of {frames:,} samples")
    if held:
        yield _scaled(np.concatenate(held))


def _pieces(source: Source, demuxer: str) -> Iterator[_DecodedFrame]:
    import av

    file: Any = CallbackFile(source)
    options = {"protocol_whitelist": "none", **_STRICT}
    with _translating_errors(file):
        container = av.open(file, "r", demuxer, options, metadata_errors="ignore")
    with container, _translating_errors(file):
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            raise undecodable("it has no audio track that FFmpeg knows")
        track = container.streams.audio[0]
        track.codec_context.thread_count = 1
        track.codec_context.options = dict(_STRICT)
        if (demuxer, track.codec_context.name) == ("caf", "alac"):
            # The last frame is short already, and FFmpeg 8 would trim it a second time.
            track.codec_context.options["flags2"] = "+skip_manual"
        seconds = container.duration and container.duration / av.time_base
        expected_time = None
        for packet in container.demux(track):
            file.raise_failure()
            for frame in packet.decode():
                if not frame.samples:
                    continue
                piece = _DecodedFrame(_samples(frame), frame.sample_rate, seconds)
                if frame.time is not None and demuxer in _WITH_TIMESTAMPS:
                    yield from _silence(
                        piece, 0 if expected_time is None else frame.time - expected_time
                    )
                    expected_time = frame.time + frame.samples / frame.sample_rate
                yield piece


def _silence(like: _DecodedFrame, seconds: float) -> Iterator[_DecodedFrame]:
    """Fill a gap in the timestamps with silence, so that later sound stays at its time."""
    if seconds > _LONGEST_GAP_SECONDS:
        raise damaged(f"its timestamps jump by {seconds:,.0f} s")
    frames = round(seconds * like.rate) if seconds > _JITTER_SECONDS else 0
    zero = 128 if like.block.dtype == np.uint8 else 0
    for start in range(0, frames, 4096):
        shape = min(4096, frames - start), like.block.shape[1]
        yield like._replace(block=np.full(shape, zero, like.block.dtype))


@contextlib.contextmanager
def _translating_errors(file: CallbackFile) -> Iterator[None]:
    import av

    try:
        with file.raising_failures():
            yield
    except av.FFmpegError as error:
        raise damaged(f'FFmpeg says "{error.strerror}"') from None


def _samples(frame: Any) -> Block:
    kind = frame.format.packed.name
    dtype = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}[kind]
    channels = frame.layout.nb_channels
    if frame.format.is_planar:
        planes = frame.planes[:channels]
        return np.stack([np.frombuffer(plane, dtype, frame.samples) for plane in planes], axis=1)
    return np.frombuffer(frame.planes[0], dtype, frame.samples * channels).reshape(-1, channels)


def _scaled(block: Block) -> Block:
    if block.dtype == np.uint8:
        return (block.astype(np.int16) - 128) << 8
    if block.dtype == np.int16:
        return block
    if block.dtype.kind == "i":
        return block.astype(np.float32) / np.float32(2 ** (8 * block.itemsize - 1))
    with np.errstate(over="ignore", invalid="ignore"):
        return block.astype(np.float32, copy=False)
