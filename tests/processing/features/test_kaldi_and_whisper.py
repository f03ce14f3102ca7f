import numpy as np
import pytest

from tests.processing.features.oracles import assert_within, kaldi, ours, whisper


def assert_like_kaldi(actual, expected):
    """Both compute in float32, whose noise shows in the rare bin far below its frame's peak."""
    assert_within(actual, expected, 5e-2)
    assert np.abs(actual - expected).mean() < 1e-4


def test_kaldi_fbank_agrees_on_real_speech(speech):
    for samples in speech:
        assert_like_kaldi(ours("kaldi-fbank", samples), kaldi(samples))


@pytest.mark.parametrize(
    "keys",
    [
        {"num_bins": 23},
        {"min_hz": 60, "max_hz": 7600},
        {"snip_edges": False},
        {"rate": 8000, "num_bins": 40},
        {"rate": 22_050},
        {"rate": 44_100, "snip_edges": False},
    ],
    ids=str,
)
def test_kaldi_options_and_other_rates_agree(clip, keys):
    assert_like_kaldi(ours("kaldi-fbank", clip, **keys), kaldi(clip, **keys))


@pytest.mark.parametrize(
    ("length", "snip"),
    [(400, True), (559, True), (560, True), (80, False), (239, False), (240, False), (400, False)],
)
def test_kaldi_lengths_around_one_frame_agree(clip, length, snip):
    samples = clip[:length]
    assert_like_kaldi(
        ours("kaldi-fbank", samples, snip_edges=snip), kaldi(samples, snip_edges=snip)
    )


def test_kaldi_removes_an_offset_and_floors_silence(clip):
    for samples in (clip + np.float32(0.05), np.zeros(1000, np.float32)):
        assert_like_kaldi(ours("kaldi-fbank", samples), kaldi(samples))


@pytest.mark.parametrize("bins", [80, 128])
def test_whisper_agrees_on_real_speech(speech, bins):
    for samples in speech[:3]:
        assert_within(ours("whisper", samples, num_bins=bins), whisper(samples, bins), 1e-4)


@pytest.mark.parametrize("length", [1, 200, 479_599, 479_900, 480_000])
def test_whisper_pads_any_length_to_thirty_seconds(clip, length):
    samples = np.resize(clip, length)
    assert_within(ours("whisper", samples), whisper(samples), 1e-4)


def test_whisper_can_leave_the_padding_out(clip):
    assert_within(ours("whisper", clip, pad=False), whisper(clip, padding="longest"), 1e-4)


def test_whisper_never_cuts_audio_off_from_its_text(clip):
    samples = np.resize(clip, 500_000)
    expected = whisper(samples, padding="longest", truncation=False)
    assert len(expected) == 3125
    assert_within(ours("whisper", samples), expected, 1e-4)
