"""The dr_flac and dr_mp3 decoders inside miniaudio, writing straight into NumPy arrays.

Both print nothing and release the GIL. Both skip a frame that they cannot decode, so callers
must count what they get. miniaudio's own wrappers would copy every sample twice.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from _miniaudio import ffi, lib
from numpy.typing import NDArray


def flac_shape(data: bytes) -> tuple[int, int]:
    """The channels and frames that a 16-bit FLAC file states; zeros for anything else."""
    with _open_flac(data) as flac:
        if flac and flac.bitsPerSample == 16:
            return flac.channels, flac.totalPCMFrameCount
    return 0, 0


def flac_blocks(data: bytes, frames: int, block_frames: int) -> Iterator[NDArray[np.int16]]:
    """Up to `frames` from the start, in blocks shaped (frames, channels)."""
    with _open_flac(data) as flac:
        while flac and frames:
            block = np.empty((min(frames, block_frames), flac.channels), np.int16)
            count = lib.ma_dr_flac_read_pcm_frames_s16(flac, len(block), _pointer(block))
            yield block[:count]
            frames = frames - count if count == len(block) else 0


def mpeg_samples(data: bytes, frames: int, channels: int) -> NDArray[np.int16]:
    """Up to `frames` from a run of MPEG audio frames."""
    block = np.empty((frames, channels), np.int16)
    mp3 = ffi.new("ma_dr_mp3 *")
    if not lib.ma_dr_mp3_init_memory(mp3, data, len(data), ffi.NULL):
        return block[:0]
    try:
        if mp3.channels != channels:
            return block[:0]
        return block[: lib.ma_dr_mp3_read_pcm_frames_s16(mp3, frames, _pointer(block))]
    finally:
        lib.ma_dr_mp3_uninit(mp3)


@contextlib.contextmanager
def _open_flac(data: bytes) -> Iterator[Any]:
    flac = lib.ma_dr_flac_open_memory(data, len(data), ffi.NULL)
    try:
        yield flac
    finally:
        lib.ma_dr_flac_close(flac)


def _pointer(block: NDArray[np.int16]) -> Any:
    return ffi.from_buffer("short[]", block)
