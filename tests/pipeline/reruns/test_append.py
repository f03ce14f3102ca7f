"""With --append a night writes only what changed, and the records are a clean build's."""

import contextlib
import itertools
import random
import shutil

import pytest

from soundshard import storage
from soundshard.pipeline import SoundshardError, UsageError, build, diff, load, plan, read, verify
from soundshard.pipeline.preparing.reuse.kept_shards import appended
from soundshard.pipeline.publishing import claim
from tests.support import (
    Corpus,
    dataset_json,
    examples_by_id,
    flip_byte,
    leftovers,
    shard_bytes,
    snapshot,
)

NIGHT = {"append": True, "num_shards": 4, "quiet": True}
SEGMENTS = {"fit": {"seconds": 0.04, "long": "segment", "short": "pad"}}


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path / "corpus", 24, label=["cat", "dog"], speaker=["s0", "s1", "s2"])


def files(out):
    return {path.name: (path.stat().st_ino, path.read_bytes()) for path in out.glob("*.tfrecord")}


def touched(before, after):
    return sorted(name for name in before | after if before.get(name) != after.get(name))


def shard_of(out, record_id):
    return read(out).indexed(read(out).position(record_id), "shard")


def assert_as_clean(corpus, out, clean, **options):
    build(corpus.manifest, clean, quiet=True, **options)
    found = diff(clean, out)
    assert (found.added, found.removed, found.changed) == ([], [], [])
    assert verify(out).records == found.unchanged
    shutil.rmtree(clean)


def test_new_rows_go_into_a_new_shard_and_every_reader_finds_them(corpus, out):
    import tensorflow_datasets as tfds

    build(corpus.manifest, out, **NIGHT)
    before, reader = files(out), iter(read(out))
    first = next(reader)
    corpus.add(3)

    summary = build(corpus.manifest, out, **NIGHT)

    assert touched(before, files(out)) == ["train-00004.tfrecord"]
    assert (summary.counts.decoded, summary.new_shards) == (3, 1)
    assert "Wrote 1 of 5 shards" in str(summary)
    assert len({record["id"] for record in (first, *reader)}) == 24  # it carries on
    assert examples_by_id(out).keys() == corpus.audio.keys()
    assert verify(out).records == len(read(out)) == len(list(load(out))) == 27
    assert len(list(tfds.builder_from_directory(out).as_dataset(split="train"))) == 27
    assert build(corpus.manifest, out, **NIGHT).status == "unchanged"


@pytest.mark.parametrize("change", ["removed", "edited", "excluded"])
def test_a_removed_or_changed_row_rewrites_only_its_shard(corpus, out, tmp_path, change):
    build(corpus.manifest, out, **NIGHT)
    before, holder, old_audio = files(out), shard_of(out, "05.wav"), corpus.audio["05.wav"]
    (tmp_path / "gone.txt").write_text("05.wav\n")
    options = {"exclude": tmp_path / "gone.txt"} if change == "excluded" else {}
    if change == "removed":
        del corpus.rows[5]
    elif change == "edited":
        corpus.rewrite("05.wav", seed=99)

    build(corpus.manifest, out, **NIGHT, **options)

    assert touched(before, files(out)) == [holder]
    history = () if change == "excluded" else (".soundshard/history",)
    assert old_audio.tobytes() not in b"".join(snapshot(out, history).values())
    assert_as_clean(corpus, out, tmp_path / "clean", **options)


def test_a_shard_that_loses_all_its_rows_leaves_no_gap_in_the_numbers(corpus, out):
    build(corpus.manifest, out, shuffle=False, **NIGHT)
    del corpus.rows[6:12]

    summary = build(corpus.manifest, out, shuffle=False, **NIGHT)

    assert (summary.status, summary.new_shards) == ("published", 0)
    assert list(shard_bytes(out)) == [f"train-0000{n}.tfrecord" for n in range(3)]
    assert verify(out).records == 18


def test_a_dataset_built_without_the_flag_is_renamed_once_and_not_rewritten(corpus, out):
    build(corpus.manifest, out, num_shards=4)
    before = list(files(out).values())
    corpus.add(2)

    build(corpus.manifest, out, **NIGHT)

    assert list(shard_bytes(out)) == [f"train-0000{n}.tfrecord" for n in range(5)]
    assert all(shard in files(out).values() for shard in before)
    assert verify(out).records == 26


def test_reuse_from_keeps_the_old_datasets_shards_in_a_new_folder(corpus, tmp_path):
    monday, tuesday = tmp_path / "monday", tmp_path / "tuesday"
    build(corpus.manifest, monday, **NIGHT)
    before = snapshot(monday, ())
    corpus.add(2)

    build(corpus.manifest, tuesday, reuse_from=monday, **NIGHT)

    assert snapshot(monday, ()) == before
    assert touched(shard_bytes(monday), shard_bytes(tuesday)) == ["train-00004.tfrecord"]
    shutil.rmtree(monday)
    assert verify(tuesday).records == 26


def test_compact_gives_a_clean_builds_shards_and_statistics_without_decoding(corpus, out, tmp_path):
    options = {**NIGHT, "seed": 1, "recipe": "log-mel"}
    build(corpus.manifest, out, **options)
    corpus.add(4)
    del corpus.rows[0]
    build(corpus.manifest, out, **options)
    build(corpus.manifest, tmp_path / "clean", **options)
    stats = [dataset_json(folder)["feature_stats"] for folder in (out, tmp_path / "clean")]

    assert build(corpus.manifest, out, compact=True, **options).counts.decoded == 0
    assert shard_bytes(out) == shard_bytes(tmp_path / "clean")
    assert stats[0]["mean"] == pytest.approx(stats[1]["mean"])


@pytest.mark.parametrize("recipe", ["waveform", SEGMENTS])
def test_a_damaged_shard_is_not_kept(corpus, out, tmp_path, recipe):
    build(corpus.manifest, out, recipe=recipe, **NIGHT)
    flip_byte(out / "train-00001.tfrecord", 200)

    assert build(corpus.manifest, out, recipe=recipe, **NIGHT).counts.decoded == 1
    assert_as_clean(corpus, out, tmp_path / "clean", recipe=recipe)


def test_a_name_that_needs_the_count_is_refused(corpus, out):
    with pytest.raises(UsageError, match=r"Use \{index\}, and no \{count\}"):
        build(corpus.manifest, out, append=True, overrides={"shards.name": "{count}/{index}.rec"})


def test_plan_forecasts_the_night(corpus, out, cli):
    build(corpus.manifest, out, **NIGHT)
    corpus.add(3)
    before = snapshot(out, ())

    forecast = plan(corpus.manifest, out, **NIGHT).rerun
    text = cli("plan", corpus.manifest, "-o", out, "--num-shards=4").stdout

    assert snapshot(out, ()) == before
    assert "would decode 3 rows, reuse 24, and write 4 shards" in text
    summary = build(corpus.manifest, out, **NIGHT)
    assert (forecast.rows_to_decode, forecast.shards_to_write) == (3, summary.new_shards)
    assert forecast.bytes_to_write == pytest.approx(summary.new_bytes, rel=0.05)


@pytest.mark.parametrize("bucket_name", ["s3_bucket", "gcs_bucket"])
def test_a_night_on_a_store_moves_none_of_the_kept_shards(corpus, request, bucket_name):
    bucket = request.getfixturevalue(bucket_name)
    build(corpus.manifest, bucket / "out", **NIGHT)
    before = [e for e in storage.walk(bucket / "out") if e.path.endswith(".tfrecord")]
    corpus.add(2)
    bucket.proxy.reset()

    build(corpus.manifest, bucket / "out", **NIGHT)

    about_shards = [e for e in bucket.proxy.log if e.target.partition("?")[0].endswith(".tfrecord")]
    assert max(e.downloaded + e.uploaded for e in about_shards) < 2000
    assert set(before) < set(storage.walk(bucket / "out"))
    assert verify(bucket / "out").records == 26


@pytest.mark.parametrize("seed", range(3))
def test_after_any_nights_the_records_are_a_clean_builds(tmp_path, out, monkeypatch, seed):
    monkeypatch.setattr(claim, "LEASE_SECONDS", -1)
    chance = random.Random(seed)
    corpus = Corpus(tmp_path / "in0", 16, label=["a", "b"], split=["train", "train", "dev"])
    options = {"recipe": ["waveform", SEGMENTS, "log-mel"][seed], "allow_shrink": True}
    night, places = {}, itertools.count(1)

    def move():
        corpus.folder = shutil.copytree(
            corpus.folder, tmp_path / f"in{next(places)}", copy_function=shutil.copyfile
        )

    def kill():
        left = iter(range(chance.randrange(30)))

        def cut_off(operation):
            def guarded(*arguments):
                if next(left, None) is None:
                    raise storage.StorageError("cut off")
                return operation(*arguments)

            return guarded

        with monkeypatch.context() as patch, contextlib.suppress(SoundshardError):
            for name in ("create", "delete", "delete_tree", "move", "copy", "swap"):
                patch.setattr(storage, name, cut_off(getattr(storage, name)))
            build(corpus.manifest, out, **NIGHT, **options)
        verify(out)

    changes = [
        lambda: corpus.add(chance.randint(1, 4)),
        lambda: corpus.rows.remove(chance.choice(corpus.rows)),
        lambda: corpus.rewrite(chance.choice(corpus.rows)["path"], chance.getrandbits(20)),
        lambda: chance.choice(corpus.rows).update(split=chance.choice(["train", "dev"])),
        lambda: night.update(compact=True),
        move,
    ]
    build(corpus.manifest, out, **NIGHT, **options)
    for _ in range(5):
        night.clear()
        for change in chance.sample(changes, 2):
            change()
        if chance.random() < 0.6:
            kill()
        build(corpus.manifest, out, **NIGHT, **options, **night)

        assert_as_clean(corpus, out, tmp_path / "clean", **options)
        assert {path.rpartition("/")[0] for path in read(out).index.column("path")} == {
            str(corpus.folder)
        }
        assert leftovers(out) == []


@pytest.mark.parametrize(
    ("first", "nightly", "clean_count"),
    [
        (10_000, 100, lambda records: max(1, round(records / 100))),
        (10_000, 3, lambda records: max(1, round(records / 1000))),
        (30, 2, lambda records: 1),
        (100, 100, lambda records: 8),
        (1000, 0, lambda records: max(1, round(records / 50))),
    ],
    ids=["by size", "trickle", "one shard", "fixed count", "shrinking"],
)
def test_a_year_of_nights_leaves_at_most_twice_a_clean_builds_shards(first, nightly, clean_count):
    chance, count = random.Random(0), clean_count(first)
    sizes, written = [first // count] * count, 0
    for _ in range(365):
        left = list(sizes)
        for _ in range(chance.choice([0, 0, 1, 5])):
            left[chance.choices(range(len(left)), left)[0]] -= 1
        records = sum(left) + chance.randint(0, 2 * nightly)
        whole = [n for n, size in enumerate(sizes) if left[n] == size]
        kept, shards = appended(left, whole, records, clean_count(records))
        pool = records - sum(sizes[n] for n in kept)
        new = [pool // shards + (n < pool % shards) for n in range(min(shards, pool))]
        total = len(kept) + len(new)
        spare = iter([*new, *(sizes[n] for n in kept if n >= total)])
        sizes, written = (
            [sizes[n] if n in kept else next(spare) for n in range(total)],
            written + pool,
        )

        assert sum(sizes) == records
        assert len(sizes) <= 2 * clean_count(records)
    assert written < 365 * records * (1 if clean_count(records) < 10 else 0.25)
