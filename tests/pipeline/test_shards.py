"""Which records end up in which shard."""

import numpy as np
import pytest
import soundfile
from scipy.stats import spearmanr

from soundshard.pipeline import build, verify
from tests.support import (
    Corpus,
    audio_of,
    dataset_json,
    examples,
    examples_by_id,
    run,
    shard_bytes,
    shard_paths,
    write_manifest,
)


def sizes(out, split="train"):
    return [len(examples(path)) for path in shard_paths(out, split)]


def order(out):
    return [record["id"][0].decode() for path in shard_paths(out) for record in examples(path)]


def test_tensorflow_finds_each_real_clip_once_in_eight_even_shards(corpora, tmp_path, out):
    clips = sorted((corpora / "librispeech").rglob("*.flac"))
    rows = [{"path": clip, "id": clip.stem} for clip in clips]

    result = run(
        "build", write_manifest(tmp_path / "clips.csv", rows), "-o", out, "--num-shards", 8
    )

    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr.title()
    assert list(shard_bytes(out)) == [f"train-{n:05d}-of-00008.tfrecord" for n in range(8)]
    assert sorted(set(sizes(out))) == [32, 33]
    records = examples_by_id(out)
    assert len(records) == len(clips) == 260
    for clip in clips:
        expected, _ = soundfile.read(clip, dtype="int16")
        np.testing.assert_array_equal(audio_of(records[clip.stem]), expected)
        assert records[clip.stem]["num_samples"] == [len(expected)]


@pytest.fixture(scope="module")
def sorted_by_class(tmp_path_factory):
    corpus = Corpus(tmp_path_factory.mktemp("sorted"), count=1, samples=16)
    rows = [{"path": "00.wav", "id": number, "label": number // 200} for number in range(2000)]
    return write_manifest(corpus.folder / "sorted.csv", rows)


@pytest.mark.parametrize("seed", [None, 7])
def test_position_in_a_shard_is_unrelated_to_position_in_the_manifest(sorted_by_class, out, seed):
    build(sorted_by_class, out, num_shards=4, seed=seed)

    shards = [[int(record["id"][0]) for record in examples(path)] for path in shard_paths(out)]
    in_manifest = [number for shard in shards for number in shard]
    in_shard = [position for shard in shards for position in range(len(shard))]
    assert abs(spearmanr(in_manifest, in_shard).statistic) < 0.1
    assert abs(spearmanr(in_manifest, range(2000)).statistic) < 0.1
    assert [len(shard) for shard in shards] == [500] * 4


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_shards_are_identical_for_any_worker_count(corpus, tmp_path, compression):
    options = {"seed": 1, "num_shards": 3, "recipe": "log-mel"}
    options["overrides"] = {"output.compression": compression}
    for workers in (None, 1, 2):
        build(corpus.manifest, tmp_path / str(workers), workers=workers, **options)

    assert len(shard_bytes(tmp_path / "1")) == 3
    assert (
        shard_bytes(tmp_path / "1") == shard_bytes(tmp_path / "2") == shard_bytes(tmp_path / "None")
    )


def test_another_seed_or_no_seed_gives_another_order(corpus, tmp_path):
    for name, seed in {"a": 1, "b": 2, "c": None, "d": None}.items():
        build(corpus.manifest, tmp_path / name, seed=seed)

    assert len({tuple(order(tmp_path / name)) for name in "abcd"}) == 4


def test_no_shuffle_keeps_the_manifests_order(corpus, out):
    corpus.rows.reverse()

    build(corpus.manifest, out, shuffle=False, records_per_shard=5)

    assert order(out) == [row["path"] for row in corpus.rows]
    assert sizes(out) == [5, 5, 2]


def test_each_split_gets_its_own_count_of_shards(corpus, cli, out):
    dev = write_manifest(corpus.folder / "dev.csv", corpus.rows[:4])
    del corpus.rows[:4]

    result = cli(
        "build", corpus.manifest, f"dev={dev}", "-o", out, "--num-shards=4", "--num-shards=dev=2"
    )

    assert result.returncode == 0
    assert (sizes(out), sizes(out, "dev")) == ([2, 2, 2, 2], [2, 2])


@pytest.mark.parametrize("seed", [None, 1])
def test_a_shard_that_would_be_empty_is_left_out_with_a_message(corpus, out, seed):
    short_only = {"filter.max_seconds": 1602.5 / 16_000}

    summary = build(corpus.manifest, out, num_shards=5, seed=seed, overrides=short_only)

    assert list(shard_bytes(out)) == [f"train-{n:05d}-of-00003.tfrecord" for n in range(3)]
    assert summary.warnings == ["train gets 3 shards, not 5: the others would be empty."]


def test_without_a_count_shards_come_to_the_target_size(corpora, out, monkeypatch):
    monkeypatch.setattr("soundshard.pipeline.preparing.sizing.sizer.SHARD_BYTES", 10_000_000)

    build(corpora / "librispeech/LibriSpeech/train-clean-5", out)

    shards = dataset_json(out)["splits"]["train-clean-5"]["shards"]
    assert np.mean([shard["bytes"] for shard in shards]) == pytest.approx(10_000_000, rel=0.15)


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_tensorflow_reads_compressed_shards(corpus, out, compression):
    build(corpus.manifest, out, num_shards=2, overrides=[f"output.compression={compression}"])

    records = examples_by_id(out, compression=compression)
    assert {k: audio_of(r).tolist() for k, r in records.items()} == {
        name: audio.tolist() for name, audio in corpus.audio.items()
    }
    assert dataset_json(out)["compression"] == compression.lower()
    assert verify(out).records == 12


def test_brackets_and_percent_signs_in_folder_names_are_no_pattern(tmp_path):
    corpus, out = Corpus(tmp_path / "in [v1] 5%"), tmp_path / "out [v2] *%20"

    build(corpus.manifest, out, num_shards=2, work_dir=tmp_path / "work [x]")

    assert verify(out).records == 12
    assert not list((tmp_path / "work [x]").iterdir())
