"""Readers that are open while builds publish."""

import contextlib
import itertools
import multiprocessing
import pickle
import re
import shutil
from operator import getitem

import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

from soundshard import storage
from soundshard.core.errors import SoundshardError, UsageError
from soundshard.dataset import commit
from soundshard.dataset.export import parquet
from soundshard.dataset.index import open_index
from soundshard.dataset.model import open_dataset
from soundshard.dataset.reading import tf_files
from soundshard.pipeline import build, history, load, mix, read, rollback, tag
from tests.dataset.reading.corpus import noise, number_of, row, write_corpus
from tests.support import flip_byte

GONE = r"Version 1 of .* is no longer kept.* tag it"
GZIP = "output.compression=gzip"


class Nights:
    """Publishes versions whose shards have the same names and sizes, and other texts."""

    def __init__(self, clips, out):
        self.clips, self.out = clips, out

    def __call__(self, text, *overrides, rows=12, **options):
        manifest = write_corpus(self.clips, [row(n) | {"text": text} for n in range(rows)])
        usual = {"seed": 1, "keep_versions": 20}
        if not options.get("append"):
            usual["num_shards"] = 2
        build([manifest], self.out, overrides=overrides, **usual | options)
        return self.out


@pytest.fixture
def night(tmp_path):
    return Nights(tmp_path / "clips", tmp_path / "é (1) + {a} [b]")


@pytest.fixture(params=["disk", "gcs", "s3"])
def night_anywhere(request, night):
    if request.param != "disk":
        night.out = request.getfixturevalue(f"{request.param}_bucket") / "out"
    return night


def assert_version(records, text, rows=12):
    records = list(records)
    assert sorted(map(number_of, records)) == list(range(rows))
    for record in records:
        assert record["text"] in (text, text.encode())
        np.testing.assert_array_equal(record["audio"], noise(number_of(record)), strict=True)


def unbatched(batches):
    for batch in batches:
        for at, length in enumerate(batch["audio_length"]):
            audio = batch["audio"][at, :length]
            yield {"id": batch["id"][at], "text": batch["text"][at], "audio": audio}


def ids_of(batches):
    return [name for batch in batches for name in batch["id"]]


@pytest.mark.parametrize("overrides", [[], [GZIP]])
def test_a_reader_keeps_its_version_through_a_rebuild_and_a_rollback(night_anywhere, overrides):
    night = night_anywhere
    out = night("aaa", *overrides)
    records, loaded = read(out), load(out)
    batches = pickle.dumps(records.batches(batch_size=4))
    reading = iter(read(out))
    given = [next(reading)]

    for publish in (lambda: night("bbb", *overrides), lambda: rollback(out)):
        publish()
        assert_version([*given, *reading] if given else records, "aaa")
        given = []
        assert_version((records[f"clip{n:02d}"] for n in range(12)), "aaa")
        assert_version(unbatched(pickle.loads(batches)), "aaa")
        assert_version(loaded.as_numpy_iterator(), "aaa")
        assert set(records.to_pandas().text) == {"aaa"}

    assert (records.version, records[:2].version, read(out).version) == (1, 1, 3)
    assert_version(read(out, version=2), "bbb")
    assert_version(load(out, version=2).as_numpy_iterator(), "bbb")


def test_every_epoch_of_load_has_the_same_version(night):
    loading = load(night("aaa"), repeat=True).as_numpy_iterator()
    for text in ("bbb", "ccc"):
        begun = list(itertools.islice(loading, 5))
        night(text)
        assert_version([*begun, *itertools.islice(loading, 7)], "aaa")
        for _ in range(10):  # more than TensorFlow has read ahead
            assert_version(itertools.islice(loading, 12), "aaa")


def test_readers_are_right_at_every_step_of_a_publication(night, monkeypatch):
    out = night("aaa")
    records, loaded, steps = pickle.dumps(read(out)), load(out), []

    def read_everything():
        assert_version(pickle.loads(records), "aaa")
        assert_version(pickle.loads(records)[:], "aaa")
        assert set(pickle.loads(records).to_pandas().text) == {"aaa"}
        assert_version(loaded.as_numpy_iterator(), "aaa")
        steps.append(open_dataset(str(out)).is_in_place)

    def then_read(function):
        return lambda *arguments: [function(*arguments), read_everything()][0]

    for owner, name in [(commit, "_save"), (commit, "_remove"), (storage, "move")]:
        monkeypatch.setattr(owner, name, then_read(getattr(owner, name)))
    night("bbb")
    rollback(out)
    assert steps.count(False) > 8


@pytest.mark.parametrize("in_its_place", ["nothing", "another shard"])
def test_load_tries_again_if_a_shard_goes_just_after_it_was_looked_up(
    night, monkeypatch, in_its_place
):
    out = night("aaa")
    answers = [(out / "dataset.json").read_bytes()]
    night("bbb", num_shards=1 if in_its_place == "nothing" else 2)

    def description():
        return answers.pop() if answers else (out / "dataset.json").read_bytes()

    def read_file(_):
        return tf.reshape(tf.numpy_function(description, [], tf.string), [])

    monkeypatch.setattr(tf_files.tf.io, "read_file", read_file)
    assert_version(load(out, version=1).as_numpy_iterator(), "aaa")
    assert not answers


def test_an_index_on_a_store_is_read_to_its_end_while_a_night_publishes(night, bucket, monkeypatch):
    night.out = out = bucket / "out"
    night("aaa")
    monkeypatch.setattr("soundshard.storage.ranges._FIRST_BLOCK", 64)
    with open_index(out, open_dataset(out)) as index:
        night("bbb")
        assert set(index.read()["text"].to_pylist()) == {"aaa"}


def test_a_reader_keeps_its_version_through_appends_merges_and_corrections(night):
    options = {"append": True, "keep_versions": None}
    out = night("aaa", rows=8, **options)
    tag(out, "first")
    records, loaded = read(out), load(out)
    (shard,) = records.splits["train"].shards
    both = mix([records[:3], records[3:]]).batches(batch_size=2)
    for rows in range(9, 18):
        night("aaa", rows=rows, **options)
    assert len(read(out).splits["train"].shards) < 10  # some were merged
    night("bbb", rows=17, compact=True, **options)

    assert shard.sha256 not in {file.sha256 for file in read(out).dataset.all_files()}
    for reader in (records, unbatched(both), loaded.as_numpy_iterator()):
        assert_version(reader, "aaa", rows=8)


def test_a_reader_finds_the_new_index_of_a_corpus_that_moved(night):
    records = read(night("aaa"))
    night.clips = night.clips.rename(night.clips.with_name("moved"))
    assert len(history(night("aaa"))) == 1
    assert all("/moved/" in path for path in records.to_pandas().path)
    night("bbb")
    assert set(records.to_pandas().text) == {"aaa"}


def test_a_version_that_is_gone_is_named_as_the_cause(night_anywhere):
    out = night_anywhere("aaa")
    records, loaded = read(out), load(out)
    night_anywhere("bbb", keep_versions=0)
    for use in (lambda: next(iter(records)), lambda: records[3], records.to_pandas):
        with pytest.raises(SoundshardError, match=GONE) as raised:
            use()
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    with pytest.raises(tf.errors.OpError, match=GONE):
        next(iter(loaded))


def test_a_reader_outlives_its_version_where_its_shards_stay(night):
    records = read(night("aaa", append=True))
    night("aaa", rows=14, append=True, keep_versions=0)
    assert_version(records, "aaa")
    assert list(records.to_pandas().id) == [record["id"] for record in records]


def test_damage_in_the_history_is_not_taken_for_a_lost_version(night, monkeypatch):
    out = night("aaa")
    monkeypatch.setattr(tf_files, "_BLOCK_RECORDS", 1)
    records, loaded = read(out), load(out)
    night("bbb")
    shard = records.splits["train"].shards[0]
    flip_byte(next(out.rglob(shard.sha256)), shard.bytes - 100)
    with pytest.raises(SoundshardError, match=rf"{shard.path} of version 1\): record \d+ .* fails"):
        list(records)
    given = []
    with pytest.raises(tf.errors.DataLossError):
        given.extend(map(number_of, loaded.as_numpy_iterator()))
    assert len(given) == len(set(given)) == shard.records - 1


def test_resuming_is_exact_or_refused(night):
    records = read(out := night("aaa", append=True))
    whole = ids_of(records.batches(batch_size=2))
    assert ids_of(read(out).batches(batch_size=2, start=2)) == whole[4:]
    tag(out, "first")
    night("aaa", rows=16, append=True)

    for named in (records, read(out, version=np.int64(1)), read(out, version="first")):
        assert ids_of(named.batches(batch_size=2, start=2)) == whole[4:]
    versions = "".join(rf"\n  {v.version}: {re.escape(v.created)}.*" for v in history(out)[::-1])
    for unnamed in (read(out), read(out)[:8], mix([records, read(out)])):
        assert len(unnamed.batches(batch_size=2)) > 2
        with pytest.raises(UsageError, match=f"version=N.*{versions}"):
            unnamed.batches(batch_size=2, start=2)


def test_worker_processes_give_each_record_once_while_ten_nights_publish(night):
    batches = read(night("aaa")).batches(batch_size=1)
    given = []
    with multiprocessing.get_context("spawn").Pool(2) as workers:
        for step in range(len(batches)):
            batch = workers.apply_async(getitem, (batches, step))
            if step < 10:
                night(f"{step:03d}", rows=8 + step, append=step % 3 > 0)
            given.append(batch.get(60))
    assert read(night.out).version == 11
    assert_version(unbatched(given), "aaa")


def test_the_commands_show_the_version_that_is_named(night, cli, tmp_path):
    manifest = write_corpus(night.clips, [row(0) | {"text": "aaa"}, row(1) | {"samples": None}])
    build([manifest], night.out, max_rejects=1)
    tag(night.out, "first")
    out, page = night("bbb"), tmp_path / "page.html"

    for flags, number, text in [(["--version", "first"], 1, "aaa"), ([], 2, "bbb")]:
        shown = cli("inspect", out, "--id", "clip00", *flags).stdout
        assert f"version {number}" in shown
        assert f'"{text}"' in shown
        cli("report", out, "-o", page, *flags)
        assert f"Version {number} ·" in page.read_text()
        assert text in page.read_text()
        assert ("1.wav" in page.read_text().partition('id="rejected"')[2]) == (number == 1)
        cli("export", out, "--to", "parquet", "-o", tmp_path / text, *flags)
        assert set(pq.read_table(tmp_path / text / "data")["text"].to_pylist()) == {text}
    assert "Its versions are:\n  2: " in cli("inspect", out, "--version", "second").stderr
    assert "is a file" in cli("inspect", page, "--version", "1").stderr
    current_shard = next(out.glob("*.tfrecord"))
    assert "part of the dataset" in cli("report", out, "--version", "1", "-o", current_shard).stderr


def test_an_export_has_one_version_though_a_night_or_a_failure_interrupts_it(
    night, cli, tmp_path, monkeypatch
):
    out, write = night("aaa"), parquet.write

    def export(name, *flags):
        flags = "--to", "parquet", "-o", tmp_path / name, "--workers", "1", *flags
        return cli("export", out, *flags).returncode

    def texts(name):
        return pq.read_table(tmp_path / name / "data")["text"].to_pylist()

    def interrupt(action):
        def interrupted(samples, shard, file):
            if shard == 1:
                action()
            write(samples, shard, file)

        monkeypatch.setattr(parquet, "write", interrupted)

    def fail():
        raise SoundshardError("The disk is full.")

    interrupt(lambda: night("bbb"))
    assert export("whole") == 0
    interrupt(fail)
    assert export("resumed") == 1
    monkeypatch.setattr(parquet, "write", write)
    assert export("resumed", "--version", "1") == 0
    assert texts("whole") == texts("resumed") == ["aaa"] * 12


def test_readers_find_a_shard_that_waits_and_follow_it(built, tmp_path):
    out = shutil.copytree(built(), tmp_path / "out [1]")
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


def test_load_of_a_local_dataset_runs_no_python(built, tmp_path):
    out = shutil.copytree(built(), tmp_path / "é (1) + {a}")
    loaded = load(out, shuffle=True, batch_size=4, worker=(0, 3), buckets={"audio": [9000]})
    assert b"PyFunc" not in loaded._as_serialized_graph().numpy()
    assert sum(len(batch["id"]) for batch in loaded) == 6
