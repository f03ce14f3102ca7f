import librosa
import numpy as np
import pytest
import soundfile

from soundshard.core.drops import DropError
from tests.processing.features.oracles import assert_within, librosa_mel, ours

pytestmark = pytest.mark.filterwarnings("ignore:n_fft=.* is too large")

FRAMES = {"n_fft": 512, "win_length": 400, "hop_length": 160}
DB = 2e-3


def test_log_mel_is_librosas_mel_spectrogram_in_decibels(speech):
    for samples in speech:
        assert_within(ours("log-mel", samples), librosa.power_to_db(librosa_mel(samples)), DB)


@pytest.mark.parametrize(
    ("keys", "theirs"),
    [
        ({"padding": "reflect"}, {"pad_mode": "reflect"}),
        ({"padding": "none"}, {"center": False}),
        ({"power": 1}, {"power": 1}),
        ({"power": 1.5}, {"power": 1.5}),
        ({"fft_size": 400}, {"n_fft": 400}),
        ({"fft_size": 441}, {"n_fft": 441}),
        ({"mel_scale": "htk", "mel_norm": "none"}, {"htk": True, "norm": None}),
        (
            {"num_bins": 33, "min_hz": 125, "max_hz": 7600},
            {"n_mels": 33, "fmin": 125, "fmax": 7600},
        ),
        ({"window_ms": 50, "hop_ms": 12.5}, {"n_fft": 1024, "win_length": 800, "hop_length": 200}),
        ({"window_samples": 333, "hop_samples": 777}, {"win_length": 333, "hop_length": 777}),
    ],
    ids=str,
)
def test_each_log_mel_option_means_what_it_does_in_librosa(clip, keys, theirs):
    expected = librosa.power_to_db(librosa_mel(clip, **theirs))
    assert_within(ours("log-mel", clip, **keys), expected, DB)


@pytest.mark.parametrize(
    ("keys", "compress"),
    [
        ({"top_db": None}, lambda mel: librosa.power_to_db(mel, top_db=None)),
        ({"top_db": 30}, lambda mel: librosa.power_to_db(mel, top_db=30)),
        ({"floor": 1e-3}, lambda mel: librosa.power_to_db(mel, amin=1e-3)),
        ({"log": "ln", "floor": 1e-5}, lambda mel: np.log(np.maximum(mel, 1e-5))),
        ({"log": "log10"}, lambda mel: np.log10(np.maximum(mel, 1e-10))),
        ({"log": "none"}, lambda mel: mel),
    ],
)
def test_the_log_has_the_base_and_floor_asked_for(clip, keys, compress):
    samples = np.concatenate([clip, np.zeros(2000, np.float32)])
    assert_within(ours("log-mel", samples, **keys), compress(librosa_mel(samples)), DB)


@pytest.mark.parametrize("length", [1, 2, 159, 160, 199, 200, 256, 257, 400, 512, 20_479, 20_480])
@pytest.mark.parametrize(("padding", "mode"), [("zeros", "constant"), ("reflect", "reflect")])
def test_lengths_around_a_frame_and_a_block_agree(clip, length, padding, mode):
    expected = librosa.power_to_db(librosa_mel(clip[:length], pad_mode=mode))
    assert_within(ours("log-mel", clip[:length], padding=padding), expected, DB)


def test_the_fft_follows_the_window_at_44_khz(corpora):
    samples, rate = soundfile.read(min((corpora / "esc10").rglob("*.ogg")), dtype="float32")
    assert rate == 44_100
    expected = librosa_mel(samples, rate, n_fft=2048, win_length=1102, hop_length=441)
    assert_within(ours("log-mel", samples, rate), librosa.power_to_db(expected), DB)


def test_the_spectrogram_is_librosas_stft(speech):
    for samples in speech:
        magnitudes = np.abs(librosa.stft(samples, **FRAMES)).T
        assert_within(ours("spectrogram", samples), librosa.power_to_db(magnitudes**2), 1e-2)
        linear = ours("spectrogram", samples, power=1, log="none")
        assert_within(linear, magnitudes, 1e-6 * magnitudes.max())


def test_mfccs_are_librosas(speech):
    for samples in speech:
        expected = librosa.feature.mfcc(y=samples, sr=16_000, n_mels=40, n_mfcc=13, **FRAMES)
        assert_within(ours("mfcc", samples), expected.T, 1e-3)


@pytest.mark.parametrize("kind", ["log-mel", "mfcc", "kaldi-fbank", "psf-mfcc"])
@pytest.mark.parametrize(("orders", "width"), [(1, 3), (2, 9)])
def test_time_deltas_are_librosas(clip, kind, orders, width):
    static = ours(kind, clip)
    deltas = [
        librosa.feature.delta(static, width=width, order=n + 1, axis=0) for n in range(orders)
    ]
    actual = ours(kind, clip, deltas=orders, delta_width=width)
    assert_within(actual, np.hstack([static, *deltas]), 1e-4)


def test_deltas_need_as_many_frames_as_they_are_wide(clip):
    assert ours("mfcc", clip[:1280], deltas=2).shape == (9, 39)
    with pytest.raises(DropError) as raised:
        ours("mfcc", clip[:1279], deltas=2)
    assert raised.value.drop.reason == "too_short"
