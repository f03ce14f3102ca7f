"""Readers that are open while a build publishes."""

import contextlib
import shutil

import numpy as np
import pytest
import tensorflow as tf

from soundshard.core.errors import SoundshardError
from soundshard.dataset.model import Shard, open_dataset
from soundshard.pipeline import build, load, read
from tests.dataset.reading.corpus import noise, number_of, row, write_corpus

REPLACED = r"train-\S+tfrecord.* was replaced by a build after the dataset was opened"
GZIP = "output.compression=gzip"


@pytest.fixture
def rebuild(tmp_path):
    def again(*overrides, seed=1, rows=20, shards=3):
        manifest = write_corpus(tmp_path / "clips", map(row, range(rows)))
        build(
            [manifest],
            tmp_path / "out",
            overrides=overrides,
            num_shards=shards,
            seed=seed,
            workers=1,
        )
        return tmp_path / "out"

    return again


def drain(records, given, error):
    with pytest.raises(error, match=REPLACED):
        given.extend(records)
    assert len({record["id"] for record in given}) == len(given)
    for record in given:
        np.testing.assert_array_equal(record["audio"], noise(number_of(record)), strict=True)


@pytest.mark.parametrize(("before", "after", "seed"), [([], [], 2), ([GZIP], [], 1)])
def test_a_reader_stops_before_a_record_of_the_new_dataset(rebuild, before, after, seed):
    out = rebuild(*before)
    records, unstarted = read(out), load(out)
    reading = iter(records)
    given = [next(reading)]
    rebuild(*after, seed=seed)
    drain(reading, given, SoundshardError)
    drain(unstarted.as_numpy_iterator(), [], tf.errors.InvalidArgumentError)
    for use in (lambda: records[19], records.to_pandas):
        with pytest.raises(SoundshardError, match=REPLACED):
            use()


def test_load_stops_in_a_later_epoch_too(rebuild):
    loading = load(rebuild(shards=1), repeat=True).as_numpy_iterator()
    next(loading)
    rebuild("output.audio=float32", shards=1)
    with pytest.raises(tf.errors.InvalidArgumentError, match=REPLACED):  # noqa: PT012
        for _, record in zip(range(10_000), loading, strict=False):
            np.testing.assert_array_equal(record["audio"], noise(number_of(record)))


def test_a_reader_carries_on_where_its_shards_stayed(rebuild):
    out = rebuild()
    records, loaded = read(out, "train"), load(out, keys=["id"])
    ids = [record["id"] for record in records]
    rebuild(rows=24)  # adds the split test, which comes first in the index
    assert len(read(out)) == 24
    assert [record["id"] for record in records] == list(records.to_pandas().id) == ids
    assert [record["id"].decode() for record in loaded.as_numpy_iterator()] == ids
    np.testing.assert_array_equal(records["clip07"]["audio"], noise(7))


def test_readers_carry_on_through_a_night_that_appends(tmp_path):
    def night(rows):
        manifest = write_corpus(tmp_path / "clips", map(row, range(rows)))
        build([manifest], tmp_path / "out", append=True, seed=1, workers=1)
        return tmp_path / "out"

    records, loaded = read(night(17)), load(tmp_path / "out")
    batches = records.batches(max_seconds=3)
    assert len(read(night(20))) == 20
    for ids in (
        [record["id"] for record in records],
        [name for batch in batches for name in batch["id"]],
        [record["id"].decode() for record in loaded.as_numpy_iterator()],
        records.to_pandas().id,
    ):
        assert sorted(ids) == [f"clip{number:02d}" for number in range(17)]


def test_readers_find_a_shard_that_waits_and_follow_it(built, tmp_path):
    out = shutil.copytree(built(), tmp_path / "out")
    dataset = open_dataset(str(out))
    shard = dataset.splits["train"].shards[1]
    shard.waiting = ".soundshard/waiting"
    (out / "dataset.json").write_bytes(dataset.to_json())
    (out / ".soundshard").mkdir(exist_ok=True)
    (out / shard.path).rename(out / shard.waiting)
    shutil.copy(out / "train-00000-of-00003.tfrecord", out / shard.path)  # the dataset before
    records, loaded = read(out, "train"), load(out)
    for _ in ("waiting", "moved"):
        assert sorted(map(number_of, records)) == list(range(20))
        assert sorted(map(number_of, loaded.as_numpy_iterator())) == list(range(20))
        with contextlib.suppress(FileNotFoundError):
            (out / shard.waiting).rename(out / shard.path)


def test_readers_of_a_bucket_stop_too(built, bucket):
    url = bucket.upload(built(), "data")
    records, loaded = read(url, "train"), load(url)
    bucket.upload(built("waveform", "output.audio=flac"), "data")
    drain(records, [], SoundshardError)
    drain(loaded.as_numpy_iterator(), [], tf.errors.OpError)


def test_a_shard_that_moves_as_it_is_opened_is_found(built, monkeypatch):
    records, real, asked = read(built(), "train"), Shard.location, []

    def location(shard, folder):
        asked.append(shard)
        return f"{folder}/gone" if len(asked) % 2 else real(shard, folder)

    monkeypatch.setattr(Shard, "location", location)
    assert len(list(records)) == 20
    np.testing.assert_array_equal(records["clip07"]["audio"], noise(7))


def test_load_of_a_local_dataset_runs_no_python(built, tmp_path):
    out = shutil.copytree(built(), tmp_path / "é (1) + {a}")
    loaded = load(out, shuffle=True, batch_size=4, worker=(0, 3), buckets={"audio": [9000]})
    assert b"PyFunc" not in loaded._as_serialized_graph().numpy()
    assert sum(len(batch["id"]) for batch in loaded) == 6
