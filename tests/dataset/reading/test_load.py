import importlib.util
import json
import shutil
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

from soundshard.core.errors import MissingExtraError, SoundshardError, UsageError
from soundshard.dataset.model import open_dataset
from soundshard.pipeline import build, load, read
from tests.dataset.reading.corpus import WORDS, noise, number_of, row, write_corpus

TRAIN_IDS = [f"clip{number:02d}".encode() for number in range(20)]
SEGMENTS = ("fit.seconds=null", "fit.short=keep", "fit.long=keep", "output.segment_samples=2000")


def records(*args, **options):
    return list(load(*args, **options).as_numpy_iterator())


def ids(*args, **options):
    return [record["id"] for record in records(*args, keys=["id"], **options)]


def stored_examples(out, split="train"):
    shards = json.loads((out / "dataset.json").read_text())["splits"][split]["shards"]
    files = tf.data.TFRecordDataset([str(out / shard["path"]) for shard in shards])
    return [tf.train.Example.FromString(data.numpy()).features.feature for data in files]


def assert_same(tensors, values):
    assert tensors.keys() == values.keys()
    for key, value in values.items():
        if isinstance(value, str) or value.dtype == object:
            assert np.array_equal(np.char.encode(np.array(value, str)), tensors[key]), key
        else:
            np.testing.assert_array_equal(tensors[key], value, key, strict=True)


def test_by_default_values_and_order_are_as_stored(built):
    loaded = records(built())
    assert [r["id"] for r in loaded] == [
        e["id"].bytes_list.value[0] for e in stored_examples(built())
    ]
    assert len(load(built())) == len(loaded) == 20
    for record in loaded:
        number = number_of(record)
        np.testing.assert_array_equal(record["audio"], noise(number), strict=True)
        assert record["text"].decode() == WORDS[number % 3]
        assert record["label"].tolist() == [number % 3]


@pytest.mark.parametrize(
    ("recipe", "split", "key", "shape", "dtype"),
    [
        (("waveform", "output.compression=gzip"), "train", "audio", [None], tf.int16),
        (("waveform", "output.audio=flac"), "train", "audio", [None], tf.int16),
        (("log-mel", "output.features=float16"), "train", "features", [None, 80], tf.float16),
        (("audax",), "train", "audio", [None], tf.int16),
        (("wav2vec2",), "train", "speech", [None], tf.float32),
        (("samplecnn-mtt", *SEGMENTS), "train", "segment", [2000], tf.float32),
        (("samplecnn-mtt", *SEGMENTS), "test", "segments", [None, 2000], tf.float32),
        (("las", "text.normalize=[upper]"), "train", "feat", [None, 13, 3], tf.float32),
        (("voxforge-ctc",), "train", "features", [None, 26], tf.float32),
    ],
)
def test_every_layout_loads_with_static_shapes_as_read_gives_it(
    built, recipe, split, key, shape, dtype
):
    out = built(*recipe)
    assert load(out, split).element_spec[key] == tf.TensorSpec(shape, dtype)
    for tensors, values in zip(records(out, split), read(out, split), strict=True):
        assert_same(tensors, values)
    batch = next(iter(load(out, split, batch_size=3)))
    assert batch[key].shape.is_compatible_with([3, *shape])


def test_flac_gives_the_samples_that_went_in(built):
    for record in records(built("waveform", "output.audio=flac"), float_audio=True):
        expected = noise(number_of(record)).astype(np.float32) / 32768
        np.testing.assert_array_equal(record["audio"], expected, strict=True)


def test_a_fitted_length_is_static_and_needs_no_length_key(built):
    out = built("waveform", "fit.seconds=0.5", "fit.short=pad", "fit.long=crop", "text.kind=none")
    spec = load(out, keys=["audio"], batch_size=8, drop_remainder=True).element_spec
    assert spec == {"audio": tf.TensorSpec([8, 8000], tf.int16)}


def test_named_arrays_come_back_with_their_types_and_shapes(arrays):
    out, files = arrays
    lacking = {"rare": np.ones((0, 5), np.int8), "rare_gain": np.float32(0), "rare_n": np.int64(0)}
    for tensors, values in zip(records(out), read(out), strict=True):
        assert_same(tensors, values)
        for key, array in (lacking | files[values["id"][0]]).items():
            np.testing.assert_array_equal(values[key], array, key, strict=array.dtype.kind != "U")
    (batch,) = records(out, keys=["ragged", "wider", "words", "mask"], batch_size=2)
    assert batch["ragged"].shape == (2, 3, 3)
    assert sorted(batch["words_length"]) == [2, 3]


def test_what_a_record_lacks_is_empty_and_channels_may_differ(patchy):
    full, bare = sorted(records(patchy), key=number_of)
    np.testing.assert_array_equal(full["audio"], noise(0)[:, None])
    np.testing.assert_array_equal(bare["audio"], noise(1, channels=2))
    assert (bare["label"].tolist(), bare["speaker"]) == ([], b"")


def test_several_splits_read_as_one(built):
    assert ids(built(), ["test", "train"]) == ids(built(), "test") + ids(built(), "train")


def test_a_seed_repeats_the_shuffle_and_each_epoch_has_its_own(built):
    def two_epochs(seed):
        dataset = load(built(), keys=["id"], shuffle=True, seed=seed, repeat=True)
        return [record["id"] for record in dataset.take(40).as_numpy_iterator()]

    order = two_epochs(0)
    assert sorted(order[:20]) == sorted(order[20:]) == TRAIN_IDS
    assert ids(built()) != order[:20] != order[20:]
    assert two_epochs(0) == order != two_epochs(1)


@pytest.mark.parametrize(("workers", "shuffle"), [(2, False), (3, True), (7, True)])
def test_workers_get_even_shares_that_hold_each_record_once(built, workers, shuffle):
    shares = [ids(built(), worker=(n, workers), shuffle=shuffle) for n in range(workers)]
    assert sorted(record for share in shares for record in share) == TRAIN_IDS
    assert {len(share) for share in shares} <= {20 // workers, 20 // workers + 1}


def test_a_worker_for_whom_no_record_is_left_gets_none(built):
    assert sorted(len(ids(built(), "test", worker=(n, 5))) for n in range(5)) == [0, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("workers", "options"),
    [
        (3, {"batch_size": 3}),
        (3, {"batch_size": 2, "buckets": {"audio": [6_000, 11_000]}, "shuffle": True}),
        (2, {"batch_size": 4, "buckets": {"audio": [9_000, 99_000]}}),
    ],
)
def test_workers_get_as_many_batches_and_each_record_once(built, workers, options):
    keys = ["id", "audio"]
    shares = [records(built(), keys=keys, worker=(n, workers), **options) for n in range(workers)]
    assert len({len(share) for share in shares}) == 1
    batches = [batch for share in shares for batch in share]
    assert sorted(i for batch in batches for i in batch["id"]) == TRAIN_IDS
    for batch in batches:
        assert 0 < len(batch["id"]) <= options["batch_size"]
        assert batch["audio"].shape[1] == max(batch["audio_length"])


@pytest.mark.parametrize(("size", "buckets"), [(7, None), (2, {"audio": [9_000]})])
def test_workers_stay_in_step_on_full_batches(built, size, buckets):
    options = {"keys": ["audio"], "batch_size": size, "buckets": buckets, "drop_remainder": True}
    steps = {len(records(built(), worker=(n, 3), **options)) for n in range(3)}
    assert steps == ({2} if buckets else {0})


@pytest.mark.parametrize(
    ("workers", "options"),
    [
        (3, {"batch_size": 1}),
        (21, {"batch_size": 8}),
        (7, {"batch_size": 8, "buckets": {"audio": [6_000, 11_000]}}),
    ],
)
def test_workers_that_cannot_stay_in_step_are_warned_and_miss_no_record(built, workers, options):
    options = {"keys": ["id", "audio"], **options}
    with pytest.warns(UserWarning, match=f"{workers} workers cannot stay in step") as warned:
        shares = [records(built(), worker=(n, workers), **options) for n in range(workers)]

    assert sum("in step" in str(one.message) for one in warned) == workers
    assert sum(len(batch["id"]) for share in shares for batch in share) == 20


@pytest.mark.parametrize(("workers", "drop", "steps"), [(2, False, 10), (3, True, 6)])
def test_workers_stay_in_step_on_batches_of_one(built, workers, drop, steps):
    options = {"keys": ["id"], "batch_size": 1, "drop_remainder": drop}
    counts = {len(records(built(), worker=(n, workers), **options)) for n in range(workers)}
    assert counts == {steps}


def test_ids_are_loaded_in_stored_order_and_shared_evenly(built):
    stored = ids(built())
    chosen = [stored[n] for n in (1, 2, 5, 13, 14, 19)]
    names = [name.decode() for name in reversed(chosen)]
    assert len(load(built(), ids=names)) == 6
    assert [ids(built(), ids=names, worker=(n, 2)) for n in range(2)] == [chosen[:3], chosen[3:]]


def test_normalize_on_folds_uses_the_splits_that_are_named(tmp_path):
    rows = [{**row(n), "samples": noise(n) // (n + 1), "split": f"fold{n % 3}"} for n in range(6)]
    out, folds = tmp_path / "out", ["fold0", "fold1"]
    build([write_corpus(tmp_path, rows)], out, recipe="log-mel", workers=1)
    frames = np.concatenate([r["features"] for r in read(out, folds)]).astype(np.float64)
    for split, normalize in [(folds, folds), ("fold2", folds)]:
        normal = records(out, split, keys=["features"], normalize=normalize)
        for raw, record in zip(read(out, split), normal, strict=True):
            expected = (raw["features"] - frames.mean(axis=0)) / frames.std(axis=0)
            np.testing.assert_allclose(record["features"], expected, atol=1e-4)


def test_normalize_measures_a_split_whose_statistics_were_not_saved(built, tmp_path):
    out = shutil.copytree(built("log-mel", "output.features=float16"), tmp_path / "out")
    dataset = open_dataset(str(out))
    dataset.splits["test"].feature_stats = None
    (out / "dataset.json").write_bytes(dataset.to_json())
    frames = np.concatenate([r["features"] for r in records(out, "test", normalize="test")])
    np.testing.assert_allclose([frames.mean(axis=0), frames.std(axis=0) - 1], 0, atol=1e-4)


def test_batches_are_padded_with_each_keys_value_and_give_lengths(built):
    batches = records(built("voxforge-ctc"), batch_size=8, pad={"features": -1.1, "targets": -99})
    assert [len(batch["id"]) for batch in batches] == [8, 8, 4]
    for batch in batches:
        np.testing.assert_array_equal(batch["features_length"], batch["seq_len"])
        for n, text in enumerate(batch["original"]):
            assert batch["targets_length"][n] == len(text)
            assert (batch["targets"][n, len(text) :] == -99).all()
            padding = (batch["features"][n] == np.float32(-1.1)).all(axis=1)
            assert padding.sum() == len(padding) - batch["seq_len"][n]


def test_no_batch_straddles_a_bucket_boundary_and_none_is_lost(built):
    buckets = {"features": [40, 60], "targets": [9]}
    batches = records(built("voxforge-ctc"), batch_size=2, buckets=buckets)
    assert Counter(i for batch in batches for i in batch["id"]) == Counter(TRAIN_IDS)
    assert len(batches) <= 13
    for batch in batches:
        for key, bounds in buckets.items():
            assert len(set(np.digitize(batch[f"{key}_length"], bounds))) == 1


def test_normalize_uses_the_training_statistics_for_every_split(built):
    out = built("log-mel", "output.features=float16")
    train = np.concatenate([r["features"] for r in records(out)]).astype(np.float64)
    for raw, normal in zip(records(out, "test"), records(out, "test", normalize=True), strict=True):
        assert normal["features"].dtype == np.float32
        expected = (raw["features"] - train.mean(axis=0)) / train.std(axis=0)
        np.testing.assert_allclose(normal["features"], expected, atol=1e-4)


def test_normalize_does_not_divide_by_the_deviation_of_a_constant(tmp_path):
    silence = {**row(0), "samples": np.zeros(8000, np.int16)}
    build([write_corpus(tmp_path, [silence])], tmp_path / "out", recipe="kaldi-fbank")
    (record,) = records(tmp_path / "out", normalize=True)
    assert np.abs(record["features"]).max() < 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "trian"}, 'no split "trian".*Closest: "train"'),
        ({"split": []}, "at least one split"),
        ({"keys": ["adio"]}, 'no key "adio".*Closest: "audio"'),
        ({"keys": []}, "keys is empty"),
        ({"normalize": True}, 'applies to the key "features"'),
        ({"worker": (2, 2)}, "0 <= index < count"),
        ({"worker": 1}, "must be \\(index, count\\)"),
        ({"pad": {"audio": 1}}, "give batch_size"),
        ({"batch_size": 0}, "above 0"),
        ({"batch_size": 2, "pad": {"lable": 1}}, 'Closest: "label"'),
        ({"batch_size": 2, "pad": {"audio": 0.5}}, "int16, which cannot hold 0.5"),
        ({"batch_size": 2, "pad": {"audio": 40_000}}, "cannot hold 40000"),
        ({"batch_size": 2, "buckets": [100]}, "go by key"),
        ({"batch_size": 2, "buckets": {"audio": 100}}, "a list of lengths"),
        ({"batch_size": 2, "buckets": {"text": [5]}}, "a single value"),
    ],
)
def test_a_wrong_argument_is_explained(built, options, message):
    with pytest.raises(UsageError, match=message):
        load(built(), **options)


def test_normalize_says_when_no_statistics_were_saved(built):
    with pytest.raises(UsageError, match="this dataset has none"):
        load(built("voxforge-ctc"), normalize=True)


def test_without_tensorflow_the_error_names_the_extra(built, monkeypatch):
    out = built()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"\[tensorflow\]"):
        load(out)


def test_only_the_shards_and_dataset_json_are_needed_and_a_short_shard_is_named(built, tmp_path):
    for file in [built() / "dataset.json", *built().glob("train-*.tfrecord")]:
        shutil.copy(file, tmp_path)
    assert sorted(ids(tmp_path)) == TRAIN_IDS
    (tmp_path / "train-00001-of-00003.tfrecord").write_bytes(b"")
    with pytest.raises(SoundshardError, match=r"train-00001-of-00003\.tfrecord has 0 bytes"):
        load(tmp_path)


def test_a_dataset_in_a_bucket_loads_as_it_does_from_disk(built, bucket):
    out = built("waveform", "output.compression=gzip")
    url = bucket.upload(out, "data")
    for options in ({}, {"shuffle": True, "seed": 3, "worker": (1, 2)}):
        for remote, local in zip(records(url, **options), records(out, **options), strict=True):
            np.testing.assert_equal(remote, local)
