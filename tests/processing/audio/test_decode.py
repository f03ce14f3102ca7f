import io

import numpy as np
import pytest
import soundfile
import soxr

from soundshard.core.row import Row
from soundshard.processing.audio.decode import claimed_seconds
from tests.processing.audio import files
from tests.processing.audio.files import RATE, by_libsndfile, decoded, example, sound, verdict

STEREO = sound(2 * RATE, 2)


def test_channels_are_averaged_or_chosen():
    three = sound(1000, 3)
    data = by_libsndfile(three)
    np.testing.assert_allclose(
        decoded(data, {"channels": "mono"}).samples, three.mean(axis=1) / 32768, atol=1e-7
    )
    assert np.array_equal(decoded(data, {"channels": 2}).pcm16, three[:, 2])
    assert np.array_equal(decoded(data, {"channels": "mono"}, channel=1).pcm16, three[:, 1])


def test_a_row_chooses_its_channel_before_the_recipe():
    assert np.array_equal(decoded(example("wav"), {"channels": 0}, channel=1).pcm16, STEREO[:, 1])


def test_a_channel_that_is_not_there_is_rejected():
    assert verdict(example("wav"), channel=2) == "bad_channel"
    assert verdict(example("wav"), channel=-1) == "bad_channel"
    assert verdict(example("wav"), {"channels": 2}) == "bad_channel"


def test_first_seconds_count_from_the_offset():
    audio = decoded(example("flac"), {"first_seconds": 0.5}, offset=1.0)
    assert np.array_equal(audio.pcm16, STEREO[16_000:24_000])


@pytest.mark.parametrize("kind", ["wav", "flac", "vorbis"])
def test_first_seconds_may_be_more_than_there_is(kind):
    assert len(decoded(example(kind), {"first_seconds": 1e300}).samples) == 2 * RATE


@pytest.mark.parametrize("rate", [8000, 22_050])
def test_resampling_in_blocks_equals_soxr_on_the_whole(rate):
    long = sound(1_200_000, 2)
    expected = soxr.resample((long / 32768).astype(np.float32), RATE, rate, "HQ")
    audio = decoded(by_libsndfile(long), {"sample_rate": rate})
    assert audio.sample_rate == rate
    assert np.array_equal(audio.samples, expected)


def test_too_few_samples_to_resample_is_empty():
    assert verdict(by_libsndfile(sound(1), 48_000), {"sample_rate": 8000}) == "empty"


def test_peak_normalisation_gives_all_channels_one_gain():
    samples = decoded(example("wav"), {"normalize": "peak", "peak": 0.5}).samples
    assert np.abs(samples).max() == 0.5
    np.testing.assert_allclose(samples, STEREO / np.abs(STEREO).max() / 2, atol=1e-7)


def test_standard_normalisation_is_that_of_wav2vec2():
    quiet = sound(100_000) // 100 + 50
    x = quiet / 32768
    samples = decoded(by_libsndfile(quiet), {"normalize": "standard"}).samples
    np.testing.assert_allclose(samples, (x - x.mean()) / np.sqrt(x.var() + 1e-5), atol=1e-6)


@pytest.mark.parametrize("normalize", ["peak", "standard"])
def test_silence_stays_silent(normalize):
    silence = by_libsndfile(np.zeros(100, np.int16))
    assert np.array_equal(decoded(silence, {"normalize": normalize}).samples, np.zeros(100))


def test_float_samples_are_not_clipped():
    loud = np.array([1.75, -2, 0.1], np.float32)
    assert np.array_equal(decoded(by_libsndfile(loud, subtype="FLOAT")).samples, loud)


@pytest.mark.parametrize(
    "settings", [{"channels": "mono"}, {"sample_rate": 8000}, {"normalize": "peak"}]
)
def test_changed_sound_comes_without_its_stored_forms(settings):
    audio = decoded(example("flac"), settings)
    assert audio.pcm16 is None
    assert audio.flac is None


@pytest.mark.parametrize("kind", ["wav-24", "wav-float", "flac-24", "vorbis"])
def test_deeper_samples_come_without_pcm16(kind):
    assert decoded(example(kind)).pcm16 is None


def test_a_flac_file_that_needs_no_change_is_passed_on(corpora):
    path = next(corpora.glob("librispeech/**/*.flac"))
    expected, _ = soundfile.read(path, dtype="int16")
    for fields in ({}, {"duration": round(len(expected) / RATE, 2)}, {"channel": 0}):
        audio = decoded(path, {"channels": "mono", "sample_rate": RATE}, **fields)
        assert audio.flac == path.read_bytes()
        assert np.array_equal(audio.pcm16, expected)


def test_no_other_flac_file_is_passed_on(corpora):
    data = example("flac")
    for other in (
        b"ID3\x04" + bytes(6) + data,
        data + b"junk",
        data + bytes(2),
        example("flac-unstated"),
        example("flac-24"),
        corpora / "formats/flac-test-files/subset/56 - JPG PICTURE.flac",
    ):
        assert decoded(other).flac is None
    assert decoded(data, channel=1).flac is None
    assert decoded(data, offset=1.0).flac is None
    assert decoded(data, {"first_seconds": 1}).flac is None


def test_pcm16_spans_every_block():
    long = sound(2**20 + 5)
    audio = decoded(by_libsndfile(long, format="FLAC"))
    assert np.array_equal(audio.pcm16, long)
    assert np.array_equal(soundfile.read(io.BytesIO(audio.flac), dtype="int16")[0], long)


@pytest.mark.parametrize("kind", files.KINDS)
def test_claimed_seconds_are_near_the_truth(kind, tmp_path):
    (tmp_path / "a").write_bytes(example(kind))
    seconds = claimed_seconds(Row("a", str(tmp_path / "a"), "", offset=0.5))
    assert seconds == (None if kind == "webm-live" else pytest.approx(1.5, abs=0.2))


def test_claimed_seconds_prefer_the_row_and_never_reject():
    assert claimed_seconds(Row("a", "/absent", "", duration=3.0)) == 3.0
    assert claimed_seconds(Row("a", "/absent", "")) is None
