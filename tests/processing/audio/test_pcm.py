import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from soundshard.core.drops import DropError
from soundshard.processing.audio.pcm import decode_flac, encode_flac, to_int16
from tests.processing.audio.files import example, flac_stating, sound


def test_every_16_bit_value_survives_float32():
    values = np.arange(-32768, 32768).astype(np.int16)
    assert np.array_equal(to_int16((values / 32768).astype(np.float32)), values)


def test_halves_go_to_even_and_excess_saturates():
    samples = (
        np.array([0.5, 1.5, 2.5, -0.5, -1.5, 32767.5, 32768, -32769, 1e38], np.float32) / 32768
    )
    before = samples.copy()
    assert to_int16(samples).tolist() == [0, 2, 2, 0, -2, 32767, 32767, -32768, 32767]
    assert np.array_equal(samples, before)


@pytest.mark.parametrize(("frames", "channels"), [(1, 1), (5000, 1), (5000, 2), (5000, 8)])
@pytest.mark.parametrize("rate", [16_000, 65_535, 655_350])
def test_flac_is_lossless_and_repeatable(frames, channels, rate):
    pcm16 = sound(frames, channels)
    data = encode_flac(pcm16, rate)
    samples, stated_rate = soundfile.read(io.BytesIO(data), dtype="int16")
    assert stated_rate == rate
    assert np.array_equal(samples, pcm16)
    assert np.array_equal(decode_flac(data), pcm16)
    assert encode_flac(pcm16, rate) == data


@pytest.mark.parametrize(
    ("frames", "channels", "rate", "reason"),
    [
        (9, 9, 16_000, "unencodable"),
        (9, 1, 65_537, "unencodable"),
        (9, 1, 768_000, "unencodable"),
        (0, 1, 16_000, "empty"),
    ],
)
def test_what_flac_cannot_hold_is_rejected(frames, channels, rate, reason):
    with pytest.raises(DropError) as raised:
        encode_flac(sound(frames, channels), rate)
    assert raised.value.drop.reason == reason


def test_bad_flac_never_reads_as_fewer_samples():
    data = example("flac")
    for bad in (b"", data[:-1], data[:9000] + data[9001:], flac_stating(2**36 - 1, data)):
        with pytest.raises(ValueError, match="not a whole 16-bit FLAC"):
            decode_flac(bad)


def test_flac_decodes_in_many_threads_at_once():
    clips = [sound(20_000, seed=seed) for seed in range(32)]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(decode_flac, [encode_flac(clip, 16_000) for clip in clips])
    assert all(map(np.array_equal, results, clips))
