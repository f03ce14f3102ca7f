import os
import unicodedata

import pytest

from soundshard.core.errors import SoundshardError, UsageError
from tests.sources.corpora.helpers import make, read


def test_folders_are_classes_and_ids_are_relative_paths(tmp_path):
    found = read(make(tmp_path, ["dog/a.wav", "dog/2020/b.FLAC", "big cat [1]/a.wav"]))
    assert (found.kind, found.transcribed) == ("class-folders", False)
    assert found.labels == {
        "big cat [1]/a.wav": ("big cat [1]",),
        "dog/a.wav": ("dog",),
        "dog/2020/b.FLAC": ("dog",),
    }
    assert found.sizes == {"": 3}


@pytest.mark.parametrize(
    "expected",
    [
        {
            "train/dog/a.wav": "train dog",
            "train/cat/a.wav": "train cat",
            "Eval/dog/a.wav": "Eval dog",
        },
        {"v1/train/a.wav": "train", "v1/valid/a.wav": "valid"},
        {"train/audio/a.wav": "train", "test/wavs/a.wav": "test"},
        {
            "dog/train/a.wav": "train dog",
            "dog/test/a.wav": "test dog",
            "cat/train/a.wav": "train cat",
        },
        {"train/a.wav": "train", "test/a.wav": "test", "holdout/a.wav": "holdout"},
        {"x/audio/dog/a.wav": "dog", "x/audio/cat/a.wav": "cat"},
        {"train/a.wav": "train"},
        {"clips/a.wav": ""},
    ],
)
def test_folder_names_give_splits_and_classes(tmp_path, expected):
    rows = read(make(tmp_path, list(expected))).rows
    assert {id: " ".join([r.split, *r.labels]).strip() for id, r in rows.items()} == expected


def test_a_train_among_buses_and_cars_is_a_class(tmp_path):
    found = read(make(tmp_path, ["bus/a.wav", "car/a.wav", "train/a.wav"]))
    assert (found.labels["train/a.wav"], found.sizes) == (("train",), {"": 3})


def test_a_split_named_on_its_own_keeps_its_name_and_its_only_class(tmp_path):
    found = read(make(tmp_path, ["test/dog/a.wav"]) / "test")
    assert (found.splits, found.labels) == ({"dog/a.wav": "test"}, {"dog/a.wav": ("dog",)})


def test_a_file_outside_the_class_folders_is_kept_and_noted(tmp_path):
    found = read(make(tmp_path, ["cat/a.wav", "dog/a.wav", "loose.wav"]))
    assert found.labels["loose.wav"] == ()
    assert "loose.wav" in found.notes


def test_clutter_is_ignored_without_a_word(tmp_path):
    clutter = ["._a.wav", ".git/b.wav", "__MACOSX/x/c.wav", "README.txt", "LICENSE", "Thumbs.db"]
    found = read(make(tmp_path, ["a.wav", *clutter]))
    assert (found.kind, list(found.rows), found.notes) == ("flat", ["a.wav"], "")


def test_whatever_else_is_in_the_folder_stops_the_run(tmp_path):
    make(tmp_path, ["a.wav", "b.xyz", "d", "train.csv", "more.tar.gz"])
    with pytest.raises(SoundshardError) as refusal:
        read(tmp_path)
    for name in ("b.xyz", "d", "train.csv", "more.tar.gz"):
        assert f"--ignore {name}" in str(refusal.value)


def test_an_empty_file_and_a_broken_link_are_rows(tmp_path):
    make(tmp_path, {"empty.mp3": b""})
    (tmp_path / "link.wav").symlink_to("nowhere")
    assert {id: row.size for id, row in read(tmp_path).rows.items()} == {
        "empty.mp3": 0,
        "link.wav": 0,
    }


def test_ids_labels_and_pairing_do_not_depend_on_the_unicode_form(tmp_path):
    stored = unicodedata.normalize("NFD", "bébé/é.wav")
    make(tmp_path, {stored: "", "chat/a.wav": "", stored.replace("e\u0301.wav", "é.txt"): "ouin"})
    assert read(tmp_path).texts["bébé/é.wav"] == "ouin"
    row = read(tmp_path, kind="class-folders", ignore=("é.txt",)).rows["bébé/é.wav"]
    assert (row.labels, row.path) == (("bébé",), f"{tmp_path}/{stored}")


def test_a_name_that_is_not_utf8_is_rejected_in_valid_text(tmp_path):
    found = read(make(tmp_path, ["a.wav", os.fsdecode(b"\xe9.wav"), os.fsdecode(b"\xe9.png")]))
    (id,) = found.drops
    assert found.drops[id] == "bad_name"
    assert (id + found.rows[id].path + found.notes).encode()


def test_rows_keep_their_ids_and_order_as_the_corpus_grows(tmp_path):
    before = list(read(make(tmp_path, ["dog/z.wav", "dog/b.wav"])).rows)
    after = list(read(make(tmp_path, ["dog/c.wav", "cat/a.wav"])).rows)
    assert before == ["dog/b.wav", "dog/z.wav"]
    assert after == ["cat/a.wav", "dog/b.wav", "dog/c.wav", "dog/z.wav"]


def test_text_beside_audio_is_paired_and_both_kinds_of_orphan_are_rows(tmp_path):
    make(tmp_path, ["a.ogg", "b.ogg", "c.ogg", "d.ogg", "e.txt", "README.txt"])
    files = {
        "a.txt": "one\r\ntwo\r\n\r\n",
        "b.ogg.txt": "été".encode("utf-16"),
        "c.txt": "été".encode("cp1252"),
    }
    found = read(make(tmp_path, files), encoding="cp1252")
    assert (found.kind, found.transcribed) == ("text-files", True)
    assert found.texts == {"a.ogg": "one two", "b.ogg": "été", "c.ogg": "été", "d.ogg": None}
    assert found.drops == {"e.ogg": "missing"}


def test_a_folder_that_has_lost_all_its_audio_still_has_its_texts_listed(tmp_path):
    found = read(make(tmp_path, ["train/a.wav", "train/a.txt", "test/b.txt"]))
    assert (found.drops, found.sizes) == ({"test/b.wav": "missing"}, {"train": 1, "test": 1})


def test_an_unreadable_transcript_rejects_only_its_clip(tmp_path):
    files = {"a.wav": "", "a.txt": "fine", "b.wav": "", "b.txt": b"cut\0\0\0 off by a crash"}
    found = read(make(tmp_path, files))
    assert (found.texts, found.drops) == ({"a.wav": "fine"}, {"b.wav": "bad_transcript"})


def test_a_few_descriptions_make_no_transcribed_corpus_unless_asked(tmp_path):
    make(tmp_path, ["a.wav", "a.txt", "b.wav", "c.wav"])
    with pytest.raises(SoundshardError, match=r"Transcripts: a\.txt"):
        read(tmp_path)
    assert read(tmp_path, ignore=("a.txt",)).kind == "flat"
    assert read(tmp_path, kind="text-files").texts == {
        "a.wav": "sound",
        "b.wav": None,
        "c.wav": None,
    }


def test_a_named_kind_overrides_detection(tmp_path):
    make(tmp_path, ["kim/a.wav", "lee/a.wav"])
    assert set(read(tmp_path, kind="flat").labels.values()) == {()}


@pytest.mark.parametrize(("name", "container"), [("a.wav", ""), ("a.npz", "npz")])
def test_one_file_is_a_source(tmp_path, name, container):
    (row,) = read(make(tmp_path, [name, "other.wav"]) / name).rows.values()
    assert (row.id, row.size, row.container) == (name, 5, container)


@pytest.mark.parametrize(
    ("files", "place", "options", "error", "words"),
    [
        ([], "nowhere", {}, UsageError, "does not exist"),
        ([], "", {}, SoundshardError, "holds no audio"),
        (["a.pcm"], "", {}, SoundshardError, r"1 \.pcm.*manifest"),
        (["train.csv"], "", {}, SoundshardError, "name the file.*train.csv"),
        (["dev.tar.gz", "README"], "", {}, SoundshardError, "dev.tar.gz is not an archive"),
        (["dev-feats.pkl"], "dev-feats.pkl", {}, UsageError, "name the folder"),
        (["dev.zip"], "dev.zip", {}, SoundshardError, "dev.zip is not an archive"),
        (["a.wav"], "", {"kind": "kaldi"}, UsageError, "needs a wav.scp"),
        (["a.wav"], "", {"kind": "libri"}, UsageError, "is not one of manifest, librispeech"),
        (["a.wav"], "", {"kind": "manifest"}, UsageError, "needs a file"),
        (["a.csv"], "a.csv", {"kind": "kaldi"}, UsageError, "needs a folder"),
        (["a/wav.scp", "b/etc/PROMPTS"], "", {}, UsageError, "kaldi: a/\n  voxforge: b/"),
    ],
)
def test_a_place_without_a_corpus_gets_the_remedy(tmp_path, files, place, options, error, words):
    with pytest.raises(error, match=words):
        read(make(tmp_path, files) / place, **options)
