import numpy as np
import pytest
import soundfile

from soundshard.configs.loader import load_recipe
from soundshard.processing.features import extractor
from tests.processing.features.oracles import assert_within, ours, psf
from tests.processing.features.reference_records import reference_records


def features_of(path, recipe):
    return extractor(load_recipe(recipe).features)(*soundfile.read(path, dtype="float32"))


def test_las_features_match_the_original_records(golden):
    for path, record in reference_records(golden / "las", "char/"):
        expected = np.reshape(record["feat"].float_list.value, record["shape"].int64_list.value)
        assert_within(features_of(path, "las"), expected, 2e-4)


def test_voxforge_features_match_the_original_records(golden):
    for path, record in reference_records(golden / "voxforge-ctc"):
        expected = np.reshape(record["features"].float_list.value, (-1, 26))
        assert_within(features_of(path, "voxforge-ctc"), expected, 1e-4)


def test_mfccs_agree_with_python_speech_features_on_other_clips(speech):
    for samples in speech:
        assert_within(ours("psf-mfcc", samples), psf(samples), 1e-3)


@pytest.mark.parametrize("length", [1, 2, 399, 400, 401, 559, 560, 561, 20_720, 20_721])
def test_python_speech_features_lengths_around_a_frame_and_a_block_agree(clip, length):
    expected = psf(clip[:length], numcep=26)
    actual = ours("psf-mfcc", clip[:length], num_coefficients=26, standardize=True)
    assert_within(actual, (expected - expected.mean()) / expected.std(), 1e-4)


@pytest.mark.parametrize(("rate", "fft_size"), [(8000, 512), (22_050, 1024), (44_100, 2048)])
def test_frames_are_never_cut_to_512_points(clip, rate, fft_size):
    assert_within(ours("psf-mfcc", clip, rate), psf(clip, rate, nfft=fft_size), 1e-3)


def test_digital_silence_gives_what_python_speech_features_does(clip):
    samples = np.concatenate([np.zeros(1000, np.float32), clip])
    assert_within(ours("psf-mfcc", samples), psf(samples), 1e-3)


def speechpy_fbank(samples, filters):
    """speechpy's filter outputs at 16 kHz, step by step in float64."""
    mels = np.linspace(1127 * np.log(1 + 300 / 700), 1127 * np.log(1 + 8000 / 700), filters + 2)
    edges = [*(258 * 700 * (np.exp(mels[:-1] / 1127) - 1) / 16_000).astype(int), 128]
    frames = [samples[160 * t :][:400] for t in range((len(samples) - 400) // 160)]
    power = np.abs(np.fft.rfft(np.array(frames, np.float64), 512)) ** 2 / 512
    weights = np.zeros((257, filters))
    for m in range(filters):
        left, centre, right = edges[m : m + 3]
        for k in range(left + 1, centre + 1):
            weights[k, m] = (k - left) / (centre - left)
        for k in range(centre, right):
            weights[k, m] = (right - k) / (right - centre)
    outputs = power @ weights
    return np.where(outputs == 0, 2.0**-52, outputs)


@pytest.mark.parametrize("filters", [40, 80, 128])
def test_speechpy_fbank_has_no_log_and_keeps_collapsed_filters(clip, filters):
    outputs = speechpy_fbank(clip, filters)
    expected = (outputs - outputs.mean(axis=0)) / (outputs.std(axis=0) + 2**-30)
    assert_within(ours("speechpy-fbank", clip, num_bins=filters)[..., 0], expected, 2e-4)


def test_without_cmvn_there_are_still_the_three_planes_that_the_reader_needs(clip):
    actual = ours("speechpy-fbank", clip, cmvn=False)
    static = speechpy_fbank(clip, 40)
    assert actual.shape == (*static.shape, 3)
    np.testing.assert_allclose(actual[..., 0], static, rtol=1e-3)
    np.testing.assert_allclose(actual[:, 0, 1], (static[:, 1] + 2 * static[:, 2]) / 10, rtol=1e-3)


@pytest.mark.parametrize("kind", ["speechpy-mfcc", "speechpy-fbank"])
def test_cmvn_turns_silence_into_zeros_and_not_into_noise(kind):
    assert not ours(kind, np.zeros(33_333, np.float32)).any()
