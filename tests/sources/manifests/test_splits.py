"""Rows go into the splits that the manifest names."""

import re
import shlex

import numpy as np
import pyarrow as pa
import pytest

from soundshard.configs.recipe import Limits
from soundshard.core.errors import SoundshardError
from tests.sources.corpora.helpers import make
from tests.sources.manifests.gathering import RAIN, choices, fields, gather, refusal, wide
from tests.sources.manifests.helpers import opened
from tests.sources.manifests.test_json_and_parquet import parquet


@pytest.mark.parametrize(
    "names",
    [
        ("train.csv", "dev.csv", "test.csv"),
        ("cv-valid-train.csv", "cv-valid-dev.csv", "manifest_test_01.csv"),
        ("train/m.csv", "dev/m.csv", "test/m.csv"),
    ],
)
def test_manifests_that_are_named_for_splits_stay_apart(here, names):
    make(
        here, {name: f"path\n{here}/{clip}.wav\n" for name, clip in zip(names, "abc", strict=True)}
    )
    assert fields(gather(*names), "split") == [("train",), ("dev",), ("test",)]
    assert fields(gather(names[2]), "split") == [("train",)]


def test_a_column_of_split_names_gives_the_splits_whatever_it_is_called(here):
    make(here, {"m.csv": "path,usage\na.wav,train\nb.wav,test\n"})
    assert fields(gather("m.csv"), "split") == [("train",), ("test",)]


@pytest.mark.parametrize("kind", [pa.string(), pa.dictionary(pa.int8(), pa.string())])
def test_parquet_s_columns_of_unknown_names_are_looked_at_as_a_csv_s_are(here, kind):
    splits = ["train", "test"] * 2500  # more than one batch
    columns = {
        "id": [str(number) for number in range(5000)],
        "path": ["a.wav"] * 5000,
        "usage": pa.array(splits, kind),
        "remark": [RAIN] * 5000,
        "score": np.ones(5000, np.float16),
        "scan": ["x" * 2**21] + [""] * 4999,
        "late_scan": [""] * 2000 + ["x" * 2**21] + [""] * 2999,
    }
    with pytest.raises(SoundshardError, match="--column text=remark"):
        opened(here, parquet(columns))
    corpus = opened(here, parquet(columns), limits=Limits(line_bytes=2**20), columns={"text": ""})
    assert [row.split for row in corpus.rows] == splits


@pytest.mark.parametrize("odd", ["train.", "TRAIN", wide("train")])
@pytest.mark.parametrize("order", [1, -1])
def test_splits_that_look_alike_stop_the_run_with_the_setting_that_joins_them(here, odd, order):
    make(here, {"m.csv": "path,split\na.wav,{}\nb.wav,{}\n".format(*["train", odd][::order])})
    with pytest.raises(SoundshardError) as refusal:
        gather("m.csv")
    overrides = shlex.split(re.search(r"--set (.*)\.$", str(refusal.value))[1])
    assert fields(gather("m.csv", overrides=overrides), "split") == [("train",)] * 2


def test_a_split_that_was_asked_for_and_is_absent_is_named(here):
    make(here, {"m.csv": "path,speaker\na.wav,s1\nb.wav,s2\n", "empty.csv": "path,speaker\n"})
    with pytest.raises(SoundshardError, match=r"empty\.csv has no rows for the split test"):
        gather("train=m.csv", "test=empty.csv")
    with pytest.raises(SoundshardError, match='"dev", but the splits are train'):
        gather("m.csv", overrides=["splits.dev.filter.max_seconds=5"])
    gathered = gather("m.csv", split={"train": 0.8, "dev": 0.1, "test": 0.1}, split_by="speaker")
    assert "no row to dev or test: there are only 2 speakers" in gathered.warnings[0]


def test_a_test_folder_that_would_go_into_train_stops_the_run(here):
    make(here, {"train/a.wav": "", "test/b.wav": "", "m.csv": "path\ntrain/a.wav\ntest/b.wav\n"})
    assert "write train=SOURCE" in refusal("m.csv")
    assert gather("train=m.csv").warnings == []


def test_a_sorted_column_of_splits_keeps_its_test_rows_out_of_train(here):
    early = "".join(f"u{n},a.wav,train\n" for n in range(1000))
    make(here, {"m.csv": f"id,path,usage\n{early}last,b.wav,test\n"})
    assert fields(gather("m.csv"), "split")[-2:] == [("train",), ("test",)]


def test_of_two_columns_of_splits_neither_is_picked(here):
    make(here, {"m.csv": "path,old,new\na.wav,train,test\nb.wav,test,train\n"})
    old, new, _ = choices(refusal("m.csv"))
    assert fields(gather("m.csv", **new), "split") == [("test",), ("train",)]
    assert fields(gather("m.csv", **old), "split") == [("train",), ("test",)]


@pytest.mark.parametrize("spellings", [("ann{}", "ANN{}"), ("ann{}", "ann{}."), ("{}", "0{}.0")])
@pytest.mark.parametrize("column", ["speaker", "singer"])
def test_two_spellings_of_a_speaker_never_go_into_two_splits(here, column, spellings):
    def gathering(how, spellings):
        names = [spelling.format(number) for number in range(20) for spelling in spellings]
        lines = (f"u{number},a.wav,hi,{name}\n" for number, name in enumerate(names))
        make(here, {"m.csv": f"id,path,text,{column}\n{''.join(lines)}"})
        return how("m.csv", split={"train": 0.5, "test": 0.5}, split_by=column)

    assert f"If they are the same {column}, spell them alike." in gathering(refusal, spellings)
    splits = fields(gathering(gather, spellings[:1] * 2), "split")
    assert splits[::2] == splits[1::2]


def test_a_manifest_may_list_librispeechs_subsets_together(here):
    paths = ["train-clean-100/a.wav", "test-clean/b.wav"]
    make(here, {**dict.fromkeys(paths, ""), "m.csv": "\n".join(["path", *paths])})
    (warning,) = gather("m.csv").warnings
    assert "test-clean/b.wav would go into the split train" in warning
