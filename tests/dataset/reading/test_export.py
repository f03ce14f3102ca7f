import io
import json
import shutil
import tarfile

import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile
import yaml

from soundshard import storage
from soundshard.core.errors import SoundshardError, UsageError
from soundshard.pipeline import build, read
from soundshard.pipeline.cli import soundshard
from tests.dataset.reading.corpus import LABELS, RATE, WORDS, noise, number_of, row, write_corpus
from tests.support import flip_byte, shard_bytes

FLAC = ("waveform", "output.audio=flac")


def export(out, to, target, *more):
    arguments = ["export", out, "--to", to, "-o", target, *more]
    soundshard.main(list(map(str, arguments)), standalone_mode=False)
    return target


def listed(target):
    (config,) = next(yaml.safe_load_all((target / "README.md").read_text()))["configs"]
    return {each["split"]: [target / p for p in each["path"]] for each in config["data_files"]}


def rows_of(target, split="train"):
    return [row for path in listed(target)[split] for row in pq.read_table(path).to_pylist()]


def features_of(target, split="train"):
    metadata = pq.read_schema(listed(target)[split][0]).metadata
    return json.loads(metadata[b"huggingface"])["info"]["features"]


def samples_of(target, split="train"):
    samples = {}
    for path in listed(target)[split]:
        with tarfile.open(path) as tar:
            for member in tar:
                key, _, extension = member.name.partition(".")
                samples.setdefault(key, {})[extension] = tar.extractfile(member).read()
    return [sample | json.loads(sample["json"]) for sample in samples.values()]


def assert_sounds_like(file, samples):
    found, rate = soundfile.read(io.BytesIO(file), dtype=samples.dtype.name)
    assert rate == RATE
    np.testing.assert_array_equal(found, samples, strict=True)


@pytest.mark.parametrize("recipe", [("waveform", "output.compression=gzip"), FLAC])
def test_both_formats_hold_every_clip_with_its_class_and_text(built, tmp_path, recipe):
    parquet = export(built(*recipe), "parquet", tmp_path / "parquet")
    tars = export(built(*recipe), "webdataset", tmp_path / "tars")
    assert features_of(parquet) == {
        "audio": {"_type": "Audio", "sampling_rate": RATE},
        "label": {"_type": "ClassLabel", "names": list(LABELS)},
    }
    for split in ("train", "test"):
        stored = read(built(*recipe), split)
        for record, cells, sample in zip(
            stored, rows_of(parquet, split), samples_of(tars, split), strict=True
        ):
            number = number_of(record)
            assert_sounds_like(cells["audio"]["bytes"], noise(number))
            assert_sounds_like(sample["flac" if recipe == FLAC else "wav"], noise(number))
            assert cells["id"] == sample["id"] == record["id"]
            assert cells["text"] == sample["text"] == WORDS[number % 3]
            assert (
                cells["label"] == int(sample["cls"]) == LABELS.index(sample["label"]) == number % 3
            )


@pytest.mark.parametrize("to", ["parquet", "webdataset"])
def test_a_build_of_an_export_gives_the_same_shards(tmp_path, to):
    rows = [row(n) | {"id": f"a b/{n}.mp3", "split": f"dev-{n % 2}"} for n in range(5)]
    rows[0]["label"], rows[1]["label"] = '["owl", "cat"]', ""
    first, again = tmp_path / "first", tmp_path / "again"
    build([write_corpus(tmp_path / "clips", rows)], first, seed=1, workers=1)
    build([export(first, to, tmp_path / to)], again, seed=1, workers=1)
    assert len(shard_bytes(first)) == 2
    assert shard_bytes(again) == shard_bytes(first)


def test_other_layouts_are_exported_with_their_audio(built, tmp_path):
    for recipe, key in {"audax": "audio", "wav2vec2": "speech"}.items():
        rows = rows_of(export(built(recipe), "parquet", tmp_path / recipe))
        for cells, record in zip(rows, read(built(recipe), "train"), strict=True):
            assert_sounds_like(cells["audio"]["bytes"], record[key])


def test_arrays_keep_their_values_and_shapes(arrays, tmp_path):
    rows = rows_of(export(arrays[0], "parquet", tmp_path / "parquet"))
    samples = samples_of(export(arrays[0], "webdataset", tmp_path / "tars"))
    for record, cells, sample in zip(read(arrays[0]), rows, samples, strict=True):
        cells["phase"] = [complex(*pair) for pair in cells["phase"]]
        for key in cells.keys() - {"split"}:
            assert cells[key] == np.asarray(record[key]).tolist(), key
            found = sample[key] if key in sample else np.load(io.BytesIO(sample[f"{key}.npy"]))
            np.testing.assert_array_equal(found, record[key], key)
        assert {"ragged", "hollow", "rare", "words", "gain"} < cells.keys()


def test_odd_ids_splits_and_labels_stay_apart(tmp_path):
    ids = ["../a.b.wav", "../a.c.wav", "__key__", "é" * 80]
    labels = ['["cat", "dog"]', "owl", "", "dog"]
    rows = [
        row(n) | {"id": name, "label": label, "split": "train-a" if n else "train.a"}
        for n, (name, label) in enumerate(zip(ids, labels, strict=True))
    ]
    out = tmp_path / "out"
    build([write_corpus(tmp_path, rows)], out, workers=1)
    with pytest.raises(UsageError, match=r'would both be "train\.a"'):
        export(out, "parquet", tmp_path / "both")
    parquet = export(out, "parquet", tmp_path / "parquet", "--split", "train.a")
    assert features_of(parquet, "train.a")["label"]["feature"]["names"] == list(LABELS)
    assert [cells["label"] for cells in rows_of(parquet, "train.a")] == [[0, 1]]
    tars = export(out, "webdataset", tmp_path / "tars", "--split", "train-a")
    found = {sample["id"]: sample["label"] for sample in samples_of(tars, "train.a")}
    assert found == {ids[1]: "owl", ids[2]: None, ids[3]: "dog"}
    with tarfile.open(listed(tars)["train.a"][0]) as tar:
        assert not [name for name in tar.getnames() if "/" in name or name.startswith("__")]


def test_an_export_that_failed_shows_nothing_and_can_be_run_again(built, tmp_path):
    out, target = shutil.copytree(built(), tmp_path / "out"), tmp_path / "export"
    flip_byte(out / "train-00002-of-00003.tfrecord", 2_000)
    with pytest.raises(SoundshardError, match="train-00002-of-00003"):
        export(out, "parquet", target)
    assert all(path.name.startswith(".") for path in target.iterdir())
    export(built(), "webdataset", target)
    files = {path for path in target.rglob("*") if path.is_file()}
    assert files == {target / "README.md", *listed(target)["train"], *listed(target)["test"]}


def test_nothing_is_exported_over_other_files(built, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    for target in (tmp_path, tmp_path / "README.md", built()):
        with pytest.raises(UsageError, match="is not an empty folder"):
            export(built(), "parquet", target)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("to", ["parquet", "webdataset"])
def test_an_export_between_buckets_has_the_bytes_of_a_local_one(built, bucket, tmp_path, to):
    url = bucket.upload(built(), "data")
    export(url, to, f"{url}-export", "--split", "test")
    export(built(), to, tmp_path, "--split", "test")
    remote, local = (
        {file.path.removeprefix(top): storage.read(file.path) for file in storage.walk(top, True)}
        for top in (f"{url}-export", str(tmp_path))
    )
    assert remote == local
    assert len(local) == 4
