"""Small audio files of every kind, written by libsndfile and FFmpeg."""

import functools
import io
import itertools
import struct
from types import SimpleNamespace

import av
import numpy as np
import soundfile

from soundshard.configs import recipe
from soundshard.core.drops import DropError
from soundshard.core.row import Row
from soundshard.processing.audio.decode import LastRecording, decode

RATE = 16_000


def sound(frames, channels=1, seed=0):
    """A tone in noise, different in each channel, as int16."""
    noise = np.random.default_rng(seed).normal(0, 500, (frames, channels))
    tones = 8000 * np.sin(np.arange(frames)[:, None] * 0.05 * np.arange(1, channels + 1))
    pcm16 = (tones + noise).astype(np.int16)
    return pcm16[:, 0] if channels == 1 else pcm16


def by_libsndfile(samples, rate=RATE, *, format="WAV", subtype=None, endian=None):
    file = io.BytesIO()
    if (subtype == "FLOAT" or format == "MP3") and samples.dtype == np.int16:
        samples = samples / 32768  # libsndfile would leave one unscaled and garble the other
    soundfile.write(file, samples, rate, subtype, endian, format)
    return file.getvalue()


def by_ffmpeg(pcm16, rate=RATE, *, format, codec, piped=False, bit_rate=None, **options):
    file = io.BytesIO()
    target = SimpleNamespace(write=file.write) if piped else file
    layout = {1: "mono", 2: "stereo", 8: "7.1"}[pcm16[0].size]
    with av.open(target, "w", format, options) as container:
        track = container.add_stream(codec, rate, layout=layout)
        if codec in ("alac", "wavpack"):
            track.format = "s16p"
        if bit_rate:
            track.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(pcm16.reshape(1, -1), "s16", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*track.encode(frame), *track.encode(None)])
    return file.getvalue()


def flac_stating(frames, data):
    """The same FLAC file with another length in its STREAMINFO."""
    fields = int.from_bytes(data[18:26]) >> 36 << 36 | frames
    return data[:18] + fields.to_bytes(8) + data[26:]


def flac_of_varying_frames(pcm16, rate=RATE):
    """Verbatim frames of several lengths, numbered by sample. Neither library writes these."""
    columns = pcm16.reshape(len(pcm16), -1).T.astype(">i2")
    fields = rate << 44 | len(columns) - 1 << 41 | 15 << 36 | len(pcm16)
    data = b"fLaC\x80\0\0\x22" + struct.pack(">HH6xQ16x", 500, 4000, fields)
    start, lengths = 0, itertools.cycle([500, 4000, 1234])
    while (block := columns[:, start : start + next(lengths)]).size:
        frame = bytes([0xFF, 0xF9, 0x70, len(columns) - 1 << 4 | 8])
        frame += chr(start).encode(errors="surrogatepass") + (block.shape[1] - 1).to_bytes(2)
        frame += _crc(frame, 0x107, 1) + b"".join(b"\2" + column.tobytes() for column in block)
        data += frame + _crc(frame, 0x18005, 2)
        start += block.shape[1]
    return data


def _crc(data, polynomial, size):
    remainder = 0
    for byte in data + bytes(size):
        remainder = remainder << 8 | byte
        for bit in range(7, -1, -1):
            if remainder >> 8 * size + bit:
                remainder ^= polynomial << bit
    return remainder.to_bytes(size)


def _libsndfile(format, subtype=None, endian=None):
    return functools.partial(by_libsndfile, format=format, subtype=subtype, endian=endian)


def _ffmpeg(format, codec, **options):
    return functools.partial(by_ffmpeg, format=format, codec=codec, **options)


LOSSLESS = {
    "wav": _libsndfile("WAV"),
    "wav-24": _libsndfile("WAVEX", "PCM_24"),
    "wav-float": _libsndfile("WAV", "FLOAT"),
    "rifx": _libsndfile("WAV", endian="BIG"),
    "rf64": _libsndfile("RF64"),
    "wave64": _libsndfile("W64"),
    "aiff": _libsndfile("AIFF"),
    "au": _libsndfile("AU"),
    "caf": _libsndfile("CAF"),
    "sphere": _libsndfile("NIST"),
    "sphere-big": _libsndfile("NIST", endian="BIG"),
    "flac": _libsndfile("FLAC"),
    "flac-24": _libsndfile("FLAC", "PCM_24"),
    "flac-unstated": lambda pcm16: flac_stating(0, by_libsndfile(pcm16, format="FLAC")),
    "flac-varying": flac_of_varying_frames,
    "ogg-flac": _ffmpeg("ogg", "flac"),
    "alac": _ffmpeg("ipod", "alac"),
    "caf-alac": _libsndfile("CAF", "ALAC_16"),
    "wavpack": _ffmpeg("wv", "wavpack"),
}
LOSSY = {
    "wav-adpcm": _libsndfile("WAV", "IMA_ADPCM"),
    "vorbis": _libsndfile("OGG", "VORBIS"),
    "opus": _libsndfile("OGG", "OPUS"),
    "mp3": _libsndfile("MP3"),
    "mp3-thin": _ffmpeg("mp3", "libmp3lame", bit_rate=8000),
    "m4a": _ffmpeg("ipod", "aac"),
    "m4a-fragments": _ffmpeg("mp4", "aac", movflags="empty_moov+frag_keyframe"),
    "adts": _ffmpeg("adts", "aac"),
    "webm": _ffmpeg("webm", "libopus"),
    "webm-live": _ffmpeg("webm", "libopus", piped=True, live="1"),
    "wma": _ffmpeg("asf", "wmav2", bit_rate=32_000),
}
# Nothing in these says how long they should be.
OPEN_ENDED = {
    "wav-piped": _ffmpeg("wav", "pcm_s16le", piped=True),
    "aiff-piped": _ffmpeg("aiff", "pcm_s16be", piped=True),
    "au-piped": _ffmpeg("au", "pcm_s16be", piped=True),
    "caf-piped": _ffmpeg("caf", "pcm_s16le", piped=True),
    "mp3-piped": _ffmpeg("mp3", "libmp3lame", piped=True),
    "mp2": _ffmpeg("mp2", "mp2", bit_rate=64_000),
}
KINDS = LOSSLESS | LOSSY | OPEN_ENDED


@functools.cache
def example(kind, frames=2 * RATE, channels=2):
    return KINDS[kind](sound(frames, channels))


LAST_RECORDING = LastRecording()  # shared between calls, as between the rows of a build


def decoded(source, settings=None, limits=None, **fields):
    """Decode bytes or a path, with rate and channels as they are unless `settings` differ."""
    audio = recipe.Audio(**{"channels": "native", "sample_rate": "native", **(settings or {})})
    data = source if isinstance(source, bytes) else None
    row = Row("clip", "/absent" if source is data else str(source), "clips.csv:2", **fields)
    return decode(row, audio, recipe.Limits(**limits or {}), data, LAST_RECORDING)


def verdict(source, settings=None, limits=None, **fields):
    """The reason for which it is rejected, or None."""
    try:
        decoded(source, settings, limits, **fields)
    except DropError as error:
        return error.drop.reason
    return None
