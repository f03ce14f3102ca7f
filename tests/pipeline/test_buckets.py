"""Sorting in buckets gives the order that sorting a whole split would."""

import fnmatch

import pytest
import xxhash

from soundshard.pipeline import SoundshardError, build, read, verify
from soundshard.pipeline.preparing.sizing.sizer import Sizer
from soundshard.transforms.work import shuffle
from tests.support import Corpus, dataset_json, shard_bytes, write_manifest


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "BUCKET_RECORDS", 7)
    monkeypatch.setattr(shuffle, "MAX_RECORDS", 30)
    corpus = Corpus(tmp_path / "in", count=1, samples=16)
    rows = [{"path": "00.wav", "id": n, "split": "dev" if n % 5 else "train"} for n in range(200)]
    return write_manifest(corpus.folder / "many.csv", rows)


def ids(out, split):
    return [record["id"] for record in read(out, split)]


@pytest.mark.parametrize("shards", [1, 3, 37])
def test_a_seed_gives_the_released_order_and_cuts(manifest, out, shards):
    build(manifest, out, seed=4, num_shards=shards)

    dev = [str(n) for n in range(200) if n % 5]
    assert ids(out, "dev") == sorted(dev, key=lambda i: xxhash.xxh3_128_digest(f"4/{i}".encode()))
    assert [shard["records"] for shard in dataset_json(out)["splits"]["dev"]["shards"]] == [
        160 * (n + 1) // shards - 160 * n // shards for n in range(shards)
    ]


def test_no_shuffle_gives_the_manifests_order_and_says_so(manifest, out):
    build(manifest, out, num_shards=3, recipe={"splits": {"dev": {"shards": {"keep_order": True}}}})

    assert ids(out, "dev") == [str(n) for n in range(200) if n % 5]
    assert {name: split["shuffled"] for name, split in dataset_json(out)["splits"].items()} == {
        "dev": False,
        "train": True,
    }


def test_more_shards_than_were_foreseen_are_written_all_the_same(tmp_path, out, monkeypatch):
    corpus = Corpus(tmp_path / "in", count=3)
    options = {
        "records_per_shard": 2,
        "seed": 1,
        "recipe": {"fit": {"seconds": 0.02, "long": "segment"}},
    }
    build(corpus.manifest, tmp_path / "foreseen", **options)
    monkeypatch.setattr(Sizer, "sharding", lambda *_: (2, 2))

    build(corpus.manifest, out, **options)

    assert shard_bytes(out) == shard_bytes(tmp_path / "foreseen")
    assert verify(out).shards > 2


def test_two_records_with_one_id_are_found_in_any_buckets(manifest, out):
    rows = [{"path": "00.wav", "id": name} for name in ["a", *range(40), "a#1"]]
    recipe = {"fit": {"seconds": 0.0005, "long": "segment"}}
    write_manifest(
        manifest, [rows[0], *({**row, "offset": 0, "duration": 0.0005} for row in rows[1:])]
    )

    with pytest.raises(SoundshardError, match='2 records of the split "train" have the id "a#1"'):
        build(manifest, out, recipe=recipe, shuffle=False)


def test_a_splits_pattern_matches_no_other_splits_shards(tmp_path, out):
    build(
        Corpus(tmp_path / "in", split=["train", "train-dev", "train-1"]).manifest, out, num_shards=2
    )

    for split in dataset_json(out)["splits"].values():
        assert fnmatch.filter(shard_bytes(out), split["pattern"]) == [
            s["path"] for s in split["shards"]
        ]
