"""A record is true to its clip, or the row is rejected with a remedy that works."""

import dataclasses
import io
import sys

import av
import numpy as np
import pytest
import soundfile

from soundshard.configs.loader import for_split, load_recipe
from soundshard.core.drops import DropError
from soundshard.core.row import Row
from soundshard.dataset.encoding.stages_with_encoder import StagesWithEncoder
from soundshard.dataset.records.parse import parse_example
from soundshard.processing.text import vocabulary_files
from tests.support import RATE

TONE = np.sin(2 * np.pi * 437 * np.arange(RATE) / RATE).astype(np.float32)


def wav(samples, subtype="FLOAT"):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, subtype, format="WAV")
    return file.getvalue()


def stored(data, *settings, recipe="waveform", step=None, **cells):
    """The keys of the row's first record."""
    recipe = for_split(load_recipe(recipe, settings), "train")
    stages = StagesWithEncoder(recipe, {}, vocabulary_files(recipe.text, (), None))
    clip = stages.decode(Row("a", "/a", "a", **cells), data)
    clip = next(stages.pad_or_tile(step(clip) if step else clip))
    (_, record), *_ = stages.encode(stages.extract_features(clip)).records
    return parse_example(record).features


def drop_of(*arguments, **options):
    with pytest.raises(DropError) as raised:
        stored(*arguments, **options)
    return raised.value.drop


def values(record, key, dtype):
    return np.frombuffer(record[key][0], dtype)


@pytest.mark.parametrize("peak", [1.8, 5, 99])
@pytest.mark.parametrize(
    ("recipe", "audio"), [("waveform", "int16"), ("waveform", "flac"), ("audax", "flac")]
)
def test_audio_that_16_bits_would_saturate_is_rejected(peak, recipe, audio):
    drop = drop_of(wav(peak * TONE), f"output.audio={audio}", recipe=recipe)
    assert (drop.outcome, drop.reason) == ("rejected", "too_loud")
    assert "audio.normalize=peak" in drop.message
    assert ("output.audio=float32" in drop.message) == (recipe == "waveform")


def test_one_loud_event_in_a_quiet_clip_is_not_saturated():
    samples = TONE / 10
    samples[100:140] *= 50
    assert drop_of(wav(samples)).reason == "too_loud"


def test_both_remedies_keep_the_shape_of_loud_audio():
    data = wav(5 * TONE)
    scaled = values(stored(data, "audio.normalize=peak"), "audio", "<i2")
    assert np.abs(scaled / 32768 - TONE).max() < 1e-4
    assert np.array_equal(values(stored(data, "output.audio=float32"), "audio", "<f4"), 5 * TONE)


def test_samples_that_a_step_made_too_loud_are_rejected():
    def amplify(clip):
        return dataclasses.replace(clip, samples=clip.samples * 10)

    assert drop_of(wav(TONE / 2, "PCM_16"), step=amplify).reason == "too_loud"


def test_a_filter_can_leave_loud_rows_out():
    assert drop_of(wav(5 * TONE), "filter.where=peak < 1.5").outcome == "filtered"


def test_the_overshoot_from_resampling_a_square_wave_is_clipped_and_kept():
    data, rate = wav(np.sign(TONE), "PCM_16"), "audio.sample_rate=22050"
    floats = values(stored(data, rate, "output.audio=float32"), "audio", "<f4")
    assert floats.max() > 1.2
    expected = np.rint(floats * 32768).clip(-32768, 32767)
    assert np.array_equal(values(stored(data, rate), "audio", "<i2"), expected)


def test_real_clips_that_overshoot_are_kept(corpora):
    names = ("common_voice_en_221948.mp3", "5-186924-A.ogg", "0487ba9b_nohash_0.wav")
    for path in (path for name in names for path in corpora.rglob(name)):
        assert stored(path.read_bytes(), "augment.speed=0.9")["num_samples"][0] > 0


def giving(features):
    return lambda clip: dataclasses.replace(clip, features=np.array(features, np.float32))


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ([1, 2049], "2049 would become 2048"),
        ([[0.25, 7], [0.1, 2049]], "2049 would become 2048"),
        ([1e-9, -2e-9], "would become 0"),
    ],
)
def test_features_that_float16_would_falsify_are_rejected_and_kept_in_float32(features, cause):
    drop = drop_of(wav(TONE), "output.features=float16", step=giving(features))
    assert drop.reason == "unencodable"
    assert cause in drop.message
    record = stored(wav(TONE), "output.features=float32", step=giving(features))
    assert np.array_equal(values(record, "features", "<f4"), np.float32(features).ravel())


@pytest.mark.parametrize("features", [[0, 2048, 4096], [2049, 3000.5], [0, 0]])
def test_float16_keeps_small_integers_and_rounds_measurements(features):
    record = stored(wav(TONE), "output.features=float16", step=giving(features))
    assert np.array_equal(values(record, "features", "<f2"), np.float16(features))


def test_integers_from_a_feature_function_keep_their_values_or_are_rejected(tmp_path, monkeypatch):
    (tmp_path / "codes.py").write_text("def f(samples, rate, code):\n    return [1, code]\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "codes", raising=False)
    custom = "features.kind=custom", "features.function=codes:f"
    record = stored(wav(TONE), *custom, "features.options.code=2049")
    assert values(record, "features", "<f4").tolist() == [1, 2049]
    for more in (
        ["features.options.code=16777217"],
        ["features.options.code=2049", "output.features=float16"],
    ):
        assert drop_of(wav(TONE), *custom, *more).reason == "unencodable"


@pytest.fixture(scope="module")
def unended_ogg():
    file = io.BytesIO()
    soundfile.write(file, np.random.default_rng(0).uniform(-0.5, 0.5, 5 * RATE), RATE, format="OGG")
    data = file.getvalue()
    return data[: data.rindex(b"OggS")]


def test_an_ogg_file_without_an_end_mark_is_rejected_only_under_a_transcript(unended_ogg):
    assert drop_of(unended_ogg, text="all five seconds").reason == "truncated"
    assert drop_of(unended_ogg, text="the rest", offset=1.0).reason == "truncated"
    assert stored(unended_ogg)["num_samples"][0] > RATE
    assert stored(unended_ogg, text="a range", offset=0.0, duration=1.0)["num_samples"][0] == RATE


def test_each_remedy_for_a_missing_end_mark_keeps_all_the_audio(unended_ogg):
    copy = io.BytesIO()
    with av.open(io.BytesIO(unended_ogg)) as source, av.open(copy, "w", "ogg") as target:
        track = target.add_stream_from_template(source.streams.audio[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = track
                target.mux(packet)
    expected = values(stored(unended_ogg), "audio", "<i2")
    for record in (
        stored(copy.getvalue(), text="a"),
        stored(unended_ogg, text="a", duration=len(expected) / RATE),
        stored(unended_ogg, "fit.allow_text=true", text="a"),
    ):
        assert np.array_equal(values(record, "audio", "<i2"), expected)


def test_a_transcript_that_is_mostly_outside_the_vocabulary_is_rejected():
    options = {"recipe": "las", "text": "A bad cab"}
    drop = drop_of(wav(TONE), **options)
    assert (drop.outcome, drop.reason) == ("rejected", "unknown_text")
    record = stored(wav(TONE), "text.normalize=upper", **options)
    assert list(record["token"]) == [4, 3, 5, 4, 7, 3, 6, 4, 5, 2]
    assert drop_of(wav(TONE), "filter.where=unknown == None", **options).outcome == "filtered"
    assert list(stored(wav(TONE), "text.unknown=drop", **options)["token"]) == [4, 3, 3, 2]


def test_letters_that_a_rule_deletes_do_not_count_as_outside_the_vocabulary():
    rules = "text.normalize=[{delete: '<[a-z]+>'}]"
    record = stored(wav(TONE), rules, recipe="las", text="<laughter>ABÄ")
    assert list(record["token"]) == [4, 5, 2]


def test_a_transcript_of_which_the_rules_leave_only_spaces_is_filtered():
    assert drop_of(wav(TONE), recipe="wav2vec2", text="你好 世界").reason == "no_text"
