"""Our features, and the same from the libraries that define them. All are frames first."""

import numpy as np
from pydantic import TypeAdapter

from soundshard.configs.features import Features
from soundshard.processing.features import extractor

_FEATURES = TypeAdapter(Features)


def settings(kind, **keys):
    return _FEATURES.validate_python({"kind": kind, **keys})


def ours(kind, samples, rate=16_000, **keys):
    return extractor(settings(kind, **keys))(samples, rate)


def assert_within(actual, expected, tolerance):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= tolerance


def librosa_mel(samples, rate=16_000, **keys):
    import librosa

    keys = {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 80, **keys}
    return librosa.feature.melspectrogram(y=samples, sr=rate, **keys).T


def kaldi(samples, rate=16_000, num_bins=80, min_hz=20, max_hz=0, snip_edges=True):
    import kaldi_native_fbank

    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.samp_freq = rate
    options.frame_opts.snip_edges = snip_edges
    options.mel_opts.num_bins = num_bins
    options.mel_opts.low_freq = min_hz
    options.mel_opts.high_freq = max_hz
    fbank = kaldi_native_fbank.OnlineFbank(options)
    fbank.accept_waveform(rate, (samples * 32768).tolist())
    fbank.input_finished()
    return np.array([fbank.get_frame(frame) for frame in range(fbank.num_frames_ready)])


def whisper(samples, num_bins=80, **keys):
    from transformers import WhisperFeatureExtractor

    extract = WhisperFeatureExtractor(feature_size=num_bins)
    return np.asarray(extract(samples, sampling_rate=16_000, **keys).input_features[0]).T


def psf(samples, rate=16_000, **keys):
    import python_speech_features

    return python_speech_features.mfcc(samples.astype(np.float64) * 32768, rate, **keys)
