import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import tensorflow_datasets as tfds

from soundshard.pipeline import build, read
from tests.dataset.reading.corpus import LABELS, WORDS, noise, number_of, row, write_corpus


def examples(out, split="train"):
    return list(tfds.builder_from_directory(out).as_dataset(split=split).as_numpy_iterator())


def test_tfds_opens_a_real_corpus_with_hyphens_in_its_split_names(corpora, tmp_path):
    source = corpora / "librispeech/LibriSpeech"
    build([source], tmp_path / "2 Libri.speech", num_shards=3, workers=1)
    builder = tfds.builder_from_directory(tmp_path / "2 Libri.speech")
    clips = {clip.stem: clip for clip in (source / "train-clean-5").rglob("*.flac")}
    assert set(builder.info.splits) == {"train-clean-5", "test-clean"}
    assert builder.info.splits["train-clean-5"].num_examples == len(clips)
    for example in builder.as_dataset(split="train-clean-5").as_numpy_iterator():
        expected = soundfile.read(clips.pop(example["id"].decode()), dtype="int16")[0]
        np.testing.assert_array_equal(example["audio"], expected, strict=True)
    assert not clips


def test_tfds_knows_the_classes_and_can_slice_a_split(built):
    assert tfds.builder_from_directory(built()).info.features["label"].feature.names == [*LABELS]
    sliced = examples(built(), "train[5:15]")
    assert {e["id"].decode() for e in sliced} == {
        r["id"] for r in list(read(built(), "train"))[5:15]
    }
    for example in sliced:
        number = number_of(example)
        assert (example["label"].tolist(), example["text"].decode()) == (
            [number % 3],
            WORDS[number % 3],
        )


def test_tfds_gives_features_their_type_and_shape(built):
    out = built("log-mel", "output.features=float16")
    records = read(out)
    for example in examples(out):
        expected = records[example["id"].decode()]["features"]
        np.testing.assert_array_equal(example["features"], expected, strict=True)


def test_tfds_gives_flac_as_the_bytes_of_a_file(built, tmp_path):
    example = examples(built("waveform", "output.audio=flac"))[0]
    (tmp_path / "a.flac").write_bytes(example["audio"])
    samples = soundfile.read(tmp_path / "a.flac", dtype="int16")[0]
    np.testing.assert_array_equal(samples, noise(number_of(example)))


def test_tfds_reads_records_that_lack_keys_or_differ_in_channels(patchy):
    full, bare = sorted(examples(patchy), key=number_of)
    assert (full["speaker"], bare["speaker"], bare["label"].tolist()) == (b"s0", b"", [])
    np.testing.assert_array_equal(bare["audio"].reshape(bare["audio_shape"]), noise(1, channels=2))


def test_tfds_reads_named_arrays(arrays):
    out, files = arrays
    first, second = sorted(examples(out), key=lambda example: example["id"])
    for key in ("mel", "mask", "wider", "steps", "gain", "is_clean"):
        np.testing.assert_array_equal(second[key], files["b"][key], key, strict=True)
    assert second["words"].tolist() == ["né".encode(), b"b", b"c"]
    assert (first["rare"], second["rare"]) == (files["a"]["rare"].tobytes(), b"")
    assert (first["rare_n"], second["rare_n"]) == (7, np.iinfo(np.int64).min)


@pytest.mark.parametrize(
    ("name", "shards"), [("{split}/000000{index:05d}.rec", 3), ("{split}-{index}.rec", 1)]
)
def test_tfds_follows_a_recipes_own_shard_names(tmp_path, name, shards):
    manifest = write_corpus(tmp_path, map(row, range(3)))
    build([manifest], tmp_path / "out", overrides=[f'shards.name="{name}"'], num_shards=shards)
    assert sorted(map(number_of, examples(tmp_path / "out"))) == [0, 1, 2]


def test_splits_that_tfds_cannot_name_are_left_out_and_odd_labels_stay_numbers(tmp_path):
    rows = [{**row(0), "label": "two\nlines"}, {**row(1), "split": "all"}]
    build([write_corpus(tmp_path, rows)], tmp_path / "out")
    info = tfds.builder_from_directory(tmp_path / "out").info
    assert list(info.splits) == ["train"]
    assert info.features["label"].feature.names == ["0", "1"]


@pytest.mark.parametrize(
    "recipe",
    [("waveform", "output.compression=gzip"), ("wav2vec2",), ("waveform", "shards.first_index=1")],
)
def test_no_description_is_written_that_tfds_would_fail_on(built, recipe):
    assert not (built(*recipe) / "dataset_info.json").exists()


def test_only_uncompressed_shards_have_offsets(built):
    assert len(list(built("wav2vec2").glob("offsets/train/train-?.tfrecord.idx"))) == 3
    assert not (built("waveform", "output.compression=gzip") / "offsets").exists()


def test_the_tfrecord_package_writes_the_same_offsets_and_reads_by_ours(built, tmp_path):
    script = """
import json, sys
from tfrecord.reader import tfrecord_loader
from tfrecord.tools.tfrecord2idx import create_index
shard, ours, theirs = sys.argv[1:]
create_index(shard, theirs)
halves = [tfrecord_loader(shard, ours, {"id": "byte"}, shard=(n, 2)) for n in range(2)]
print(json.dumps([bytes(record["id"]).decode() for half in halves for record in half]))
"""
    name = "train-00001-of-00003.tfrecord"
    ours, theirs = built() / "offsets" / f"{name}.idx", tmp_path / "theirs.idx"
    # That package and TensorFlow cannot share a process.
    output = subprocess.check_output([sys.executable, "-c", script, built() / name, ours, theirs])
    assert ours.read_bytes() == theirs.read_bytes()
    assert json.loads(output) == [record["id"] for record in list(read(built(), "train"))[6:13]]
