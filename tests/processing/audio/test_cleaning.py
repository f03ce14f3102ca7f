import io
import tracemalloc

import numpy as np
import pyarrow.parquet as pq
import pyloudnorm
import pytest
import soundfile

from soundshard.configs.loader import for_split, load_recipe
from soundshard.core.drops import DropError
from soundshard.core.errors import UsageError
from soundshard.core.row import Row
from soundshard.dataset.encoding.stages_with_encoder import StagesWithEncoder
from soundshard.pipeline import build
from soundshard.processing.audio import loudness, spool
from tests.support import RATE, Corpus, audio_of, examples_by_id, jsonl


def tone(seconds, hertz=997, level=0.5, rate=RATE):
    return (level * np.sin(2 * np.pi * hertz / rate * np.arange(round(seconds * rate)))).astype(
        "f4"
    )


def hiss(seconds, level=1e-4):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype("f4")


def stored(samples, *settings, rate=RATE, text=None):
    """Each record that the samples give, with its own samples."""
    file = io.BytesIO()
    soundfile.write(file, samples, rate, "FLOAT", format="WAV")
    recipe = for_split(load_recipe("waveform", ["output.audio=float32", *settings]), "train")
    stages = StagesWithEncoder(recipe, {}, {})
    whole = stages.decode(Row("a", "/a.wav", "a.wav", text=text), file.getvalue())
    clips = list(stages.pad_or_tile(whole))
    assert {clip.lineage.parts for clip in clips} == {len(clips)}
    return [(stages.encode(clip).records[0][0], clip.samples) for clip in clips]


@pytest.fixture(scope="module")
def utterances(corpora):
    paths = sorted((corpora / "librispeech").rglob("*.flac"))
    return [soundfile.read(path, dtype="float32")[0] for path in paths]


def test_trimming_removes_silence_at_the_ends_only():
    samples = np.concatenate([hiss(1), tone(0.5), hiss(0.4), tone(0.5), hiss(2)])
    ((record, kept),) = stored(samples, "audio.trim=true", text="true as ever")
    assert (record.start, record.end) == pytest.approx((0.94, 2.46))
    np.testing.assert_array_equal(kept, samples[15_040:39_360])
    assert record.silence == pytest.approx(0.52 / 1.52)


def test_what_is_trimmed_is_levelled_and_judged_as_it_is_stored():
    samples = np.concatenate([hiss(3), tone(1)])
    settings = "audio.trim=true", "audio.normalize=standard", "filter.max_seconds=2"
    ((_, kept),) = stored(samples, *settings)
    assert kept.std() == pytest.approx(1, abs=1e-3)
    with pytest.raises(DropError, match="Every sample is zero"):
        stored(np.zeros(800), *settings)


def test_loudness_is_within_a_tenth_of_pyloudnorms_on_real_speech(utterances):
    meter = pyloudnorm.Meter(RATE)
    errors = [loudness.measure(x, RATE) - meter.integrated_loudness(x) for x in utterances]
    assert len(errors) == 260
    assert np.abs(errors).max() < 0.1


@pytest.mark.parametrize("rate", [16_000, 22_050, 48_000])
def test_the_standards_reference_tone_measures_as_it_says(rate):
    """BS.1770: 997 Hz at full scale in one front channel is -3.01 LKFS."""
    one = tone(12, level=1, rate=rate)
    assert loudness.measure(one, rate) == pytest.approx(-3.01, abs=0.1)
    both = loudness.measure(np.stack([one, one], 1), rate)
    assert both == pytest.approx(loudness.measure(one, rate) + 3.01, abs=0.01)


def test_levelling_reaches_the_target_or_stops_short_of_clipping(utterances):
    meter, short = pyloudnorm.Meter(RATE), 0
    for samples in utterances[::13]:
        ((record, kept),) = stored(samples, "audio.normalize=loudness", "audio.loudness=-19")
        reached = meter.integrated_loudness(kept)
        assert reached == pytest.approx(-19 - record.loudness_shortfall, abs=0.1)
        assert record.loudness == pytest.approx(reached, abs=0.1)
        assert record.clipped == 0
        assert (record.loudness_shortfall > 0) == (record.peak > 0.9899)
        short += record.loudness_shortfall > 0
    assert 0 < short < 20


def test_a_clip_under_400_ms_is_levelled_and_silence_is_left_alone():
    ((record, _),) = stored(tone(0.2), "audio.normalize=loudness")
    assert (record.loudness, record.loudness_shortfall) == pytest.approx((-23, 0), abs=1e-3)
    ((record, kept),) = stored(np.zeros(8000), "audio.normalize=loudness")
    assert (record.loudness, record.loudness_shortfall, kept.any()) == (-70, 47, False)


def test_a_speed_changes_length_and_pitch_as_in_kaldi():
    copies = stored(tone(0.99, 1000), "augment.speed=[0.9, 1.0, 1.1]", text="still true")
    assert [record.id for record, _ in copies] == ["a#sp0.9", "a", "a#sp1.1"]
    for (record, samples), speed in zip(copies, (0.9, 1, 1.1), strict=True):
        assert len(samples) == round(0.99 * RATE / speed)
        pitch = np.abs(np.fft.rfft(samples, RATE * 2)).argmax() / 2
        assert pitch == pytest.approx(1000 * speed, abs=1)
        assert (record.speed, record.start, record.end) == (speed, 0, 0.99)


def test_segments_of_a_faster_copy_have_their_place_in_the_recording():
    copies = stored(tone(3), "augment.speed=1,2", "fit.seconds=1", "fit.long=segment")
    assert [(r.id, r.start, r.end) for r, _ in copies[2:]] == [
        ("a#2", 2, 3),
        ("a#sp2#0", 0, 2),
        ("a#sp2#1", 2, 3),
    ]


def test_only_training_splits_get_copies_and_each_copy_is_filtered_alone(tmp_path, out):
    corpus = Corpus(tmp_path / "in", 2, split=["train-a", "test"])
    recipe = {"augment": {"speed": [0.5, 1, 2]}, "fit": {"seconds": 0.15, "long": "drop"}}
    build(corpus.manifest, out, recipe=recipe)
    train = examples_by_id(out, "train-a")
    assert {name: len(audio_of(train[name])) for name in train} == {
        "00.wav": 1600,
        "00.wav#sp2": 800,
    }
    assert list(examples_by_id(out, "test")) == ["01.wav"]
    assert [(line["id"], line["reason"]) for line in jsonl(out / "filtered.jsonl")] == [
        ("00.wav#sp0.5", "too_long")
    ]


def _joined(utterances):
    """A recording with 3 s of noise around each utterance, and each one's span in seconds."""
    parts = [part for samples in utterances for part in (hiss(3, 0.003), samples)]
    bounds = np.cumsum([0, *map(len, parts)]) / RATE
    return np.concatenate([*parts, hiss(3, 0.003)]), bounds[1:].reshape(-1, 2)


def test_a_recording_is_cut_in_its_pauses_and_loses_only_silence(utterances):
    recording, spans = _joined(utterances[::60])
    pieces = stored(recording, "fit.seconds=8", "fit.long=speech", "filter.max_seconds=8")
    kept = np.zeros(len(recording), bool)
    for record, samples in pieces:
        start, stop = round(record.start * RATE), round(record.end * RATE)
        np.testing.assert_array_equal(samples, recording[start:stop])
        assert len(samples) <= 8 * RATE
        assert not kept[start:stop].any()
        kept[start:stop] = True
        assert np.abs(samples[:160]).max() < 0.1 * np.abs(samples).max()
    assert np.sum(recording[kept] ** 2) > 0.995 * np.sum(recording**2)
    for start, _ in spans:
        assert not kept[round((start - 2.25) * RATE) : round((start - 0.5) * RATE)].any()


def test_pieces_are_levelled_and_padded_one_by_one_at_any_rate(utterances, tmp_path, out):
    recording, _ = _joined([utterances[0] / 8, utterances[70]])
    (tmp_path / "in").mkdir()
    soundfile.write(tmp_path / "in/talk.wav", np.stack([recording] * 2, 1), RATE)
    soundfile.write(tmp_path / "in/noise.wav", hiss(25, 0.003), RATE)
    audio = {"sample_rate": 22_050, "channels": "native", "normalize": "loudness", "loudness": -27}
    fit = {"seconds": 20, "long": "speech", "short": "pad"}
    build(tmp_path / "in", out, recipe={"audio": audio, "fit": fit})
    index = pq.read_table(out / "index.parquet").to_pydict()
    assert len(index["id"]) >= 2
    assert set(index["seconds"]) == {20}
    assert index["loudness"] == pytest.approx([-27] * len(index["id"]), abs=0.3)
    assert [line["reason"] for line in jsonl(out / "filtered.jsonl")] == ["no_speech"]


def test_a_transcript_is_never_cut_with_its_recording():
    with pytest.raises(DropError, match="transcript untrue"):
        stored(tone(2), "fit.seconds=1", "fit.long=speech", text="one long line")


def test_no_step_holds_a_long_recording_in_memory(utterances, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 2**21)
    monkeypatch.setattr(spool, "_BLOCK_BYTES", 2**19)
    recording, _ = _joined(utterances[:24])
    soundfile.write(tmp_path / "long.wav", recording, RATE)
    settings = ["audio.trim=true", "audio.normalize=loudness", "augment.speed=1.1"]
    recipe = load_recipe("waveform", [*settings, "fit.seconds=5", "fit.long=speech"])
    stages, row = (
        StagesWithEncoder(recipe, {}, {}),
        Row("a", str(tmp_path / "long.wav"), "long.wav"),
    )
    whole = stages.decode(row)
    loudness.measure(tone(1), RATE)  # imports SciPy
    tracemalloc.start()
    seconds = sum(stages.encode(clip).records[0][0].seconds for clip in stages.pad_or_tile(whole))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seconds > 200
    assert peak < recording.nbytes / 3


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        (["audio.loudness=-16"], "only with normalize: loudness"),
        (["augment.speed=0.9,0.9"], "twice"),
        (["augment.speed=90"], "less than or equal to 4"),
        (["fit.seconds=9", "fit.long=speech", "fit.short=drop"], "filter.min_seconds"),
    ],
)
def test_keys_that_would_not_do_what_they_say_are_refused(settings, remedy):
    with pytest.raises(UsageError, match=remedy):
        load_recipe("waveform", settings)


@pytest.mark.parametrize("how", ["peak", "standard", "loudness"])
def test_levelling_mends_floats_that_are_on_an_integer_scale(how):
    ((record, _),) = stored(tone(1, level=20_000), f"audio.normalize={how}")
    assert record.peak < 2
