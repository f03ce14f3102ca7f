"""One rule finds a split in a name, whatever kind of file or folder has the name."""

import pytest

from soundshard.core.errors import SoundshardError
from soundshard.pipeline import plan
from tests.sources.archives.packing import pack
from tests.sources.archives.test_other_tools import parquet
from tests.sources.corpora.helpers import make, read, sound
from tests.sources.manifests.gathering import fields, gather

# The splits that `get_data_patterns` of datasets 5.2.0 gave for folders with these files.
DATASETS_GIVES = [
    {"train-00000.parquet": "train", "test-00000.parquet": "test"},
    {"train_0.parquet": "train", "test_0.parquet": "test"},
    {"partial-train/0000.parquet": "train", "partial-test/0000.parquet": "test"},
    {"train/data-00000-of-00001.parquet": "train", "test/data-00000-of-00001.parquet": "test"},
    {"train-000.tar": "train", "test-000.tar": "test"},
    {"en_train_0.tar": "train", "en_test_0.tar": "test"},
    {"en/train/0.tar": "train", "en/dev/0.tar": "validation"},
    {"train1.parquet": "train", "my valid.parquet": "validation", "eval2.parquet": "test"},
    {"contest.parquet": "train", "restraint.parquet": "train"},
    {"train/test_0.parquet": "train", "test/test_1.parquet": "test"},
    {"data/train-00000-of-00001.parquet": "train", "data/extra-00000-of-00001.parquet": "extra"},
    {"train_set/a.wav": "train", "test_set/b.wav": "test"},
    {"train.zip": "train", "test.zip": "test"},
    {"test-000.tar": "test", "test-001.tar": "test"},
    {"train_1.wav": "train", "test_1.wav": "test"},
]
# We keep the word that a name has, where that library has one name for each group of words.
AS_DATASETS_CALLS_IT = {"": "train", "dev": "validation", "valid": "validation", "eval": "test"}


def lay_out(folder, names, same_keys=False):
    """Each file holds one clip, whose text is the file's name."""
    for number, name in enumerate(names):
        key = "clip" if same_keys else f"clip{number}"
        if name.endswith(".parquet"):
            parquet(folder / name, [(sound(name), f"{key}.wav")], text=[name])
        elif name.endswith(".wav"):
            make(folder, {name: sound(name), f"{name}.txt": name})
        elif name.endswith(".csv"):
            make(
                folder, {name: f"path,text\n{folder}/{key}.wav,{name}\n", f"{key}.wav": sound(key)}
            )
        else:
            pack(folder / name, {f"{key}.wav": sound(name), f"{key}.txt": name.encode()})
    return folder


def splits_by_text(sources, **arguments):
    rows = plan(sources, "out", quiet=True, **arguments).first_rows
    return {row.text: row.split for row in rows}


@pytest.mark.parametrize("expected", DATASETS_GIVES, ids=lambda files: next(iter(files)))
def test_a_folder_has_the_splits_that_the_datasets_library_gives(tmp_path, expected):
    rows = read(lay_out(tmp_path, expected)).rows.values()
    assert {r.text: AS_DATASETS_CALLS_IT.get(r.split, r.split) for r in rows} == expected


@pytest.mark.parametrize("suffix", ["csv", "parquet", "tar", "zip"])
def test_files_that_are_named_one_by_one_get_the_same_splits(tmp_path, suffix):
    expected = {f"en_train_0.{suffix}": "train", f"en_test_0.{suffix}": "test"}
    lay_out(tmp_path, expected)
    assert splits_by_text([tmp_path / name for name in expected]) == expected


def test_the_shards_of_each_split_may_use_the_same_keys(tmp_path):
    found = read(lay_out(tmp_path, ["train-0.tar", "test-0.tar"], same_keys=True))
    assert found.splits == {"test/clip.wav": "test", "train/clip.wav": "train"}


def test_a_folder_around_all_the_splits_is_not_one_itself(tmp_path):
    for suffix in (".parquet", ".tar", "/a.wav"):
        names = [f"eval-2024/train{suffix}", f"eval-2024/test{suffix}"]
        assert read(lay_out(tmp_path / suffix[-3:], names)).sizes == {"train": 1, "test": 1}


@pytest.mark.parametrize(
    "names",
    [
        ["train_0.parquet", "more.parquet"],
        ["test-000.tar", "rest-000.tar"],
        ["train-000000.tar", "holdout-000000.tar"],
        ["test/a.wav", "data/b.wav"],
        ["train/a.wav", "holdout/b.wav"],
        ["train/a.wav", "test/b.wav", "loose.wav"],
    ],
    ids=" ".join,
)
def test_siblings_of_which_only_some_name_a_split_stop_the_run(tmp_path, names):
    lay_out(tmp_path, names)
    with pytest.raises(SoundshardError, match="write train=SOURCE"):
        splits_by_text(tmp_path)
    assert splits_by_text({"train": tmp_path}) == dict.fromkeys(names, "train")


def test_sources_of_which_only_some_name_a_split_stop_the_run(tmp_path):
    train, other = (
        lay_out(tmp_path, ["train.csv", "held.csv"]) / n for n in ("train.csv", "held.csv")
    )
    with pytest.raises(SoundshardError, match=r"held\.csv names no split"):
        splits_by_text([train, other])
    assert splits_by_text([train, f"test={other}"]) == {"train.csv": "train", "held.csv": "test"}


@pytest.mark.parametrize(
    "classes",
    [
        ["train_horn", "dog"],
        ["test_tone", "dog", "cat"],
        ["engine test", "engine idle", "Train horn", "rain"],
        ["test_tone", "train_horn", "train", "0", "1"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("clip", ["a.wav", "{}_1.wav"])
def test_a_split_s_word_in_the_name_of_an_ordinary_class_means_nothing(tmp_path, classes, clip):
    expected = {f"{name}/{clip.format(name)}": (name,) for name in classes}
    found = read(make(tmp_path, list(expected)))
    assert (found.labels, found.sizes) == (expected, {"": len(classes)})


@pytest.mark.parametrize(
    "folders",
    [
        ["test", "dog", "cat"],
        ["flac-test-files", "dog", "cat"],
        ["my_test_set_2", "dog", "cat"],
        ["dog_test", "dog", "cat"],
        ["timit_test", "vctk"],
        ["libri_train", "libri_holdout"],
        ["train", "holdout", "extra"],
        ["train_horn", "test_tone"],
        ["clean_trainset_wav", "TestData"],
    ],
    ids=" ".join,
)
def test_a_folder_that_may_be_a_split_is_a_class_only_if_the_user_says_so(tmp_path, folders):
    expected = {f"{name}/a.wav": (name,) for name in folders}
    make(tmp_path, list(expected))
    with pytest.raises(SoundshardError, match="pass --source-kind class-folders"):
        read(tmp_path)
    found = read(tmp_path, kind="class-folders")
    assert (found.labels, found.sizes) == (expected, {"": len(folders)})


def test_where_folders_are_no_classes_none_that_names_a_split_goes_into_train(tmp_path):
    names = [
        f"{name}/a.{end}" for name in ("timit_test", "vctk", "libri") for end in ("wav", "txt")
    ]
    with pytest.raises(SoundshardError, match="timit_test/ is named like a split") as refusal:
        read(make(tmp_path, names))
    assert "class-folders" not in str(refusal.value)


def test_folders_with_texts_are_splits_whatever_else_their_names_say(tmp_path):
    found = read(lay_out(tmp_path, ["train_libri/a.wav", "test_timit/b.wav"]))
    assert found.splits == {"train_libri/a.wav": "train", "test_timit/b.wav": "test"}


def test_one_stray_clip_does_not_hide_the_splits_in_the_names_of_the_others(tmp_path):
    make(tmp_path, ["sample.wav", "train_1.wav", "train_2.wav", "test_1.wav"])
    with pytest.raises(SoundshardError, match=r"nothing gives a split for .*sample\.wav"):
        read(tmp_path)
    assert read(tmp_path, ignore=("sample.wav",)).sizes == {"train": 2, "test": 1}


@pytest.mark.parametrize("table", ["m.csv", "metadata.csv"])
def test_folders_that_are_called_after_a_table_s_labels_are_no_splits(tmp_path, table):
    lines = "test_tone/a.wav,Test tone\ntrain_horn/a.wav,Train horn\ndog/a.wav,Dog\n"
    make(tmp_path, ["test_tone/a.wav", "train_horn/a.wav", "dog/a.wav"])
    make(tmp_path, {table: f"file_name,label\n{lines}"})
    source = tmp_path if table == "metadata.csv" else tmp_path / table
    assert fields(gather(source), "split") == [("train",)] * 3


@pytest.mark.parametrize(
    "folders", [["test"], ["train", "dev"], ["x", "test-set"], ["en_train", "en_test"]]
)
def test_a_manifest_without_splits_does_not_put_held_out_folders_in_train(tmp_path, folders):
    clips = {f"{folder}/a.wav": sound(folder) for folder in folders}
    manifest = make(tmp_path, clips | {"m.csv": "\n".join(["path", *clips])}) / "m.csv"
    with pytest.raises(
        SoundshardError, match=rf"{folders[-1]}/a\.wav would go into the split train"
    ):
        plan(manifest, "out", quiet=True)
    assert plan({"train": manifest}, "out", quiet=True).splits["train"].rows == len(clips)
