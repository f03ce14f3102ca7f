"""Sixteen-bit samples, as records store them: raw or in FLAC."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soundshard.core import drops
from soundshard.core.clip import Samples
from soundshard.processing.audio import drlibs

_FULL_SCALE = np.float32(32768)
_STEP = np.float32(1 / 32768)
_FLAC_CHANNELS = 8
_FLAC_FRAMES_AT_ONCE = 2**22  # so that a header with a false length cannot exhaust memory


def to_int16(samples: Samples) -> NDArray[np.int16]:
    """Multiply by 32768, round half to even, and clip to the range of int16."""
    scaled = samples.clip(np.float32(-1), 1 - _STEP)
    scaled *= _FULL_SCALE
    np.rint(scaled, out=scaled)
    return scaled.astype(np.int16)


def to_float32(block: NDArray[Any]) -> Samples:
    """Scale 16-bit samples to ±1. Float32 samples pass untouched."""
    if block.dtype == np.float32:
        return block
    samples = block.astype(np.float32)
    samples *= _STEP
    return samples


def encode_flac(pcm16: NDArray[np.int16], sample_rate: int) -> bytes:
    """A complete FLAC file. The same samples give the same bytes with the same libsndfile."""
    import soundfile

    channels = pcm16.shape[1] if pcm16.ndim > 1 else 1
    if not pcm16.size:
        raise drops.reject("empty", "There are no samples to store as FLAC.")
    # Every frame header must be able to state the rate, in hertz or in tens of hertz.
    stated = sample_rate < 2**16 or (sample_rate % 10 == 0 and sample_rate // 10 < 2**16)
    if channels > _FLAC_CHANNELS or not stated:
        raise drops.reject(
            "unencodable",
            f"FLAC cannot hold {channels}-channel audio at {sample_rate:,} Hz. "
            "Change audio.channels or audio.sample_rate, or set output.audio=int16.",
        )
    file = io.BytesIO()
    soundfile.write(file, pcm16, sample_rate, subtype="PCM_16", format="FLAC")
    return file.getvalue()


def decode_flac(data: bytes) -> NDArray[np.int16]:
    """The samples of a 16-bit FLAC file with a stated length, such as a record holds."""
    channels, frames = drlibs.flac_shape(data)
    blocks = list(drlibs.flac_blocks(data, frames, _FLAC_FRAMES_AT_ONCE))
    if not frames or sum(map(len, blocks)) != frames:
        raise ValueError("not a whole 16-bit FLAC file with a stated length")
    pcm16 = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    return pcm16[:, 0] if channels == 1 else pcm16
