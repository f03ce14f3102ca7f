"""What audax's script got wrong is absent."""

import json
import os
import sys

import numpy as np
import pytest
import soundfile

from tests.pipeline.switching.helpers import (
    AUDAX,
    by_id,
    dropped,
    flac,
    shard_names,
    soundshard,
    write,
)
from tests.support import snapshot, write_clip

TRAIN = f"{AUDAX} --split_name train"
LABELS = json.dumps({"007": 0, "7": 1, "NA": 2, "null": 3, "dog": 4, "rain": 5})


def corpus(folder, rows):
    write(folder, {"manifest.csv": "\n".join(["files,labels", *rows]), "labels.json": LABELS})


def train(folder):
    return by_id(folder / "out/train", compression="ZLIB")


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """The records, the samples that went in, and the messages, for a corpus mostly at 22,050 Hz."""
    folder = tmp_path_factory.mktemp("audax")
    clips = {
        "short-stereo.wav": (7000, 2, "007"),
        "long-stereo.wav": (30_000, 2, "7"),
        "many-channels.wav": (1000, 6, "NA"),
        "mono.wav": (22_049, 1, "null"),
        "spaced.wav": (100, 1, '"rain, dog"'),
    }
    pcm = {
        name: write_clip(folder / name, samples, rate=22_050, channels=channels)
        for name, (samples, channels, _) in clips.items()
    }
    soundfile.write(folder / "8k.wav", 0.5 * np.sin(np.arange(16_000) * np.pi / 4), 8000)
    corpus(folder, [*(f"{name},{clip[2]}" for name, clip in clips.items()), "8k.wav,dog"])
    ran = soundshard(folder, f"{TRAIN} --files_per_record 10")
    return train(folder), pcm, ran.stderr


@pytest.mark.parametrize("name", ["short-stereo.wav", "many-channels.wav"])
def test_a_short_clip_of_several_channels_is_looped_in_time_not_across_channels(awkward, name):
    found, pcm, _ = awkward
    looped = np.resize(pcm[name].mean(axis=1), 22_050)
    np.testing.assert_allclose(flac(found[name]["audio"])[0], looped, atol=0.51)


def test_a_long_stereo_clip_is_downmixed_so_the_reader_cannot_interleave_it(awkward):
    found, pcm, _ = awkward
    samples, _ = flac(found["long-stereo.wav"]["audio"])
    np.testing.assert_allclose(samples, pcm["long-stereo.wav"].mean(axis=1), atol=0.5)


def test_mixed_rates_become_the_commonest_one_with_a_warning(awkward):
    found, pcm, messages = awkward
    assert {flac(record["audio"])[1] for record in found.values()} == {22_050}
    assert "5 at 22,050 Hz, 1 at 8,000 Hz" in messages
    assert np.array_equal(flac(found["mono.wav"]["audio"])[0][:-1], pcm["mono.wav"])
    tone, _ = flac(found["8k.wav"]["audio"])
    assert len(tone) == 2 * 22_050
    assert np.abs(np.fft.rfft(tone)).argmax() == 2 * 1000


def test_labels_that_look_like_numbers_or_nulls_stay_names(awkward):
    found, *_ = awkward
    assert [record["label"] for record in found.values()][:4] == [[0], [1], [2], [3]]


def test_a_space_after_the_delimiter_does_no_harm(awkward):
    assert awkward[0]["spaced.wav"]["label"] == [5, 4]


def test_faulty_rows_are_all_listed_and_leave_the_old_shards_whole_until_allowed(tmp_path):
    write_clip(tmp_path / "good.wav")
    corpus(tmp_path, ["good.wav,dog"])
    soundshard(tmp_path, TRAIN)
    before = snapshot(tmp_path / "out")

    write_clip(tmp_path / "empty.wav", samples=0)
    write_clip(tmp_path / "cat.wav")
    write_clip(tmp_path / "blank.wav")
    corpus(
        tmp_path, ["empty.wav,dog", "gone.wav,dog", "cat.wav,cat", "blank.wav,", "good.wav,rain"]
    )
    ran = soundshard(tmp_path, f"{TRAIN} --max-rejects 2", status=1)
    assert "--max-rejects 3" in ran.stderr
    assert snapshot(tmp_path / "out") == before

    soundshard(tmp_path, f"{TRAIN} --max-rejects 3")
    assert dropped(tmp_path / "out") == {
        "empty.wav": "empty",
        "gone.wav": "missing",
        "cat.wav": "unknown_label",
        "blank.wav": "no_label",  # the reader takes a record's first label
    }
    labels = {name: record["label"] for name, record in train(tmp_path).items()}
    assert labels == {"good.wav": [5]}
    assert len(shard_names(tmp_path / "out")) == 1


def test_the_manifest_is_not_read_again_for_each_shard(tmp_path):
    manifest, reads = str(tmp_path / "manifest.csv"), []

    def count(event, arguments):
        if event == "open" and arguments[0] == manifest:
            reads.append(event)

    write_clip(tmp_path / "a.wav")
    corpus(tmp_path, ["a.wav,dog"] * 40)
    sys.addaudithook(count)
    soundshard(tmp_path, TRAIN)
    assert len(os.listdir(tmp_path / "out/train")) == 40
    assert 0 < len(reads) < 10


def test_a_seed_mixes_a_manifest_that_is_sorted_by_class(tmp_path):
    write_clip(tmp_path / "a.wav")
    corpus(tmp_path, ["a.wav,dog"] * 20 + ["a.wav,rain"] * 20)
    soundshard(tmp_path, f"{TRAIN} --files_per_record 20 --seed 1")
    for name in shard_names(tmp_path / "out"):
        shard = by_id(tmp_path / "out", name, "ZLIB").values()
        assert {record["label"][0] for record in shard} == {4, 5}


def test_the_length_loses_no_sample_to_float_error_and_exact_seconds_are_reported(tmp_path):
    assert int(2.01 * 16_000) == 32_159
    write_clip(tmp_path / "a.wav")
    corpus(tmp_path, ["a.wav,dog"])
    ran = soundshard(tmp_path, f"{TRAIN} --desired_duration 2.01 --json")
    record = train(tmp_path)["a.wav"]
    assert len(flac(record["audio"])[0]) == 32_160
    assert record["duration"] == [0]  # the reader parses whole seconds
    assert json.loads(ran.stdout)["splits"]["train"]["audio_lengths"]["min"] == 2.01
