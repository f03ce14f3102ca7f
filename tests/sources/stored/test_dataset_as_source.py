"""A soundshard dataset as the source of another."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from soundshard.core.drops import DropError
from soundshard.core.errors import SoundshardError, UsageError
from soundshard.dataset import commit
from soundshard.dataset.stored_audio import audio_file
from soundshard.pipeline import build, read
from tests.sources.corpora.helpers import make
from tests.sources.corpora.helpers import read as read_rows
from tests.storage.emulators import *  # noqa: F403
from tests.support import (
    Corpus,
    dataset_json,
    flip_byte,
    jsonl,
    shard_paths,
    snapshot,
    write_clip,
)

FORMATS = Path(__file__).parents[2] / "formats"
KEEP_ACCENT = {"output.keep_columns": ["accent"]}


@pytest.fixture
def corpus(tmp_path):
    return Corpus(
        tmp_path / "corpus",
        6,
        label=["dog", "cat"],
        text=["one", "two words", "three"],
        speaker=["ann", "bo"],
        accent=["north", "", "south"],
        split=["train", "train", "test"],
    )


@pytest.fixture
def old(tmp_path):
    return tmp_path / "old"


def records(folder):
    """Every key of every record, by split and id."""
    return {
        (split, record["id"]): {key: np.asarray(value).tolist() for key, value in record.items()}
        for split in read(folder).splits
        for record in read(folder, split)
    }


def audio_by_id(folder):
    return {id: record["audio"] for (_, id), record in records(folder).items()}


@pytest.mark.parametrize(
    ("payload", "compression"), [("int16", "none"), ("float32", "zlib"), ("flac", "gzip")]
)
def test_features_equal_those_of_the_original_corpus(
    corpus, old, out, tmp_path, payload, compression
):
    stored = {"output.audio": payload, "output.compression": compression, **KEEP_ACCENT}
    build(corpus.manifest, old, overrides=stored, num_shards={"train": 2})
    build(corpus.manifest, tmp_path / "direct", recipe="log-mel", overrides=KEEP_ACCENT)
    shutil.rmtree(corpus.folder)

    build(old, out, recipe="log-mel")

    assert records(out) == records(tmp_path / "direct")
    assert records(out)["test", "02.wav"]["accent"] == "south"
    assert dataset_json(out)["warnings"] == dataset_json(tmp_path / "direct")["warnings"]


@pytest.mark.parametrize(
    "settings",
    [
        {"output.layout": "flac-labels", "output.audio": "flac"},
        {"output.layout": "tensors", "output.audio": "float32", "text.kind": "characters"},
        {"output.layout": "segments", "output.audio": "float32", "output.segment_samples": 800},
        {
            "output.layout": "segment-sequence",
            "output.audio": "float32",
            "output.segment_samples": 800,
        },
    ],
    ids=lambda settings: settings["output.layout"],
)
def test_every_layout_that_holds_audio_gives_its_samples(tmp_path, old, out, settings):
    corpus = Corpus(tmp_path / "corpus", 1, label=["dog"], text=["one"], speaker=["ann"])
    build(corpus.manifest, old, overrides={"audio.sample_rate": "native", **settings})

    build(old, out)

    found = sorted(read(out), key=lambda record: record["id"])
    assert np.array_equal(np.concatenate([r["audio"] for r in found]), corpus.audio["00.wav"])
    assert found[0]["speaker"] == "ann"
    if settings["output.layout"] == "tensors":
        assert found[0]["text"] == "one"
    else:
        assert found[0]["label"].tolist() == [0]


def test_channels_and_sample_rates_are_those_of_each_record(tmp_path, old, out):
    stereo = write_clip(tmp_path / "in/a.wav", rate=8000, channels=2)
    write_clip(tmp_path / "in/b.wav", rate=22050)
    native = {"audio.sample_rate": "native", "audio.channels": "native"}
    build(tmp_path / "in", old, overrides=native)

    build(old, out, overrides=native)

    assert records(out) == records(old)
    assert np.array_equal(read(out)["a.wav"]["audio"], stereo)


def test_labels_keep_their_ids_and_their_commas(tmp_path, old, out):
    corpus = Corpus(tmp_path / "corpus", 2, label=["Bee, wasp", "ant,Bee, wasp"])
    make(tmp_path, {"map.json": '{"Bee, wasp": 7, "unused": 0, "ant": 3}'})
    build(corpus.manifest, old, labels_map=tmp_path / "map.json")

    build(old, out)

    assert dataset_json(out)["labels"] == {"unused": 0, "ant": 3, "Bee, wasp": 7}
    assert read(out)["01.wav"]["label"].tolist() == [3, 7]


def test_a_rerun_decodes_only_what_changed_in_the_source(corpus, old, out, tmp_path):
    def decoded_from(source):
        build(source, out)
        assert records(out) == records(source)
        return dataset_json(out)["counts"]["decoded"]

    build(corpus.manifest, old, seed=1)
    assert decoded_from(old) == 6

    corpus.rewrite("01.wav", seed=99)
    build(corpus.manifest, old, seed=2, num_shards={"train": 3})
    assert decoded_from(old) == 1

    corpus.add(2)
    build(corpus.manifest, old, append=True)
    assert decoded_from(old.rename(tmp_path / "moved")) == 2


@pytest.mark.parametrize("name", ["v1", "v1-appended"])
def test_a_dataset_of_every_released_format_is_a_source(name, out):
    build(FORMATS / name, out)

    for number, split in enumerate(["train", "train", "test"]):
        record = read(out, split)[f"clip{number}"]
        assert np.array_equal(record["audio"], np.arange(-400, 400) * (number + 1))
        assert (record["label"].tolist(), record["text"]) == ([number % 2], "ab")


def test_a_dataset_on_a_store_is_a_source(s3_bucket, corpus, old, out):
    build(corpus.manifest, old, overrides={"splits.test.output.compression": "gzip"})

    build(s3_bucket.upload(old, "old"), out)

    assert records(out) == records(old)


def test_a_damaged_record_is_a_reject_and_the_others_are_read(corpus, old, out):
    build(corpus.manifest, old, shuffle=False)
    flip_byte(shard_paths(old)[0], 500)

    build(old, out, max_rejects=1)

    (reject,) = jsonl(out / "rejects.jsonl")
    assert (reject["id"], reject["reason"]) == ("00.wav", "damaged_record")
    assert audio_by_id(out).keys() == corpus.audio.keys() - {"00.wav"}


def test_a_compressed_shard_that_is_cut_short_gives_its_whole_records(corpus, old):
    build(corpus.manifest, old, shuffle=False, overrides={"output.compression": "gzip"})
    (shard,) = shard_paths(old)
    shard.write_bytes(shard.read_bytes()[:5000])
    first, *lost = (row.stored for row in read_rows(old).rows.values() if row.split == "train")

    assert audio_file(first).endswith(corpus.audio["00.wav"].tobytes())
    for stored in lost:
        with pytest.raises(DropError, match="fails its checksum"):
            audio_file(stored)


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("store", [None, "gcs_bucket", "s3_bucket"])
def test_a_source_keeps_its_version_during_the_run(request, corpus, old, store, compression):
    old = request.getfixturevalue(store) / "old" if store else old
    overrides = {"output.compression": compression}
    build(corpus.manifest, old, overrides=overrides, seed=1)
    rows, audio = read_rows(old).rows, dict(corpus.audio)
    corpus.rewrite("00.wav", seed=99)
    build(corpus.manifest, old, overrides=overrides, seed=2)

    for name, row in rows.items():
        assert audio_file(row.stored).endswith(audio[name].tobytes())


def test_a_source_whose_version_is_gone_is_not_taken_for_damaged(corpus, old):
    build(corpus.manifest, old)
    row = read_rows(old).rows["00.wav"]
    corpus.rewrite("00.wav", seed=99)
    build(corpus.manifest, old, keep_versions=0)

    with pytest.raises(SoundshardError, match=r"Version 1 of .* is no longer kept"):
        audio_file(row.stored)


def test_a_source_is_opened_in_the_middle_of_a_publication(corpus, old, monkeypatch):
    build(corpus.manifest, old)
    corpus.rewrite("00.wav", seed=99)
    remove, found = commit._remove, []

    def remove_and_open(out, names):
        remove(out, names)
        if not (old / "index.parquet").exists():
            found.append(audio_file(read_rows(old).rows["00.wav"].stored))

    monkeypatch.setattr(commit, "_remove", remove_and_open)
    build(corpus.manifest, old)

    assert found[0].endswith(read(old)["00.wav"]["audio"].tobytes())


@pytest.mark.parametrize("copies_between", [0, 2])
def test_overlapping_windows_are_split_only_by_their_recording(tmp_path, old, out, copies_between):
    corpus = Corpus(tmp_path / "corpus", 8, samples=3200)
    windows = {"fit.seconds": 0.1, "fit.hop_seconds": 0.05, "fit.long": "segment"}
    build(corpus.manifest, old, overrides=windows)
    for number in range(copies_between):
        build(old, old := tmp_path / f"copy{number}")
    halves = {"train": 0.5, "test": 0.5}

    with pytest.raises(UsageError, match="Pass --split-by recording"):
        build(old, out, split=halves)
    build(old, out, split=halves, split_by="recording")

    assert len({(split, id.partition("#")[0]) for split, id in records(out)}) == 8


def test_speakers_who_talk_at_once_are_not_split_apart(tmp_path, old, out):
    write_clip(tmp_path / "in/a.wav", 16000)
    manifest = "path,start,end,speaker,room\na.wav,0,0.6,ann,hall\na.wav,0.4,1,bo,hall\n"
    make(tmp_path, {"in/m.csv": manifest})
    build(tmp_path / "in/m.csv", old, overrides={"output.keep_columns": ["room"]})

    with pytest.raises(UsageError, match="Pass --split-by recording"):
        build(old, out, split={"train": 0.5, "test": 0.5}, split_by="speaker")
    build(old, out, split={"train": 1.0}, split_by="room")

    assert len(records(out)) == 2


def test_what_is_excluded_from_the_source_leaves_on_the_next_run(corpus, old, out, tmp_path):
    build(corpus.manifest, old)
    build(old, out, append=True)
    make(tmp_path, {"gone.txt": "01.wav\n"})
    build(corpus.manifest, old, exclude=tmp_path / "gone.txt")

    build(old, out, append=True)

    assert audio_by_id(out).keys() == corpus.audio.keys() - {"01.wav"}
    assert [version["version"] for version in dataset_json(out)["history"]] == [2]

    for source, target in ((corpus.manifest, old), (old, out)):
        build(source, target, readmit=tmp_path / "gone.txt")
    assert audio_by_id(out).keys() == corpus.audio.keys()


def test_excluding_a_clip_removes_its_copies_at_other_speeds(corpus, old, out, tmp_path):
    build(corpus.manifest, old, overrides={"augment.speed": [0.9, 1.0]})
    make(tmp_path, {"gone.txt": "01.wav\n"})

    build(old, out, exclude=tmp_path / "gone.txt")

    assert audio_by_id(old).keys() - audio_by_id(out).keys() == {"01.wav", "01.wav#sp0.9"}


def test_the_arrays_of_a_step_are_left_out_only_if_the_user_says_so(corpus, old, out):
    import apache_beam as beam

    def add_energy(clip):
        clip.arrays["energy"] = np.float32([1, 2])
        return clip

    build(corpus.manifest, old, step=beam.Map(add_energy))

    with pytest.raises(UsageError, match=r'"energy".*pass --ignore energy'):
        build(old, out)
    build(old, out, ignore=["energy"])

    assert audio_by_id(out) == audio_by_id(old)


def test_a_dataset_without_audio_is_refused(corpus, old, out):
    build(corpus.manifest, old, recipe="log-mel")

    with pytest.raises(UsageError, match=r"holds only features.*Build from the original corpus"):
        build(old, out)


@pytest.mark.parametrize("described", [False, True])
def test_a_dataset_is_not_built_into_itself(old, tmp_path, described):
    make(tmp_path, {"kind.yaml": "layout: soundshard"})
    kind = str(tmp_path / "kind.yaml") if described else None
    shutil.copytree(FORMATS / "v1-appended", old)
    (tmp_path / "link").symlink_to(old)
    before = snapshot(old)

    with pytest.raises(UsageError, match="both the source and the output"):
        build(old, tmp_path / "link", recipe="log-mel", source_kind=kind)

    assert snapshot(old) == before


def test_a_corpus_that_was_built_into_its_own_folder_is_still_the_source(tmp_path):
    write_clip(tmp_path / "a.wav")
    build(tmp_path, tmp_path)
    write_clip(tmp_path / "b.wav", seed=1)

    build(tmp_path, tmp_path)

    assert audio_by_id(tmp_path).keys() == {"a.wav", "b.wav"}


@pytest.mark.parametrize(
    ("name", "source"), [("x.tfrecord", "x.tfrecord"), ("x.tfrecords.gz", ""), ("part-0", "part-0")]
)
def test_another_writers_tfrecords_are_named_for_what_they_are(tmp_path, name, source):
    shutil.copy(FORMATS / "v1-appended/test-00000.tfrecord", tmp_path / name)

    with pytest.raises(UsageError, match=f"{name} is a TFRecord file .* another program"):
        read_rows(tmp_path / source)


def test_one_shard_leads_to_its_dataset():
    with pytest.raises(UsageError, match=r"name \S+/v1/dataset.json as the source"):
        read_rows(FORMATS / "v1/test-00000-of-00001.tfrecord")

    assert read_rows(FORMATS / "v1/dataset.json").sizes == {"train": 2, "test": 1}
