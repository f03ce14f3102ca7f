"""Batches that would leak held-out data, or hold records that do not go together, are refused."""

import json
from collections import Counter

import pytest

from soundshard.pipeline import UsageError, build, load, mix, read
from tests.dataset.reading.test_batches import flat, ids_of
from tests.support import write_clip, write_manifest

TRAIN_IDS = [f"clip{number:02d}" for number in range(20)]
TEST_IDS = [f"clip{number:02d}" for number in range(20, 24)]


def batched_ids(records, **options):
    return sorted(flat(ids_of(records.batches(batch_size=8, **options))))


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    """Audio and features at the files' own rates. Two splits have one rate, and one has both."""
    folder = tmp_path_factory.mktemp("native")
    clips = {
        "low": ("train-low", 8_000),
        "high": ("train-high", 44_100),
        "both-low": ("train-both", 8_000),
        "both-high": ("train-both", 44_100),
    }
    for name, (_, rate) in clips.items():
        write_clip(folder / f"{name}.wav", rate // 10, rate=rate)
    rows = [{"id": name, "path": f"{name}.wav", "split": clips[name][0]} for name in clips]
    manifest = write_manifest(folder / "clips.csv", rows)
    build([manifest], folder / "out", overrides=["audio.sample_rate=native"], workers=1)
    return folder / "out"


@pytest.fixture(scope="module")
def folds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    rows = [{"path": f"{number}.wav", "split": f"fold{number}"} for number in range(3)]
    for number, row in enumerate(rows):
        write_clip(folder / row["path"], seed=number)
    build([write_manifest(folder / "clips.csv", rows)], folder / "out", recipe="log-mel", workers=1)
    return folder / "out"


def test_held_out_records_join_training_batches_only_by_name(built):
    out, everything = built(), read(built())
    train, test = everything.select(TRAIN_IDS), everything.select(TEST_IDS)
    for leaking in (
        everything,
        everything.select(["clip00", "clip23"]),
        mix([everything]),
        mix([train, test]),
        mix([read(out, "train"), test]),
    ):
        with pytest.raises(UsageError, match=r'could leak "test".*read\(OUT, "train"\)'):
            leaking.batches(batch_size=8)
    with pytest.raises(UsageError, match='could leak "test"'):
        load(out, None)

    assert batched_ids(read(out, "train")) == batched_ids(train) == TRAIN_IDS
    assert batched_ids(test) == TEST_IDS
    assert batched_ids(read(out, ["train", "test"])) == TRAIN_IDS + TEST_IDS
    assert batched_ids(mix([train, read(out, "test")])) == TRAIN_IDS + TEST_IDS


def test_any_fold_may_be_held_out_but_training_splits_need_no_naming(folds, native):
    with pytest.raises(UsageError, match='could leak "fold0"'):
        read(folds).batches(batch_size=8)
    assert batched_ids(read(folds, ["fold0", "fold1"])) == ["0.wav", "1.wav"]
    assert len(batched_ids(read(native), keys=["id"])) == 4


def test_a_fold_is_never_normalised_by_its_own_statistics_unasked(folds):
    held_out = read(folds, "fold2")
    with pytest.raises(UsageError, match=r'normalize=\["fold0"\]'):
        held_out.batches(batch_size=8, normalize=True)
    assert batched_ids(held_out, normalize=["fold0"]) == ["2.wav"]


def test_different_sample_rates_never_share_a_batch(native, built):
    low, high, both = (read(native, f"train-{name}") for name in ("low", "high", "both"))
    for unlike in (
        mix([low, high]),
        mix([low, read(built(), "train")]),
        read(native, ["train-low", "train-high"]),
        both,
    ):
        with pytest.raises(UsageError, match="different sample rates"):
            unlike.batches(batch_size=8, keys=["audio"])
    for split in ("train-both", ["train-low", "train-high"]):
        with pytest.raises(UsageError, match="different sample rates"):
            load(native, split, batch_size=2)

    selected = both.select(both.to_pandas().query("source_rate == 44100").id)  # the remedy
    (batch,) = mix([selected, high]).batches(batch_size=8)
    assert batch["sample_rate"].tolist() == [44_100, 44_100]


def test_audio_is_not_mixed_with_records_that_have_only_features(built, folds):
    mixed = mix([read(built(), "train"), read(folds, "fold0")])
    with pytest.raises(UsageError, match='have no "features"'):
        mixed.batches(batch_size=8, keys=["features"])


def test_a_tiny_share_is_drawn_at_its_rate_and_every_epoch_resumes(built):
    train, test = read(built(), "train"), read(built(), "test")
    mixed = mix([train[:10], test, train[10:]], weights=[49, 1, 46])  # a quarter of a record
    drawn = Counter()
    for epoch in range(32):
        options = {"batch_size": 6, "keys": ["id"], "epoch": epoch}
        batches = ids_of(mixed.batches(**options))
        assert len(flat(batches)) == 24
        assert ids_of(mixed.batches(start=3, **options)) == batches[3:]
        drawn.update(flat(batches))
    assert [drawn[name] for name in TEST_IDS] == [2, 2, 2, 2]
    first_source = [drawn[record["id"]] for record in train[:10]]
    assert (sum(first_source), set(first_source)) == (392, {39, 40})


def test_a_record_without_a_label_is_not_given_the_first_class(patchy):
    (batch,) = read(patchy).batches(batch_size=2)
    assert dict(zip(batch["id"], batch["label"][:, 0], strict=True)) == {"clip00": 0, "clip01": -1}


def test_a_cluster_cannot_shuffle_without_a_seed(built, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": {"worker": ["one", "two"]}}))
    with pytest.raises(UsageError, match="Give a seed"):
        load(built(), shuffle=True)
