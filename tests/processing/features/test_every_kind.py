import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pydantic import ValidationError
from threadpoolctl import threadpool_limits

from soundshard.core.drops import DropError
from soundshard.core.errors import UsageError
from soundshard.processing.features import check, extractor, is_reusable
from tests.processing.features.oracles import ours, settings

SHORTEST = {
    "log-mel": 1,
    "spectrogram": 1,
    "mfcc": 1,
    "kaldi-fbank": 400,
    "whisper": 1,
    "speechpy-mfcc": 560,
    "speechpy-fbank": 560,
    "psf-mfcc": 1,
}
every_kind = pytest.mark.parametrize("kind", SHORTEST)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def verdict(*arguments, **keys):
    with pytest.raises(DropError) as raised:
        ours(*arguments, **keys)
    return raised.value.drop.outcome, raised.value.drop.reason


@every_kind
def test_a_clip_without_one_frame_is_filtered(kind):
    assert len(ours(kind, noise(SHORTEST[kind]))) >= 1
    assert verdict(kind, noise(SHORTEST[kind] - 1)) == ("filtered", "too_short")


@every_kind
@pytest.mark.parametrize("level", [0, 1e-30, 1])
def test_constant_audio_gives_finite_contiguous_float32(kind, level):
    features = ours(kind, np.full(3000, level, np.float32))
    assert np.isfinite(features).all()
    assert features.dtype == np.float32
    assert features.flags.c_contiguous


def test_a_single_value_standardises_to_zero():
    assert ours("psf-mfcc", noise(100), num_coefficients=1, standardize=True).tolist() == [[0]]


@every_kind
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e38])
def test_non_finite_features_reject_the_clip_and_do_not_taint_the_next(kind, value):
    extract, samples = extractor(settings(kind)), noise(3000)
    before = extract(samples, 16_000)
    with pytest.raises(DropError) as raised:
        extract(np.where(np.arange(3000) == 1000, np.float32(value), samples), 16_000)
    assert (raised.value.drop.outcome, raised.value.drop.reason) == ("rejected", "non_finite")
    assert extract(samples, 16_000).tobytes() == before.tobytes()


@every_kind
def test_channels_are_computed_apart_and_stacked_last(kind):
    stereo = noise(25_000, 2)
    features = ours(kind, stereo)
    assert features.flags.c_contiguous
    for channel in (0, 1):
        assert np.array_equal(features[..., channel], ours(kind, stereo[:, channel].copy()))


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        *((kind, {}) for kind in SHORTEST),
        ("log-mel", {"num_bins": 16, "window_ms": 128, "deltas": 2}),
        ("psf-mfcc", {"num_bins": 32, "standardize": True}),
    ],
)
def test_bytes_depend_on_neither_threads_nor_earlier_clips_nor_alignment(kind, keys):
    clips = [noise(length, seed=length) for length in (100_001, 1400, 30_000, 240_000)]
    with threadpool_limits(1):
        expected = [ours(kind, clip, **keys).tobytes() for clip in clips]
    extract = extractor(settings(kind, **keys))
    shifted = [np.concatenate([clip[:1], clip])[1:] for clip in clips]
    with threadpool_limits(2), ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda clip: extract(clip, 16_000), shifted * 2))
    assert [result.tobytes() for result in results] == expected * 2


@pytest.mark.parametrize("kind", [kind for kind in SHORTEST if kind != "spectrogram"])
def test_a_long_clip_takes_little_more_memory_than_its_features(kind):
    samples = noise(300 * 16_000)
    tracemalloc.start()
    try:
        features = ours(kind, samples)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2.5 * features.nbytes + 6e6


@pytest.mark.parametrize(
    ("kind", "keys", "rate", "message"),
    [
        ("log-mel", {"fft_size": 512}, 44_100, "cut off the window of 1102 samples"),
        ("psf-mfcc", {"fft_size": 512}, 44_100, "cut off the window of 1103 samples"),
        ("log-mel", {"max_hz": 8000}, 8000, "max_hz is 8000, but audio at 8,000 Hz ends at 4,000"),
        ("kaldi-fbank", {"min_hz": 4000}, 8000, "min_hz is 4000"),
        ("mfcc", {"window_ms": 0.025}, 16_000, "in milliseconds"),
        ("whisper", {}, 22_050, "Set audio.sample_rate to 16000"),
        ("speechpy-mfcc", {}, 500, "start at 300 Hz"),
    ],
)
def test_settings_that_do_not_suit_the_rate_are_refused(kind, keys, rate, message):
    with pytest.raises(UsageError, match=message):
        check(settings(kind, **keys), rate)
    check(settings(kind, **keys), None)
    assert verdict(kind, noise(5000), rate, **keys) == ("rejected", "unsuitable_rate")


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("log-mel", {"window_samples": 800, "fft_size": 512}, "less than window_samples"),
        ("log-mel", {"min_hz": 300, "max_hz": 300}, "above min_hz"),
        ("log-mel", {"delta_width": 4}, "odd"),
        ("mfcc", {"num_coefficients": 41}, "cannot exceed num_bins"),
        ("custom", {"function": "my/features.py"}, "module:name"),
    ],
)
def test_settings_that_suit_no_rate_are_refused(kind, keys, message):
    with pytest.raises(ValidationError, match=message):
        settings(kind, **keys)


@every_kind
def test_built_in_features_can_be_reused(kind):
    assert is_reusable(settings(kind))


def test_workers_import_no_heavy_library_for_features():
    program = (
        "import sys, soundshard.processing.features;"
        "print(*{'scipy', 'librosa', 'apache_beam'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
