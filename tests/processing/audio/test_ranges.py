import numpy as np
import pytest

from soundshard.configs.loader import load_recipe
from soundshard.core.row import Row
from soundshard.processing.stages import Stages
from tests.processing.audio import files
from tests.processing.audio.files import RATE, by_libsndfile, decoded, example, sound, verdict


@pytest.mark.parametrize("kind", files.KINDS)
def test_a_range_has_the_samples_of_the_whole_however_it_is_read(kind, tmp_path):
    data = example(kind, frames=150_000)
    path = tmp_path / "recording"
    path.write_bytes(data)
    whole = decoded(data)
    rate = whole.sample_rate
    for start, count in [(70_001, 999), (0, 1), (577, 70_000), (140_000, 5000), (30_000, 100)]:
        times = {"offset": start / rate, "duration": count / rate}
        for audio in (decoded(data, **times), decoded(path, stamp="1", size=len(data), **times)):
            assert np.array_equal(audio.samples, whole.samples[start : start + count]), start
    assert np.array_equal(decoded(path, offset=3.0).samples, whole.samples[3 * rate :])


def test_ranges_of_real_mp3_files_are_exact(corpora):
    for name in ("ljspeech-reencoded/LJ001-0001.mp3", "derived/LJ001-0001.vbr-piped.mp3"):
        data = (corpora / "formats" / name).read_bytes()
        whole = decoded(data).pcm16
        for start in range(0, 210_000, 3331):
            part = decoded(data, offset=start / 22_050, duration=0.02).pcm16
            assert np.array_equal(part, whole[start : start + 441])


def test_a_range_before_what_is_remembered_is_decoded_again(tmp_path, monkeypatch):
    monkeypatch.setattr("soundshard.processing.audio.stream._REMEMBERED_BYTES", 1)
    for kind in ("opus", "m4a"):
        (tmp_path / kind).write_bytes(example(kind, frames=150_000))
        whole = decoded(tmp_path / kind).samples
        for second in (8, 0, 4, 1):
            part = decoded(tmp_path / kind, stamp="1", offset=second, duration=1.0).samples
            assert np.array_equal(part, whole[second * RATE :][:RATE])


def test_normalising_one_range_leaves_the_next_alone(tmp_path):
    (tmp_path / "a").write_bytes(example("vorbis"))
    decoded(tmp_path / "a", {"normalize": "standard"}, stamp="1", offset=0.0)
    again = decoded(tmp_path / "a", stamp="1", offset=0.0)
    assert np.array_equal(again.samples, decoded(example("vorbis")).samples)


def test_a_file_that_changed_is_opened_again(tmp_path):
    for seed in (1, 2):
        (tmp_path / "a").write_bytes(by_libsndfile(sound(100, seed=seed)))
        audio = decoded(tmp_path / "a", stamp=str(seed), offset=0.0)
        assert np.array_equal(audio.pcm16, sound(100, seed=seed))


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "vorbis", "alac"])
@pytest.mark.parametrize(
    ("offset", "duration", "frames"),
    [
        (1.0, 1.0, 16_000),
        (1.0, 1.1, 16_000),
        (1.0, 1.5, 16_000),
        (1.0, 0.99, 15_840),
        (0.0, 1.99, 31_840),
        (None, 1.99, 32_000),
        (None, 2.2, 32_000),
        (None, 1.5, 24_000),
        (1.5, None, 8000),
    ],
)
def test_rounded_times_are_allowed_for(kind, offset, duration, frames):
    assert len(decoded(example(kind), offset=offset, duration=duration).samples) == frames


@pytest.mark.parametrize("kind", ["wav", "vorbis"])
@pytest.mark.parametrize(
    ("offset", "duration"),
    [
        (1.0, 1.6),
        (2.0, 0.01),
        (2.0, None),
        (None, 2.5),
        (None, 2000.0),
        (-1.0, 1.0),
        (1.0, 0.0),
        (1.0, -0.5),
        (1e308, None),
        (float("nan"), 1.0),
        (0.0, float("inf")),
    ],
)
def test_a_range_that_is_not_in_the_file_is_rejected(kind, offset, duration):
    assert verdict(example(kind), offset=offset, duration=duration) == "bad_range"


def test_a_recording_that_one_build_left_open_is_not_read_by_another(tmp_path):
    """Two stores can have different files with one path and stamp."""
    row = Row("a", str(tmp_path / "a"), "", stamp="1", offset=0.0)
    for seed in (1, 2):
        (tmp_path / "a").write_bytes(by_libsndfile(sound(100, seed=seed)))
        clip = Stages(load_recipe(), stores_text=False).decode(row)
        assert np.array_equal(clip.samples * 32768, sound(100, seed=seed))
